import json
import os
import subprocess
import sys
from typing import Any

# An agent for the tests. A prompt's text is Python, and the prompt's result holds what that left in `out`.
heard: list[Any] = []


def emit(line: str) -> None:
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


def send(**message: Any) -> None:
    emit(json.dumps({"jsonrpc": "2.0", **message}))


def receive() -> Any:
    line = sys.stdin.readline()
    if not line:
        sys.exit(0)
    heard.append(json.loads(line))
    return heard[-1]


def run(command: str) -> int:
    return subprocess.run(command.split(), stdin=subprocess.DEVNULL, check=False).returncode


while True:
    request = receive()
    method, params = request.get("method"), request.get("params", {})
    if method is None or "id" not in request:
        continue
    scope: dict[str, Any] = {**globals(), "out": None}
    result: dict[str, Any] = {}
    if method == "initialize":
        result = {"protocolVersion": params["protocolVersion"]}
    elif method == "session/new":
        result = {"sessionId": f"s{request['id']}"}
        os.chdir(params["cwd"])
    exec(params["prompt"][0]["text"] if method == "session/prompt" else params.get("code", ""), scope)  # noqa: S102
    send(id=request["id"], result=scope.get("reply", result) | {"out": scope["out"]})
