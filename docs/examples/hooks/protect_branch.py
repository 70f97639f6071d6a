"""A BeforeShellExecution hook that refuses commits on the main branch."""

import json
import subprocess
import sys

event = json.load(sys.stdin)
argv = event["tool_input"]["argv"]
command = ["git", "-C", event["working_dir"]]
# Of the agent's options only the directory is passed on: others, such as -c, could make git run its code here.
words = iter(argv[1:])
for word in words:
    if word == "-C":
        command += [word, next(words, ".")]
    elif word == "-c":
        next(words, None)
    elif word == "commit":
        found = subprocess.run(
            [*command, "symbolic-ref", "--short", "HEAD"], capture_output=True, text=True, check=False
        )
        if (branch := found.stdout.strip()) in ("main", "master"):
            print(f"do not commit on {branch}; make a branch with `git switch -c NAME`", file=sys.stderr)
            sys.exit(2)
        break
    elif not word.startswith("-"):
        break
