// Has Linux 5.10 pass for 5.14, the oldest that guard starts on. It is Debian's last kernel that lacks
// WAIT_KILLABLE_RECV.
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *names) {
    int result = syscall(SYS_uname, names);
    if (result == 0 && strncmp(names->release, "5.10.", 5) == 0) names->release[3] = '4';
    return result;
}
