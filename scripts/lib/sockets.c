// sockets serve: prints a port of 127.0.0.1, and discards what arrives there by TCP or UDP.
// sockets KIND COUNT PORT: does one kind of work COUNT times against that port, and prints the seconds that it took.
#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static struct sockaddr_in address;
static char block[128 << 10];

static int serve(void) {
    int server = socket(AF_INET, SOCK_STREAM, 0), datagrams = socket(AF_INET, SOCK_DGRAM, 0);
    socklen_t length = sizeof address;
    if (bind(server, (void *)&address, length) || getsockname(server, (void *)&address, &length) ||
        bind(datagrams, (void *)&address, length) || listen(server, 4096))
        return 1;
    printf("%d\n", ntohs(address.sin_port)), fflush(stdout);
    for (int client; (client = accept(server, NULL, NULL)) >= 0; close(client))
        while (read(client, block, sizeof block) > 0) {
        }
    return 1;
}

static int connected(int flags) {
    int client = socket(AF_INET, SOCK_STREAM | flags, 0);
    // A reset leaves no port in TIME_WAIT.
    setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (!connect(client, (void *)&address, sizeof address)) return client;
    return errno == EINPROGRESS && poll(&(struct pollfd){client, POLLOUT, 0}, 1, -1) == 1 ? client : -1;
}

static int once(const char *kind, int held) {
    struct msghdr message = {.msg_iov = &(struct iovec){block, sizeof block}, .msg_iovlen = 1};
    if (!strcmp(kind, "write")) return write(held, block, sizeof block) != sizeof block;
    if (!strcmp(kind, "sendmsg")) return sendmsg(held, &message, 0) != sizeof block;
    if (!strcmp(kind, "datagram")) return sendto(held, block, 100, 0, (void *)&address, sizeof address) != 100;
    return close(connected(strcmp(kind, "connect") ? SOCK_NONBLOCK : 0));
}

int main(int argc, char **argv) {
    address = (struct sockaddr_in){AF_INET, htons(argc == 4 ? atoi(argv[3]) : 0), {htonl(INADDR_LOOPBACK)}, {0}};
    if (argc != 4) return serve();
    int streams = !strcmp(argv[1], "write") || !strcmp(argv[1], "sendmsg");
    int held = streams ? connected(0) : strcmp(argv[1], "datagram") ? -1 : socket(AF_INET, SOCK_DGRAM, 0);
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long left = atol(argv[2]); left > 0; left--)
        if (once(argv[1], held)) return perror(argv[1]), 1;
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%.9f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
}
