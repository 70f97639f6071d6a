"""What the benchmarks and the other scripts that drive guard share."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

LIBRARY = Path(__file__).resolve().parent
GUARD = os.path.abspath(os.environ.get("GUARD", LIBRARY.parent.parent / "target/release/guard"))
SANDLOCK = os.environ.get("SANDLOCK", "sandlock")
QUIET_RUN = [GUARD, "run", "--quiet", "--fail-on-deny"]
SHARE = "guard's share of sandlock's added time"


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A directory under BENCH_DIR or HOME. Not under /tmp, where guard keeps no undo data."""
    with tempfile.TemporaryDirectory(prefix="guard-bench-", dir=os.environ.get("BENCH_DIR", Path.home())) as directory:
        yield Path(directory)


def compile_c(name: str, directory: Path) -> str:
    subprocess.run(["gcc", "-O2", "-o", directory / name, LIBRARY / f"{name}.c"], check=True)
    return str(directory / name)


def seconds(argv: Sequence[str], cwd: Path, env: Mapping[str, str] | None = None, retries: int = 0) -> float:
    """How long a command takes, with no terminal. If it fails, so does the benchmark."""
    start = time.perf_counter()
    done = subprocess.run(
        argv, check=False, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True
    )
    if done.returncode and retries:
        return seconds(argv, cwd, env, retries - 1)
    if done.returncode:
        sys.exit(f"{' '.join(argv)}: status {done.returncode}\n{done.stderr.decode(errors='replace')[-2000:]}")
    return time.perf_counter() - start


def medians(rounds: int, contenders: Iterable[str], measure: Callable[[str], float]) -> dict[str, float]:
    """The contenders take turns, in a rotating order, so that drift hits them alike."""
    names = list(contenders)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            samples[name].append(measure(name))
    return {name: statistics.median(values) for name, values in samples.items()}


def share(median: Mapping[str, float]) -> str:
    return f"{(median['guard'] - median['native']) / (median['sandlock'] - median['native']):.2f}"


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print("|---" + "|--:" * (len(cells) - 1) + "|")


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
