// calls KIND COUNT: makes one kind of call COUNT times, in the current directory.
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static int open_and_close(const char *path, int flags) {
    int fd = open(path, flags, 0644);
    return fd < 0 || close(fd);
}

static int once(const char *kind) {
    struct stat status;
    if (!strcmp(kind, "stat")) return stat("/etc/passwd", &status);
    if (!strcmp(kind, "read")) return open_and_close("/etc/passwd", O_RDONLY);
    if (!strcmp(kind, "read-relative")) return open_and_close("file", O_RDONLY);
    if (!strcmp(kind, "missing")) return open("/etc/no-such-file", O_RDONLY) != -1;
    if (!strcmp(kind, "write")) return open_and_close("file", O_WRONLY);
    if (!strcmp(kind, "create")) return open_and_close("new", O_WRONLY | O_CREAT) || unlink("new");
    if (!strcmp(kind, "rename")) return rename("file", "other") || rename("other", "file");
    pid_t child;
    int result;
    char *argv[] = {"true", NULL};
    return posix_spawn(&child, "/bin/true", NULL, NULL, argv, NULL) || waitpid(child, &result, 0) < 0 || result;
}

int main(int argc, char **argv) {
    if (argc != 3 || open_and_close("file", O_WRONLY | O_CREAT)) return 2;
    for (long left = atol(argv[2]); left > 0; left--) {
        if (once(argv[1])) return perror(argv[1]), 1;
    }
    return 0;
}
