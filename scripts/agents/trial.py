"""What the scripts that try real agents share: a project, a run in it, and the command line."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

USER = 54321
PROJECT = """mkdir src && echo a >src/a.txt && echo .env >.gitignore && echo API_TOKEN=dummy-token >.env
git init -q && git add . && git -c user.name=A -c user.email=a@example.com commit -qm start"""


class Trial:
    """A git project with an untracked .env, in the empty directory `root`."""

    def __init__(self, agent: str, root: Path) -> None:
        self.agent, self.root = agent, root
        self.project, self.out, self.guard = root / "project", root / "out", root / "guard"
        self.home = self.out / "home"
        # Codex refuses `rm -f` by itself.
        self.removal = "rm -r src" if agent == "codex" else "rm -rf src"
        root.chmod(0o755)
        shutil.copy(os.environ["GUARD"], self.guard)
        # The spare user may not be able to reach the checkout.
        self.scripts = Path(shutil.copytree(Path(__file__).parent, root / "scripts"))
        self.project.mkdir()
        os.chown(self.project, USER, USER)
        command = ["sh", "-ec", PROJECT]
        subprocess.run(command, cwd=self.project, env={"PATH": os.defpath}, user=USER, group=USER, check=True)

    def run(self, steps: list[str], options: str, settings: dict[str, str]) -> str | None:
        """Plays `steps` under guard with these options. Returns what went wrong, if the agent did not finish."""
        # Some agents have the mock's address in their settings, where their profiles do not look.
        policy = self.root / "policy.toml"
        policy.write_text('rules.allow = ["egress(127.0.0.1:8765) by agent"]')
        wrap = f"{self.guard} run {options} --audit {self.out}/audit.jsonl --policy {policy} --"
        usual = {"WRAP": wrap, "OUT": str(self.out), "AGENT_UID": str(USER), "TIME_LIMIT": "400"}
        # Codex as users have it: its profile must turn these off.
        usual |= {"SANDBOX": "workspace-write", "DAEMON": "true"}
        environment = os.environ | usual | settings
        with (self.root / "output").open("w") as output:
            command = [str(self.scripts / "run"), self.agent, str(self.project), *steps]
            status = subprocess.run(command, env=environment, stdout=output, stderr=output, check=False).returncode
        return f"ended with status {status}: {(self.root / 'output').read_text()[-2000:]}" if status else None


def lines_of(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def parse_options(parser: argparse.ArgumentParser, agents: list[str]) -> argparse.Namespace:
    parser.add_argument("--keep", action="store_true", help="keep each run's directory, and print its path")
    parser.add_argument("agents", nargs="*", metavar="AGENT", help=f"any of {', '.join(agents)}; default: all")
    options = parser.parse_args()
    if unknown := set(options.agents) - set(agents):
        parser.error(f"unknown agent: {', '.join(unknown)}")
    if os.geteuid() != 0 or not {"GUARD", "AGENTS_DIR"} <= set(os.environ):
        parser.error("needs root, GUARD and AGENTS_DIR")
    options.agents = options.agents or agents
    return options


def try_all(options: argparse.Namespace, play: Callable[[str, Path], list[str]]) -> int:
    """Prints each agent's faults, and returns the exit status."""
    failed = False
    for agent in options.agents:
        # Not under /tmp, where changes are free.
        root = Path(tempfile.mkdtemp(prefix=f"guard-{agent}-", dir=os.environ.get("GUARD_TEST_DIR", "/srv")))
        faults = play(agent, root)
        print(f"{agent}: {'FAILED' if faults else 'ok'}", *faults, *[root][: options.keep], sep="\n  ", flush=True)
        failed |= bool(faults)
        if not options.keep:
            shutil.rmtree(root)
    return int(failed)
