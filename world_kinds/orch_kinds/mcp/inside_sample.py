"""The server on which `orch plugin check` tries this kind. It needs no SDK, so it runs in any sandbox."""

from __future__ import annotations

import json
import sys
from typing import Any

SCHEMA = {"type": "object", "properties": {"step": {"type": "integer"}}, "required": ["step"]}
steps: list[int] = []


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        about = {"serverInfo": {"name": "counter", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": {"protocolVersion": params["protocolVersion"], **about}}
    if method == "tools/list":
        return {"result": {"tools": [{"name": "count", "inputSchema": SCHEMA}]}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": f"there is no method {method}"}}
    step = params.get("arguments", {}).get("step")
    if params["name"] != "count" or not isinstance(step, int):
        return {"error": {"code": -32602, "message": "call count with a whole number as its step"}}
    steps.append(step)
    return {"result": {"content": [{"type": "text", "text": str(sum(steps))}]}}


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            reply = answer(message["method"], message.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
