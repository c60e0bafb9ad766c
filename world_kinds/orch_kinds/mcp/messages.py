"""What JSON-RPC messages say about tool calls, whichever transport carries them."""

import json
from collections.abc import Mapping
from typing import Any

from orchestrator.net.messages import Response
from orchestrator.plugin import Effect, Ending

Message = dict[str, Any]
METHOD_NOT_FOUND = -32601
INTERNAL_ERROR = -32603


def decode(data: bytes) -> list[Message]:
    """Return the one message in the data, those of a batch, or none if it is not JSON-RPC."""
    try:
        value = json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return []
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict) and ("jsonrpc" in item or "method" in item)]


def encode(message: Message) -> bytes:
    return json.dumps(message).encode() + b"\n"


def as_response(message: Message) -> Response:
    return Response(200, [("Content-Type", "application/json")], encode(message))


def is_request(message: Message) -> bool:
    return "method" in message and "id" in message


def error_for(request: Message, code: int, text: str) -> Message:
    return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": text}}


def as_mapping(value: Any) -> dict[str, Any]:
    """Return the value if it is an object, and otherwise an empty one. A message may have any shape."""
    return value if isinstance(value, dict) else {}


def _content(result: Mapping[str, Any]) -> Any:
    """Return a result's content: as one text if all its blocks are text, and otherwise as a list."""
    blocks = [as_mapping(block) for block in result.get("content") or ()]
    if not blocks:
        return None
    if all(block.get("type") == "text" for block in blocks):
        return "\n".join(str(block.get("text", "")) for block in blocks)
    return [block.get("text") if block.get("type") == "text" else block for block in blocks]


def _value(result: Mapping[str, Any]) -> Any:
    """Return what the tool itself returned."""
    structured = result.get("structuredContent")
    content = _content(result)
    if structured is None:
        return content
    if not isinstance(structured, dict) or structured.keys() != {"result"}:
        return structured
    # The SDK wraps only the structured copy, so a tool's own {"result": ...} shows in the text as well.
    try:
        is_tools_own = json.loads(content) == structured
    except (ValueError, TypeError):
        is_tools_own = False
    if is_tools_own:
        return structured
    return structured["result"]


def ending_of(answer: Message) -> Ending:
    """Return how a call ended.

    Servers report a tool's own `raise` and its bugs alike, so an error is a refusal until the log says otherwise.
    """
    error = answer.get("error")
    if error is not None:
        return Ending("refused", detail=str(as_mapping(error).get("message", error)))
    result = answer.get("result")
    if not isinstance(result, dict) or not isinstance(result.get("content") or [], list):
        return Ending("crashed", detail="the server's answer is not the result of a tool call")
    if result.get("resultType") == "input_required":
        return Ending("refused", detail="the server asked for more input")
    value = _value(result)
    if result.get("isError"):
        return Ending("refused", value, str(_content(result) or value or "the server set isError"))
    return Ending("ok", value)


def false_answer(identifier: Any, effect: Effect, output_schema: Any = None) -> Message:
    """Return the answer that a fault gives. An error is a result with `isError`, as when a server's tool raises."""
    value = effect.message if effect.error else effect.result
    text = value if isinstance(value, str) else json.dumps(value)
    result = {"resultType": "complete", "content": [{"type": "text", "text": text}], "isError": bool(effect.error)}
    if not effect.error:
        result["structuredContent"] = _structured(value, output_schema)
    return {"jsonrpc": "2.0", "id": identifier, "result": result}


def _structured(value: Any, output_schema: Any) -> Any:
    """Wrap a value in {"result": ...} where the server would: if it is no object, or the tool's schema says so."""
    if not isinstance(value, dict):
        return {"result": value}
    properties = as_mapping(as_mapping(output_schema).get("properties"))
    if properties.keys() == {"result"} and value.keys() != {"result"}:
        return {"result": value}
    return value
