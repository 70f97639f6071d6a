"""Random file operations, and the check that undo takes them back.

scramble.py describe DIRECTORY...      prints all that a change could alter
scramble.py scramble SEED COUNT JOBS   changes the files under the current directory
scramble.py check GUARD TRIAL SEED...  runs one trial for each seed, in directories of its own
"""

import contextlib
import ctypes
import hashlib
import json
import mmap
import os
import random
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable

NAMES = ["a", "b", "c", "d e", os.fsdecode(b"\xff\n")]
FILE_MODES = [0o644, 0o600, 0o755, 0o444, 0o4755]
DIRECTORY_MODES = [0o755, 0o755, 0o700, 0o2775, 0o555]
AT_FDCWD, RENAME_EXCHANGE = -100, 2
# Each is a step that an undo can be cut off before.
UNDO_CALLS = ["pwrite64", "mknodat", "mkdirat", "linkat", "unlinkat", "renameat2", "lseek", "fchmodat", "utimensat"]
LIBC = ctypes.CDLL(None)


def describe(*tops: str) -> dict[str, str]:
    found: dict[str, str] = {}
    first_names: dict[int, str] = {}

    def visit(path: str) -> None:
        info = os.lstat(path)
        facts: list[object] = [oct(info.st_mode), info.st_uid, info.st_gid]
        locked = stat.S_ISDIR(info.st_mode) and info.st_mode & 0o500 != 0o500
        if locked:
            os.chmod(path, 0o700)
        facts += [(name, os.getxattr(path, name)) for name in sorted(os.listxattr(path, follow_symlinks=False))]
        if stat.S_ISDIR(info.st_mode):
            for name in sorted(os.listdir(path)):
                visit(os.path.join(path, name))
        else:
            # What passes through a pipe changes its time, and is no change to a file.
            written = 0 if stat.S_ISFIFO(info.st_mode) else info.st_mtime_ns
            facts += [written, info.st_size, first_names.setdefault(info.st_ino, path)]
        if stat.S_ISLNK(info.st_mode):
            facts.append(os.readlink(path))
        elif stat.S_ISREG(info.st_mode):
            with open(path, "rb") as file:
                facts.append(hashlib.sha1(file.read()).hexdigest()[:8])
        if locked:
            os.chmod(path, stat.S_IMODE(info.st_mode))
        found[path] = ascii(facts)

    for top in tops:
        visit(top)
    return found


