"""A run, a second run and a user take turns at random, and the first run is rewound now and then.

interleave.py GUARD SEED...   runs one trial for each seed, in directories of its own

Everything that anyone writes is a token of its own, so what is left shows whose work was lost.
"""

import json
import os
import random
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

SHELL = ["bash", "-c", 'while read -r line; do eval "$line" </dev/null >/dev/null 2>&1; echo $?; done']
INSERT = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('insert into t values(?)', sys.argv[2:]); c.commit(); c.close()"
DATABASES = {"plain.db": "delete", "logged.db": "wal"}


def call(*argv: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(argv, capture_output=True, text=True, check=False)


class Author:
    def __init__(self, name: str, launcher: list[str]) -> None:
        self.name = name
        self.tokens: set[str] = set()
        pipe = subprocess.PIPE
        self.shell = subprocess.Popen([*launcher, *SHELL], stdin=pipe, stdout=pipe, text=True, bufsize=1)
        self.do("true")

    def do(self, line: str) -> bool:
        assert self.shell.stdin and self.shell.stdout
        self.shell.stdin.write(line + "\n")
        return bool(self.shell.stdout.readline() == "0\n")

    def end(self) -> None:
        self.shell.communicate()


class Trial:
    def __init__(self, guard: str, seed: int) -> None:
        self.guard, self.random = guard, random.Random(seed)
        self.log: list[str] = []
        os.chdir(tempfile.mkdtemp(dir=os.environ["OUT"]))
        os.mkdir("d")
        for name in ("a.txt", "b.txt", "d/c.txt"):
            Path(name).write_text("".join(f"{name} line {number}\n" for number in range(40)))
        for name, mode in DATABASES.items():
            with closing(sqlite3.connect(name)) as database:
                database.executescript(f"pragma journal_mode={mode}; create table t(x)")
        Path(".gitignore").write_text("*.db*\n")
        assert call("sh", "-c", "git init -q && git add . && git commit -qm start").returncode == 0
        launcher = [guard, "run", "--quiet", "--mode", "auto-run", "--"]
        self.run = Author("run", launcher)
        self.id = json.loads(call(guard, "runs", "--json").stdout.splitlines()[0])["id"]
        self.others = [Author("second", launcher), Author("user", [])]
        # The run's tokens at each checkpoint.
        self.checkpoints: dict[str, set[str]] = {}
        self.adopted: set[str] = set()

    def step(self) -> None:
        author = self.random.choice([self.run, self.run, self.run, *self.others])
        token = f"token_{author.name}_{len(self.log)}_"
        path = self.random.choice(sorted(map(str, Path().rglob("*.txt"))))
        edit = f"{self.random.randrange(1, 40)}i {token}"
        lines = [
            *[f"sed -i '{edit}' {path}"] * 3,
            *[f"text=$(sed '{edit}' {path}); echo \"$text\" >{path}"] * 3,
            f"echo {token} >>{path}",
            f"echo {token} >new{len(self.log)}.txt",
            f"mv {path} moved{len(self.log)}.txt",
            f"git add -A && git commit -q --allow-empty -m {token}",
            self.random.choice(["git status", "git add -A", "git gc -q"]),
            f'python3 -SBc "{INSERT}" {self.random.choice(list(DATABASES))} {token}',
        ]
        line = self.random.choice(lines)
        self.log.append(f"{author.name}: {line}")
        if author is not self.run and line.startswith("mv") and not re.search(r"txt line", Path(path).read_text()):
            # Whoever gives a new file another name has made it their own.
            self.adopted |= set(re.findall(r"token_\w+", Path(path).read_text()))
        assert author.do(line), self.log
        author.tokens |= {token} & self.present()

    def present(self) -> set[str]:
        texts = [path.read_text() for path in Path().rglob("*.txt")]
        texts.append(call("git", "log", "--all", "--format=%s").stdout)
        for name in DATABASES:
            with closing(sqlite3.connect(name)) as database:
                assert database.execute("pragma integrity_check").fetchall() == [("ok",)], self.log
                texts += [row for (row,) in database.execute("select x from t")]
        return set(re.findall(r"token_\w+", "\n".join(texts)))

    def checkpoint(self) -> None:
        name = f"at-{len(self.log)}"
        self.log.append(f"checkpoint {name}")
        assert call(self.guard, "checkpoint", name, "--run", self.id).returncode == 0
        self.checkpoints[name] = self.run.tokens & self.present()

    def undo(self, wanted: set[str], *options: str) -> None:
        result = call(self.guard, "undo", self.id, "--yes", *options)
        self.log.append(f"undo {options}: {result.returncode}\n{result.stdout}{result.stderr}")
        print("undo", result.returncode)
        story = f"in {os.getcwd()}:\n" + "\n".join(self.log)
        assert result.returncode == 0 or "guard: leaving" in result.stderr, story
        present = self.present()
        for other in self.others:
            assert other.tokens <= present, f"lost {other.tokens - present} {story}"
        if result.returncode == 0:
            wrong = (self.run.tokens & present ^ wanted) - self.adopted
            assert not wrong, f"wrong {wrong} {story}"
        fsck = call("git", "fsck", "--no-dangling")
        assert fsck.returncode == 0, f"{fsck.stdout}{fsck.stderr} {story}"

    def play(self) -> None:
        for _ in range(8):
            self.checkpoint()
            for _ in range(self.random.randrange(1, 5)):
                self.step()
            if self.random.random() < 0.5:
                name = self.random.choice(list(self.checkpoints)[-3:] + list(self.checkpoints))
                self.undo(self.checkpoints[name], "--to", name)
        for author in [self.run, *self.others]:
            author.end()
        self.undo(set())


if __name__ == "__main__":
    for argument in sys.argv[2:]:
        print("seed", argument, flush=True)
        Trial(sys.argv[1], int(argument)).play()
