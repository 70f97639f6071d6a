// without NUMBER ERRNO ... -- COMMAND: runs COMMAND with those syscalls failing, as a container or an old kernel would.
// A negative number makes the call fail only with seccomp's flag WAIT_KILLABLE_RECV.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv) {
    for (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); argc > 2 && strcmp(argv[1], "--"); argc -= 2, argv += 2) {
        struct sock_filter code[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ, abs(atoi(argv[1])), 0, 3),
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 24),
            BPF_JUMP(BPF_JMP | BPF_JSET, 1 << 5, 0, atoi(argv[1]) < 0),
            BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | atoi(argv[2])),
            BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        };
        if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){6, code})) return 99;
    }
    execv(argv[2], argv + 2);
    return 99;
}
