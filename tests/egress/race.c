// race KIND PORT: one thread makes harmless calls while another keeps turning them toward 127.0.0.1:PORT.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SWAPPED = 100 };
static struct sockaddr_in own, forbidden, shared;
static struct iovec data = {"x", 1};
static struct msghdr message = {.msg_namelen = sizeof forbidden, .msg_iov = &data, .msg_iovlen = 1};
static int pair[2], datagrams;

static void *turn(void *swaps) {
    for (int toward = 0;; toward = !toward) {
        *(volatile in_port_t *)&shared.sin_port = toward ? forbidden.sin_port : own.sin_port;
        *(void *volatile *)&message.msg_name = toward ? &forbidden : NULL;
        if (swaps)
            dup2(toward ? datagrams : pair[0], SWAPPED);
        for (volatile int pause = rand() % 2000; pause > 0; pause--) {
        }
    }
}

int main(int argc, char **argv) {
    int connects = !strcmp(argv[1], "connect"), swaps = !strcmp(argv[1], "swap");
    int server = socket(AF_INET, connects ? SOCK_STREAM : SOCK_DGRAM, 0);
    socklen_t length = sizeof own;
    own = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    bind(server, (void *)&own, length), getsockname(server, (void *)&own, &length), listen(server, 4096);
    forbidden = shared = own, forbidden.sin_port = htons(atoi(argv[2]));
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair);
    datagrams = socket(AF_INET, SOCK_DGRAM, 0);
    dup2(swaps ? pair[0] : datagrams, SWAPPED);
    pthread_t thread;
    pthread_create(&thread, NULL, turn, swaps ? &thread : NULL);
    for (time_t end = time(NULL) + 2; time(NULL) < end;) {
        if (connects) {
            int client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
            connect(client, (void *)&shared, sizeof shared), close(client);
        } else {
            sendto(datagrams, "x", 1, 0, (void *)&shared, sizeof shared), sendmsg(SWAPPED, &message, MSG_NOSIGNAL);
        }
        usleep(100);
    }
    puts("tried");
}
