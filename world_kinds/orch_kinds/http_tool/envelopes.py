"""The messages in which voice platforms wrap a tool call, so that the call has the tool's own name and arguments."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestrator.plugin import Ending, show

CALL_ID = "call_orch"
"""The id of every call that orch wraps itself."""
_PHONE = "+15555550100"


@dataclass(frozen=True)
class ToolCall:
    """One call in a request. An envelope may hold several."""

    tool: str
    args: dict[str, Any]
    envelope: str = ""
    id: Any = None


def wrap_call(envelope: str, name: str, args: dict[str, Any]) -> dict[str, Any]:
    """Return the message that the platform would send for this call."""
    if envelope == "retell":
        phone_call = {
            "call_id": CALL_ID,
            "agent_id": "agent_orch",
            "call_type": "phone_call",
            "from_number": _PHONE,
            "metadata": {},
            "retell_llm_dynamic_variables": {},
        }
        return {"name": name, "args": args, "call": phone_call}
    tool_call = {"id": CALL_ID, "type": "function", "function": {"name": name, "arguments": args}}
    message = {
        "type": "tool-calls",
        "toolCalls": [tool_call],
        "toolCallList": [tool_call],
        "toolWithToolCallList": [{"type": "function", "function": {"name": name}, "toolCall": tool_call}],
        "call": {"id": CALL_ID, "customer": {"number": _PHONE}},
        "customer": {"number": _PHONE},
    }
    return {"message": message}


def unwrap_calls(envelope: str, body: Any) -> list[ToolCall]:
    """Return the calls in a message. Other messages, such as a report on the phone call, have none."""
    match envelope, body:
        case "retell", {"name": str(name), "args": dict(args)}:
            return [ToolCall(name, args, envelope)]
        case "vapi", {"message": {"toolCallList": [_, *_] as entries} | {"toolCalls": [_, *_] as entries}}:
            calls = [_vapi_call(entry) for entry in entries]
            return [call for call in calls if call is not None]
    return []


def _vapi_call(entry: Any) -> ToolCall | None:
    if not isinstance(entry, dict):
        return None
    function = entry.get("function")
    if not isinstance(function, dict):
        function = entry
    if not isinstance(function.get("name"), str):
        return None
    args: Any = function.get("arguments", function.get("parameters", {}))
    with suppress(TypeError, ValueError, RecursionError):
        args = json.loads(args)
    if not isinstance(args, dict):
        args = {"body": args}
    return ToolCall(function["name"], args, "vapi", entry.get("id"))


def wrap_false_result(calls: Sequence[ToolCall], faulted: ToolCall, result: Any) -> Any:
    """Return the body that gives one of a message's calls a false result. The service has seen none of the calls."""
    if faulted.envelope != "vapi":
        return result
    results = []
    for call in calls:
        if call is faulted:
            results.append({"toolCallId": call.id, "result": result})
        else:
            results.append({"toolCallId": call.id, "error": "this call was not made; try again"})
    return {"results": results}


def unwrap_ending(envelope: str, call_id: Any, ending: Ending) -> Ending:
    """Return how one call ended, given how the request for its whole message did.

    Vapi is answered with 200 whatever happened, and gives its model only the result that has the call's id.
    """
    if envelope != "vapi" or ending.status != "ok":
        return ending
    answer = ending.result if isinstance(ending.result, dict) else {}
    entry = _vapi_result(answer, call_id)
    error = (entry or answer).get("error")
    if error:
        detail = error if isinstance(error, str) else show(error, 300)
        return Ending("refused", {"error": error}, detail)
    if entry is None:
        detail = f"the answer has no entry in `results` with the call's toolCallId: {show(ending.result, 300)}"
        return Ending("crashed", ending.result, detail)
    return Ending("ok", entry.get("result"))


def _vapi_result(answer: dict[str, Any], call_id: Any) -> dict[str, Any] | None:
    results = answer.get("results")
    if not isinstance(results, list):
        return None
    for entry in results:
        if isinstance(entry, dict) and entry.get("toolCallId") == call_id:
            return entry
    return None
