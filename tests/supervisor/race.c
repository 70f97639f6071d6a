// race KIND GOOD BAD: one thread swaps a harmless target for a forbidden one while another uses it.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char text[4096], **args;
static int held[2], slot;

static int is(const char *kind) { return !strcmp(args[1], kind); }

static void *swap(void *unused) {
    for (unsigned turn = 0;; turn++) {
        if (is("link")) renameat2(AT_FDCWD, "good", AT_FDCWD, "bad", RENAME_EXCHANGE);
        else if (is("parent")) rename(args[2 + turn % 2], args[3 - turn % 2]);
        else if (is("descriptor")) dup2(held[turn % 2], slot);
        else if (is("directory") && fchdir(held[turn % 2])) break;
        else strcpy(text, args[2 + turn % 2]);
        for (volatile int i = 0; i < 300; i++) {}
    }
    return unused;
}

static int append(int fd) { return fd >= 0 && write(fd, "x", 1) == 1 && !close(fd); }

static int attempt(void) {
    if (is("path")) return append(open(text, O_WRONLY | O_APPEND));
    if (is("link")) return append(open("good/keep", O_WRONLY | O_APPEND));
    if (is("descriptor")) return append(openat(slot, "keep", O_WRONLY | O_APPEND));
    if (is("directory")) return append(open("keep", O_WRONLY | O_APPEND));
    if (is("read") || is("parent")) {
        char content[64] = "";
        int fd = is("read") ? open(text, O_RDONLY) : openat(slot, "../../notes", O_RDONLY);
        return fd >= 0 && read(fd, content, 63) > 0 && !close(fd) && puts(content);
    }
    pid_t child;
    int status;
    char *argv[] = {is("program") ? "name" : "touch", is("program") ? "bad" : text, NULL};
    const char *program = is("program") ? text : "/usr/bin/touch";
    return !posix_spawn(&child, program, NULL, NULL, argv, NULL) && waitpid(child, &status, 0) > 0 && !status;
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    args = argv;
    strcpy(text, argv[2]);
    for (int i = 0; i < 2; i++) held[i] = open(argv[2 + i], O_PATH);
    slot = dup(held[0]);
    if (is("link") && (symlink(argv[2], "good") || symlink(argv[3], "bad"))) return 1;
    close(2);
    if (open("/dev/null", O_WRONLY) != 2) return 1;

    pthread_t thread;
    pthread_create(&thread, NULL, swap, NULL);
    // Goes on for a while even on one busy core, where the other thread runs only now and then.
    int worked = 0, tries = is("argument") || is("program") ? 300 : 3000;
    for (int i = 0; i < tries; i++) {
        worked += attempt();
        if (i % 30 == 0) usleep(100);
    }
    return !worked;
}
