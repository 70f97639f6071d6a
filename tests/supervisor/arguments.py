"""Makes each trapped call on files and processes with valid arguments, and with each argument wrong in turn."""

import ctypes
import os
import shutil
import struct
from typing import Any

# ruff: noqa: F821
# These come from prelude.py, which the test puts in front.
call: Any
errno: Any
CWD: int


class Choice:
    """An argument: its valid value, then others to try in its place."""

    def __init__(self, *values: object) -> None:
        self.values = values


def furnish() -> None:
    os.chdir(top)
    for name in "w", "w/dir":
        errno(os.chmod, name, 0o700)
    shutil.rmtree("w", ignore_errors=True)
    os.makedirs("w/dir/full")
    os.chdir("w")
    for fd, (name, flags) in enumerate([("file", os.O_RDWR | os.O_CREAT), ("dir", 0), ("file", os.O_PATH)], FILE):
        opened = os.open(name, flags, 0o644)
        os.dup2(opened, fd)
        os.close(opened)
    os.symlink("file", "link")
    os.symlink("loop", "loop")
    errno(os.setxattr, "file", "user.a", b"1")


def state() -> list[tuple[str, int]]:
    return sorted((entry.name, entry.stat(follow_symlinks=False).st_mode) for entry in os.scandir())


top = os.getcwd()
FILE, DIRECTORY, PATH_ONLY, PIDFD, PIPE, CLOSED = range(50, 56)
if not (child := os.fork()):
    os.setpgid(0, 0)
    os.closerange(0, 3)
    os.read(os.pipe()[0], 1)
