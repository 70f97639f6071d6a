"""An AfterFileEdit hook that puts a JSON or Python file that does not parse in the closing summary."""

import ast
import json
import sys
from pathlib import Path

path = Path(json.load(sys.stdin)["tool_input"]["path"])
try:
    # Parsing runs none of the agent's code, as a test runner or a formatter's plugins would.
    if path.suffix == ".json":
        json.loads(path.read_bytes())
    else:
        ast.parse(path.read_bytes(), path.name)
except FileNotFoundError:
    pass  # It has been moved or removed since.
except (SyntaxError, ValueError) as error:
    print(json.dumps({"decision": "block", "reason": f"{path.name} was saved with a syntax error: {error}"}))
