"""The messages in which voice platforms wrap a tool call, so that the call has the tool's own name and arguments."""

import json
from contextlib import suppress
from typing import Any

from orchestrator.plugin import Ending, show

CALL_ID = "call_orch"
_PHONE = "+15555550100"


def wrapped(envelope: str, name: str, args: dict[str, Any]) -> dict[str, Any]:
    if envelope == "retell":
        call = {"call_id": CALL_ID, "agent_id": "agent_orch", "call_type": "phone_call", "from_number": _PHONE}
        return {"name": name, "args": args, "call": {**call, "metadata": {}, "retell_llm_dynamic_variables": {}}}
    asked = {"id": CALL_ID, "type": "function", "function": {"name": name, "arguments": args}}
    message = {
        "type": "tool-calls",
        "toolCalls": [asked],
        "toolCallList": [asked],
        "toolWithToolCallList": [{"type": "function", "function": {"name": name}, "toolCall": asked}],
        "call": {"id": CALL_ID, "customer": {"number": _PHONE}},
        "customer": {"number": _PHONE},
    }
    return {"message": message}


def unwrapped(envelope: str, body: Any) -> tuple[str, dict[str, Any], Any] | None:
    """The tool, its arguments and the call's id. None for any other message, such as a report on the call."""
    match envelope, body:
        case "retell", {"name": str(name), "args": dict(args)}:
            return name, args, None
        case "vapi", {"message": {"toolCallList": [dict(call), *_]} | {"toolCalls": [dict(call), *_]}}:
            function = call["function"] if isinstance(call.get("function"), dict) else call
            given = function.get("arguments", function.get("parameters", {}))
            with suppress(TypeError, ValueError, RecursionError):
                given = json.loads(given)
            if isinstance(function.get("name"), str):
                return function["name"], given if isinstance(given, dict) else {"body": given}, call.get("id")
    return None


def opened(envelope: str, call_id: Any, ending: Ending) -> Ending:
    """Vapi is answered with 200 whatever happened, and gives its model only the result that has the call's id."""
    if envelope != "vapi" or ending.status != "ok":
        return ending
    answer = ending.result if isinstance(ending.result, dict) else {}
    results = answer["results"] if isinstance(answer.get("results"), list) else []
    own = next((one for one in results if isinstance(one, dict) and one.get("toolCallId") == call_id), None)
    if error := (own or answer).get("error"):
        return Ending("refused", {"error": error}, error if isinstance(error, str) else show(error, 300))
    if own is None:
        detail = f"the answer has no entry in `results` with the call's toolCallId: {show(ending.result, 300)}"
        return Ending("crashed", ending.result, detail)
    return Ending("ok", own.get("result"))