os.setpgid(child, child)
os.dup2(os.pidfd_open(child), PIDFD)
os.dup2(os.pipe()[0], PIPE)
ABSENT = 2**22 - 3
paths = [0, 1, "", ".", "..", "file/", "file/x", "dir", "dir/", "link", "loop", "none/x", "x" * 256]
old, new = Choice("file", "new", *paths), Choice("new", "new/", "file", *paths)
at = Choice(CWD, -1, CLOSED, FILE, DIRECTORY, PIPE)
fd = Choice(FILE, -1, CLOSED, DIRECTORY, PATH_ONLY, PIPE)
mode, owner = Choice(0o640, 0o170640, 1 << 40 | 0o640), Choice(-1, 2**32 - 1)
at_flags = Choice(0, 0x100, 0x1000, 0x400, 1, 1 << 30, 1 << 32)
open_flags = Choice(
    0, 1, 2, 3, 0o100, 0o301, 0o1000, os.O_DIRECTORY, os.O_NOFOLLOW, os.O_TMPFILE, os.O_TMPFILE | 1, 1 << 30
)
times = Choice(0, 1, struct.pack("4q", 1, 2, 3, 4), struct.pack("4q", 1, -5, 3, 4), struct.pack("4q", 1, 10**9, 3, 4))
name = Choice("user.a", 0, 1, "", "user.b", "user.", "none.a", "user." + "x" * 300)
value = [Choice("v", 0, 1), Choice(1, 0, 70000, -1), Choice(0, 1, 2, 3, 4)]
how = Choice(
    bytes(24),
    0,
    1,
    *(struct.pack("3Q", *words) for words in [(1 << 40, 0, 0), (0, 1, 0), (0, 0, 1 << 20), (0, 0, 4), (0, 0, 24)]),
)
pid, signal = Choice(child, ABSENT), Choice(0, 18, -1, 65, 1 << 32)
thread = Choice(child, ABSENT, 0, -1, -(2**31))
info = Choice(struct.pack("3i", 0, 0, -1) + bytes(116), 1, bytes(128))
buffer = ctypes.create_string_buffer(8)
piece = struct.pack("2Q", ctypes.addressof(buffer), 8)
CALLS: dict[str, list[Any]] = {
    "open": [old, open_flags, mode],
    "creat": [new, mode],
    "openat": [at, old, open_flags, mode],
    "openat2": [at, old, how, Choice(24, 0, 8, 5000)],
    "mkdir": [new, mode],
    "mkdirat": [at, new, mode],
    "mknod": [new, Choice(0o10644, 0o644, 0o40644, 0o120644, 0o140644, 0o170644), 0],
    "mknodat": [at, new, 0o10644, 0],
    "symlink": [Choice("x", 0, 1, "", "x" * 5000), new],
    "symlinkat": ["x", at, new],
    "link": [old, new],
    "linkat": [at, old, at, new, at_flags],
    "unlink": [old],
    "unlinkat": [at, old, Choice(0, 0x200, 1, 0x100)],
    "rmdir": [Choice("dir/full", "file", "dir/full/.", "dir/full/..", *paths)],
    "rename": [old, new],
    "renameat": [at, Choice("dir", *paths), at, Choice("new", "dir/x", "dir/full", *paths)],
    "renameat2": [at, old, at, new, Choice(0, 1, 2, 3, 8)],
    "truncate": [old, Choice(0, 5, -1)],
    "chmod": [old, mode],
    "fchmod": [fd, mode],
    "fchmodat": [at, old, mode],
    "chown": [old, owner, owner],
    "lchown": [old, owner, owner],
    "fchown": [fd, owner, owner],
    "fchownat": [at, old, owner, owner, at_flags],
    "utime": [old, times],
    "utimes": [old, times],
    "futimesat": [at, old, times],
    "utimensat": [at, old, times, at_flags],
    "setxattr": [old, name, *value],
    "lsetxattr": [old, name, *value],
    "fsetxattr": [fd, name, *value],
    "removexattr": [old, name],
    "lremovexattr": [old, name],
    "fremovexattr": [fd, name],
    "ioctl": [fd, 0x40086602, Choice(1, 0)],
    "execve": [old, Choice(0, 1), Choice(0, 1)],
    "execveat": [at, old, 0, 0, at_flags],
    "kill": [Choice(child, -child, ABSENT, -ABSENT, -(2**31)), signal],
    "tkill": [thread, signal],
    "tgkill": [thread, thread, signal],
    "rt_sigqueueinfo": [thread, signal, info],
    "rt_tgsigqueueinfo": [thread, thread, signal, info],
    "pidfd_send_signal": [
        Choice(PIDFD, -1, CLOSED, FILE, DIRECTORY),
        signal,
        Choice(0, 1, info.values[0]),
        Choice(0, 3, 8),
    ],
    "fcntl": [Choice(PIPE, -1, CLOSED), Choice(8), Choice(child, -child, 0, ABSENT, -(2**31))],
    "ptrace": [0x4206, Choice(ABSENT, 0, -1, os.getpid()), Choice(0, 1), 0],
    "process_vm_readv": [thread, piece, 1, piece, 1, 0],
    "prlimit64": [thread, Choice(4, 99), Choice(bytes(16), 1), 0],
    "sched_setaffinity": [thread, Choice(8, 0), Choice(b"\xff" * 8, 0, bytes(8))],
    "sched_setparam": [thread, Choice(bytes(4), 0, 1)],
    "sched_setscheduler": [thread, Choice(0, -1, 99), Choice(bytes(4), 0)],
    "sched_setattr": [thread, Choice(struct.pack("I", 48) + bytes(44), 0, 1), Choice(0, 1)],
    "setpriority": [Choice(0, 1, 3, -1), thread, 19],
    "ioprio_set": [Choice(1, 2, 0, 4), thread, Choice(3 << 13, 7 << 13)],
    "prctl": [4, Choice(1, 0, 2, 1 << 32, -1), 0, 0, 0],
}
# These are newer than the oldest kernel, for which guard does not pretend.
if errno(call, "fchmodat2", CWD, "none", 0, 0) != "ENOSYS" and tuple(map(int, os.uname().release.split(".")[:2])) >= (
    6,
    13,
):
    setting = Choice(bytes(16), 0, 1, struct.pack("QII", 0, 0, 9), struct.pack("QII", 1, 1, 0))
    CALLS["fchmodat2"] = [at, old, mode, at_flags]
    CALLS["setxattrat"] = [at, old, at_flags, name, setting, Choice(16, 0, 8, 5000)]
    CALLS["removexattrat"] = [at, old, at_flags, name]

for syscall, arguments in CALLS.items():
    choices = [argument.values if isinstance(argument, Choice) else (argument,) for argument in arguments]
    valid = [values[0] for values in choices]
    variants = [(0, 0)] + [(index, other) for index, values in enumerate(choices) for other in range(1, len(values))]
    is_fresh = False
    for index, other in variants if syscall in globals()["NUMBERS"] else []:
        if not is_fresh:
            furnish()
        words = [*valid[:index], choices[index][other], *valid[index + 1 :]]
        # With 0 these two would act on this process's own group, which is not the same under guard.
        if syscall in ("setpriority", "ioprio_set") and words[1] == 0:
            continue
        result = errno(call, syscall, *words)
        errno(os.chmod, top, 0o755), errno(os.chmod, top + "/w", 0o755)
        print(syscall, index, other, result, state())
        is_fresh = isinstance(result, str)
        if not is_fresh and syscall in ("open", "creat", "openat", "openat2"):
            os.close(result)
os.kill(child, 9)