class Scrambler:
    """Few names, so that operations meet each other. Whatever fails is skipped."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.held: list[int] = []
        # What is there before a run can be listed: undo may have to look for a file's other names.
        self.directory_modes = DIRECTORY_MODES if seed < 0 else [*DIRECTORY_MODES, 0o000]
        self.operations: list[Callable[[], object]] = [
            *[self.write] * 4,
            *[self.rename] * 4,
            *[lambda: os.mkdir(self.place())] * 3,
            *[lambda: os.unlink(self.existing())] * 2,
            lambda: os.rmdir(self.existing()),
            lambda: shutil.rmtree(self.existing() + "/"),
            lambda: os.link(self.existing(), self.place(), follow_symlinks=False),
            lambda: os.symlink(self.random.choice(NAMES), self.place()),
            lambda: os.mkfifo(self.place()),
            lambda: os.truncate(self.existing(), self.random.choice([0, 3, 70_000])),
            lambda: os.utime(self.existing(), ns=(1, self.random.randrange(10**18)), follow_symlinks=False),
            lambda: os.setxattr(self.existing(), "user.note", self.random.randbytes(4)),
            lambda: os.removexattr(self.existing(), "user.note"),
            lambda: self.held.append(os.open(self.existing(), os.O_RDONLY | os.O_NONBLOCK)),
            self.change_mode,
            self.exchange,
            self.replace,
            self.write_mapped,
            self.write_held,
        ]

    def all(self) -> list[str]:
        return sorted(os.path.join(top, name) for top, folders, files in os.walk(".") for name in folders + files)

    def existing(self) -> str:
        return self.random.choice(self.all() or ["a"])

    def place(self) -> str:
        folders = [".", *filter(os.path.isdir, self.all())]
        return os.path.join(self.random.choice(folders), self.random.choice(NAMES))

    def write(self, path: str = "") -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK | self.random.choice([0, os.O_TRUNC, os.O_APPEND])
        with open(os.open(path or self.place(), flags, 0o644), "wb") as file:
            file.write(self.random.randbytes(self.random.randrange(1, 9)))

    def rename(self) -> None:
        os.rename(self.existing(), self.place())

    def exchange(self) -> None:
        one, other = os.fsencode(self.existing()), os.fsencode(self.existing())
        LIBC.renameat2(AT_FDCWD, one, AT_FDCWD, other, RENAME_EXCHANGE)

    def replace(self) -> None:
        path = self.existing()
        self.write(path + "~")
        os.rename(path + "~", path)

    def change_mode(self) -> None:
        path = self.existing()
        os.chmod(path, self.random.choice(self.directory_modes if os.path.isdir(path) else FILE_MODES))

    def write_mapped(self) -> None:
        with open(os.open(self.existing(), os.O_RDWR), "r+b", buffering=0) as file:
            mmap.mmap(file.fileno(), 0)[:1] = self.random.randbytes(1)

    def write_held(self) -> None:
        """Through a descriptor, whose file may have been renamed or removed since."""
        if self.held:
            self.write(f"/proc/self/fd/{self.random.choice(self.held)}")

    def run(self, count: int) -> None:
        for _ in range(count):
            with contextlib.suppress(OSError, ValueError):
                self.random.choice(self.operations)()


class Trial:
    def __init__(self, guard: str, seed: int) -> None:
        self.guard, self.seed, self.random = guard, seed, random.Random(seed)
        os.chdir(tempfile.mkdtemp(dir=os.environ["OUT"]))
        for grower in range(3):
            Scrambler(-seed * 3 - grower - 1).run(60)
        self.before = describe(".")

    def start(self, count: int, seed: int = 0, threads: int = 1) -> "subprocess.Popen[bytes]":
        program = [sys.executable, "-SB", __file__, "scramble", str(self.seed * 10 + seed), str(count), str(threads)]
        options = ["--quiet", "--mode", "auto-run"]
        pipe = subprocess.PIPE
        return subprocess.Popen([self.guard, "run", *options, "--", *program], stdout=pipe, start_new_session=True)

    def run(self, count: int, seed: int = 0, threads: int = 1) -> str:
        assert self.start(count, seed, threads).wait() == 0
        return self.latest()

    def call(self, *args: str) -> str:
        result = subprocess.run([self.guard, *args], capture_output=True, text=True, check=False)
        assert result.returncode == 0, f"in {os.getcwd()}, {args}: {result.stderr}{result.stdout}"
        return result.stdout

    def latest(self) -> str:
        return str(json.loads(self.call("runs", "--json").splitlines()[0])["id"])

    def undo_to(self, wanted: dict[str, str], *run: str) -> None:
        steps, now = self.call("undo", "--yes", *run), describe(".")
        wrong = [(path, wanted.get(path), now.get(path)) for path in wanted | now if wanted.get(path) != now.get(path)]
        assert not wrong, f"in {os.getcwd()}, path, wanted and found: {wrong[:4]}\n{steps}"

    def plain(self) -> None:
        run, after = self.run(60), describe(".")
        self.undo_to(self.before)
        undo = self.latest()
        self.undo_to(self.before)
        assert self.call("diff") == ""
        if undo != run:
            self.undo_to(after, undo)
            self.undo_to(self.before, run)

    def stacked(self) -> None:
        first, between = self.run(40), describe(".")
        self.undo_to(between, self.run(40, seed=1))
        self.undo_to(self.before, first)

    def threads(self) -> None:
        self.undo_to(self.before, self.run(100, threads=4))

    def kill_run(self) -> None:
        process = self.start(1_000_000)
        assert process.stdout and process.stdout.readline()
        time.sleep(self.random.random() / 5)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()

    def killed(self) -> None:
        self.kill_run()
        self.undo_to(self.before)

    def both_killed(self) -> None:
        self.kill_run()
        self.kill_undos()

    def undo_killed(self) -> None:
        self.run(150)
        self.kill_undos()

    def kill_undos(self) -> None:
        for _ in range(6):
            # At a chosen syscall and not after a chosen time, so that a seed always does the same.
            call, ending = self.random.choice(UNDO_CALLS), self.random.choice(["KILL", "KILL", "TERM"])
            inject = f"inject={call}:signal={ending}:when={self.random.randrange(1, 5)}"
            command = ["strace", "-qqq", "-o", "/dev/null", "-e", call, "-e", inject, self.guard, "undo", "--yes"]
            status = subprocess.run(command, capture_output=True, check=False).returncode
            assert status in (0, 1, -signal.SIGKILL, -signal.SIGTERM), (command, status)
        self.undo_to(self.before)


def main(command: str, *args: str) -> None:
    if command == "describe":
        print("\n".join(ascii(item) for item in describe(*args).items()))
    elif command == "scramble":
        seed, count, threads = map(int, args)
        print("ready", flush=True)
        for number in range(threads):
            threading.Thread(target=Scrambler(seed * 10 + number).run, args=[count]).start()
    else:
        for seed in map(int, args[2:]):
            print("seed", seed, flush=True)
            getattr(Trial(args[0], seed), args[1])()
            # Locked directories would outlive the test.
            subprocess.run(["chmod", "-R", "u+rwX", "."], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
