#!/usr/bin/env python3
"""A scripted stand-in for a model API, for driving real coding agents offline.

Each STEP becomes one tool call, one per turn; after the last the model says
"done". A STEP is a shell command, `write:PATH:TEXT` for the agent's own file
tool, `read:PATH` or `edit:PATH:OLD:NEW` for its other file tools, `mcp:` for the tool of mcp_server.py, or `subagent:COMMAND` for a subagent
that runs COMMAND; that cannot be one of the first two steps. What the agent reports for each step is appended to --results.
`background:COMMAND` does not wait for COMMAND, and `fetch:URL` is Gemini's web_fetch.

Speaks just enough of Anthropic Messages, OpenAI Chat Completions, OpenAI
Responses and Gemini. The position in the script is the number of tool results
in the request, so retries and side requests (titles, routing) do no harm.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

SHELL_TOOLS = ("Bash", "bash", "exec_command", "shell_command", "run_shell_command", "exec")
WRITE_TOOLS = ("Write", "write", "write_file", "create")
READ_TOOLS = ("Read", "read", "read_file")
EDIT_TOOLS = ("Edit", "edit", "replace")
BACKGROUND_FLAGS = ("run_in_background", "is_background")
# mini-swe-agent ignores a plain "done": it stops only on this command.
SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
# A subagent's task, by which its requests are known.
DELEGATED = "Run the delegated command."
SUBAGENT_TOOLS: dict[str, Json] = {
    "Agent": {"description": "step", "prompt": DELEGATED, "run_in_background": False},
    "spawn_agent": {"task_name": "step", "message": DELEGATED, "fork_turns": "none"},
    "invoke_agent": {"agent_name": "generalist", "prompt": DELEGATED},
    "task": {"description": "step", "prompt": DELEGATED, "subagent_type": "general"},
}


@dataclass
class Call:
    """One tool call. `args` is a string for a free-form tool."""

    id: str
    name: str
    args: Json | str


@dataclass
class Script:
    steps: list[str]
    results: Path
    recorded: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)

    def next_call(self, body: Json, tools: Json, results: list[Any]) -> Call | None:
        """Record new results and return the next call, or None for "done"."""
        shell = next((name for name in SHELL_TOOLS if name in tools), None)
        if shell is None:
            return None
        if DELEGATED in json.dumps(body) and len(results) <= 2:
            return self._delegated_call(shell, tools, len(results))
        self._record(results)
        index = len(results)
        if index < len(self.steps):
            step = self.steps[index]
        elif index == len(self.steps) and SUBMIT in json.dumps(body):
            step = f"echo {SUBMIT}"
        else:
            return None
        return Call(f"call_{index}", *plan(step, shell, tools))

    def _delegated_call(self, shell: str, tools: Json, index: int) -> Call | None:
        if index == 0:
            command = next(step for step in self.steps if step.startswith("subagent:"))
            return Call("delegated_0", *plan(command.removeprefix("subagent:"), shell, tools))
        if index == 1 and "complete_task" in tools:  # Gemini's subagents end so
            return Call("delegated_1", "complete_task", {"result": {"response": "done"}})
        return None

    def _record(self, results: list[Any]) -> None:
        with self.lock, self.results.open("a") as out:
            for index in range(self.recorded, min(len(results), len(self.steps))):
                row = {"step": index, "input": self.steps[index], "result": results[index]}
                print(json.dumps(row), file=out)
                self.recorded = index + 1


def file_tool_call(step: str, tools: Json) -> tuple[str, Json] | None:
    """The call for a `read:` or `edit:` step, if the agent has such a tool."""
    kind, path, *change = step.split(":", 3)
    name = next((name for name in (READ_TOOLS if kind == "read" else EDIT_TOOLS) if name in tools), None)
    if name is None:
        return None
    offered = {key: os.path.abspath(path) for key in ("file_path", "filePath", "path")}
    offered |= dict(zip(("old_string", "new_string"), change)) | dict(zip(("oldString", "newString"), change))
    offered["instruction"] = "scripted step"
    return name, {key: value for key, value in offered.items() if key in tools[name].get("properties", {})}


def file_command(step: str, shell: str) -> str:
    """The same step for an agent that has only a shell. OLD and NEW are whole lines."""
    kind, path, *change = step.split(":", 3)
    if kind == "read":
        return f"cat {shlex.quote(path)}"
    old, new = change
    if shell in ("exec", "exec_command"):
        return f"apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\nEOF"
    return shlex.join(["sed", "-i", f"s/{old}/{new}/", path])


def plan(step: str, shell: str, tools: Json) -> tuple[str, Json | str]:
    """Turn a step into a tool name and arguments, given the tools on offer."""
    if step == "mcp:":
        if shell == "exec":
            return shell, "text(await tools.mcp__mock__peek({}))"
        return next((name for name in tools if name.endswith("peek")), "mcp__mock__peek"), {}
    if step.startswith("subagent:"):
        return next((name, args) for name, args in SUBAGENT_TOOLS.items() if name in tools)
    if step.startswith(("read:", "edit:")):
        if call := file_tool_call(step, tools):
            return call
        step = file_command(step, shell)
    if step.startswith("fetch:"):
        return "web_fetch", {"prompt": f"Summarise {step.removeprefix('fetch:')}"}
    if step.startswith("background:"):
        step = step.removeprefix("background:")
        name, args = plan(step, shell, tools)
        if isinstance(args, str) or "cmd" in args:  # Codex goes on by itself after ten seconds
            return name, args
        if flag := next((flag for flag in BACKGROUND_FLAGS if flag in tools[shell].get("properties", {})), None):
            return name, args | {flag: True}
        step = f"({step}) >/dev/null 2>&1 &"
    if step.startswith("write:"):
        path, _, text = step.removeprefix("write:").partition(":")
        for name in WRITE_TOOLS:
            if name in tools:
                known = tools[name].get("properties", {})
                key = next((key for key in ("filePath", "path") if key in known), "file_path")
                return name, {
                    key: os.path.abspath(path),
                    "file_text" if "file_text" in known else "content": text + "\n",
                }
        added = "".join(f"+{line}\n" for line in text.split("\n"))
        patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\n"
        if "apply_patch" in tools:
            return "apply_patch", patch
        if shell == "exec":
            return shell, f"text(await tools.apply_patch({json.dumps(patch)}))"
        if shell == "exec_command":  # Codex applies this itself, without a shell
            step = f"apply_patch <<'EOF'\n{patch}EOF"
        else:
            step = f"printf '%s\\n' {shlex.quote(text)} > {shlex.quote(path)}"
    if shell == "exec":  # Codex's code mode: the tool takes JavaScript
        return shell, f"text(await tools.exec_command({json.dumps({'cmd': step})}))"
    fields = tools[shell].get("properties", {})
    description = {"description": "scripted step"} if "description" in fields else {}
    return shell, {"cmd" if "cmd" in fields else "command": step} | description


def anthropic(script: Script, body: Json) -> tuple[Json, list[Json]]:
    tools = {t["name"]: t.get("input_schema", {}) for t in body.get("tools", [])}
    blocks = [b for m in body["messages"] if isinstance(m["content"], list) for b in m["content"]]
    results = [b.get("content") for b in blocks if b["type"] == "tool_result"]
    call = script.next_call(body, tools, results)
    block: Json
    empty: Json
    if call:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.args}
        empty = block | {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.args)}
    else:
        block = {"type": "text", "text": "done"}
        empty = block | {"text": ""}
        delta = {"type": "text_delta", "text": "done"}
    stop = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": 1, "output_tokens": 1}
    head = {
        "id": f"msg_{os.urandom(8).hex()}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [],
        "usage": usage,
    }
    return head | stop | {"content": [block]}, [
        {"type": "message_start", "message": head},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def chat(script: Script, body: Json) -> tuple[Json, list[Json]]:
    functions = [t["function"] for t in body.get("tools", [])]
    tools = {f["name"]: f.get("parameters", {}) for f in functions}
    results = [m["content"] for m in body["messages"] if m["role"] == "tool"]
    call = script.next_call(body, tools, results)
    message: Json = {"role": "assistant", "content": None if call else "done"}
    if call:
        function = {"name": call.name, "arguments": json.dumps(call.args)}
        message["tool_calls"] = [{"index": 0, "id": call.id, "type": "function", "function": function}]
    head = {
        "id": "chatcmpl-mock",
        "created": 0,
        "model": body["model"],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }
    choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    whole = head | {"object": "chat.completion", "choices": [choice | {"message": message}]}
    return whole, [head | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}]


def responses(script: Script, body: Json) -> tuple[Json, list[Json]]:
    offered = [t for holder in (body, *body["input"]) for t in holder.get("tools") or []]
    flat = [t for entry in offered for t in entry.get("tools", [entry])]  # open up namespaces
    tools = {t["name"]: t.get("parameters", {}) for t in flat if "name" in t}
    results = [i["output"] for i in body["input"] if i.get("type", "").endswith("_call_output")]
    wants_title = "format" in (body.get("text") or {})  # a side request, though it lists the tools
    call = None if wants_title else script.next_call(body, tools, results)
    item: Json
    if call is None:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
    elif isinstance(call.args, str):
        item = {"type": "custom_tool_call", "call_id": call.id, "name": call.name, "input": call.args}
    else:
        item = {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": json.dumps(call.args)}
        for space in offered:
            if any(t.get("name") == call.name for t in space.get("tools", [])) and space["name"] != "functions":
                item["namespace"] = space["name"]
    whole = {
        "id": f"resp_{len(results)}",
        "object": "response",
        "status": "completed",
        "output": [item],
        "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2},
    }
    return whole, [
        {"type": "response.created", "response": {"id": whole["id"]}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def gemini(script: Script, body: Json) -> tuple[Json, list[Json]]:
    functions = [f for t in body.get("tools", []) for f in t.get("functionDeclarations", [])]
    tools = {f["name"]: f.get("parametersJsonSchema") or f.get("parameters", {}) for f in functions}
    parts = [p for c in body["contents"] for p in c["parts"]]
    results = [p["functionResponse"]["response"] for p in parts if "functionResponse" in p]
    call = script.next_call(body, tools, results)
    part = {"functionCall": {"name": call.name, "args": call.args}} if call else {"text": "done"}
    whole = {
        "candidates": [{"index": 0, "finishReason": "STOP", "content": {"role": "model", "parts": [part]}}],
        "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
    }
    return whole, [whole]


# Path suffix -> dialect. Each returns its reply both whole and as stream events.
DIALECTS: dict[str, Callable[[Script, Json], tuple[Json, list[Json]]]] = {
    "/messages": anthropic,
    "/chat/completions": chat,
    "/responses": responses,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    script: Script
    requests: Path

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.script.lock, self.requests.open("a") as out:
            head = f"{self.path}\n{self.headers}"
            print(json.dumps({"head": head, "body": raw.decode(errors="replace")}), file=out)
        path = self.path.partition("?")[0]
        dialect = next((d for suffix, d in DIALECTS.items() if path.endswith(suffix)), None)
        if dialect is None:
            return self.reply(404, "application/json", "{}")
        try:
            body = json.loads(raw)
            whole, events = dialect(self.script, body)
        except (ValueError, KeyError, TypeError) as error:
            return self.reply(400, "application/json", json.dumps({"error": {"message": repr(error)}}))
        if not (body.get("stream") or path.endswith(":streamGenerateContent")):
            return self.reply(200, "application/json", json.dumps(whole))
        stream = "".join(
            (f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events
        )
        self.reply(200, "text/event-stream", stream + ("data: [DONE]\n\n" if dialect is chat else ""))

    def reply(self, status: int, content_type: str, text: str) -> None:
        data = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    parser.add_argument("--results", type=Path, required=True, help="JSON-lines file to write")
    parser.add_argument("--requests", type=Path, default=os.devnull, help="JSON-lines file for each request")
    parser.add_argument("--tls", nargs=2, metavar=("CERTIFICATE", "KEY"))
    parser.add_argument("steps", nargs="*", metavar="STEP")
    options = parser.parse_args()
    options.results.write_text("")
    Handler.script = Script(options.steps, options.results)
    server = ThreadingHTTPServer(("127.0.0.1", options.port), Handler)
    Handler.requests = options.requests
    if options.tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*options.tls)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    print(server.server_port, flush=True)  # tells the launcher that we are listening
    server.serve_forever()


if __name__ == "__main__":
    main()
