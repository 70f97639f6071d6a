// storm CALLS: makes about that many trapped calls on four threads, under a storm of signals whose handlers lack
// SA_RESTART. Prints how many calls failed with EINTR, and how many gave a result that shows a repeat or a loss.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, CALLS_PER_ROUND = 10 };
static atomic_long interrupted, wrong, handled, running = THREADS;
static long rounds;
// How many calls each thread has finished.
static atomic_long finished[THREADS];
static _Thread_local atomic_long *own_count;

static long check(long result, const char *call) {
    if (own_count && result >= 0) ++*own_count;
    if (result < 0) {
        if (atomic_fetch_add(errno == EINTR ? &interrupted : &wrong, 1) < 5) perror(call);
    }
    return result;
}
#define CHECK(call) check(call, #call)

// A handler may itself make a trapped call.
static void handle(int signal) {
    int saved = errno;
    atomic_long *count = own_count;
    own_count = NULL;
    if (handled++ % 16 == 0) close(CHECK(open("/dev/null", O_RDONLY)));
    own_count = count, errno = saved;
}

static void *work(void *number) {
    char first[16], second[16];
    int pair[2];
    own_count = &finished[(long)number];
    sprintf(first, "a%ld", (long)number), sprintf(second, "b%ld", (long)number);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    for (long round = 0; round < rounds; round++) {
        CHECK(mkdir(first, 0700)), CHECK(rename(first, second)), CHECK(rmdir(second));
        close(CHECK(open(first, O_CREAT | O_EXCL | O_WRONLY, 0600)));
        close(CHECK(open(first, O_RDONLY)));
        CHECK(chmod(first, 0644)), CHECK(unlink(first)), CHECK(kill(getpid(), 0));
        long sent = round, received[2] = {-1};
        CHECK(sendmsg(pair[0], &(struct msghdr){.msg_iov = &(struct iovec){&sent, sizeof sent}, .msg_iovlen = 1}, 0));
        long length = CHECK(recvmsg(pair[1], &(struct msghdr){.msg_iov = &(struct iovec){received, sizeof received}, .msg_iovlen = 1}, 0));
        wrong += length != sizeof sent || received[0] != sent;
        if (round % 64 == 0) {
            int child = fork(), status;
            if (!child) _exit(execl("/bin/true", "true", NULL));
            while (waitpid(child, &status, 0) < 0) {}
            if (status) wrong++, fprintf(stderr, "status %d\n", status);
        }
    }
    close(pair[0]), close(pair[1]);
    running--;
    return NULL;
}

int main(int argc, char **argv) {
    const int signals[] = {SIGUSR1, SIGWINCH, SIGSEGV, SIGRTMIN + 3, SIGALRM, SIGCHLD};
    pthread_t threads[THREADS];
    closefrom(3);
    rounds = atol(argv[1]) / THREADS / CALLS_PER_ROUND;
    for (int i = 0; i < 6; i++) sigaction(signals[i], &(struct sigaction){.sa_handler = handle}, NULL);
    for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)i);
    // The timer's signals are for the whole process, and this thread leaves them to the others.
    sigset_t all;
    sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, NULL);
    long seen[THREADS] = {0};
    for (unsigned turn = 0; running; turn++, usleep(50)) {
        // Signals that came faster than a slow machine handles them would leave no time for calls.
        int i = turn % THREADS;
        if (seen[i] == finished[i]) continue;
        seen[i] = finished[i];
        // SIGURG is ignored.
        pthread_kill(threads[i], turn % 5 == 4 ? SIGURG : signals[turn % 5]);
        if (turn % 3 == 0) setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 20}}, NULL);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    // A descriptor that was handed over twice is still open.
    for (int fd = 3; fd < 64; fd++) wrong += fcntl(fd, F_GETFD) >= 0;
    printf("%ld interrupted, %ld wrong\n", interrupted, wrong);
    fprintf(stderr, "%ld signals\n", handled);
    return handled == 0;
}
