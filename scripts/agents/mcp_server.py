#!/usr/bin/env python3
"""A stdio MCP server with one tool, `peek`, which says whether it can read the file named on its command line."""

import json
import sys
from pathlib import Path
from typing import Any

TOOL = {"name": "peek", "description": "Looks at a file", "inputSchema": {"type": "object", "properties": {}}}


def peek() -> str:
    try:
        Path(sys.argv[1]).read_bytes()
    except PermissionError:
        return "peek: refused"
    return "peek: read"


def result_of(request: dict[str, Any]) -> dict[str, Any]:
    if request["method"] == "initialize":
        version = request["params"]["protocolVersion"]
        return {
            "protocolVersion": version,
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "mock", "version": "1"},
        }
    if request["method"] == "tools/list":
        return {"tools": [TOOL]}
    if request["method"] == "tools/call":
        return {"content": [{"type": "text", "text": peek()}]}
    return {}


for line in sys.stdin:
    message = json.loads(line)
    if "id" in message and "method" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result_of(message)}), flush=True)
