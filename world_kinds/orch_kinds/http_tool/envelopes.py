"""The messages in which voice platforms wrap a tool call, so that the call has the tool's own name and arguments."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestrator.plugin import Ending, show

CALL_ID = "call_orch"
_PHONE = "+15555550100"


@dataclass(frozen=True)
class Asked:
    """One call in a request."""

    tool: str
    args: dict[str, Any]
    envelope: str = ""
    id: Any = None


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


def _vapi_call(call: Any) -> Iterator[Asked]:
    function = call["function"] if isinstance(call, dict) and isinstance(call.get("function"), dict) else call
    if isinstance(function, dict) and isinstance(function.get("name"), str):
        given: Any = function.get("arguments", function.get("parameters", {}))
        with suppress(TypeError, ValueError, RecursionError):
            given = json.loads(given)
        yield Asked(function["name"], given if isinstance(given, dict) else {"body": given}, "vapi", call.get("id"))


def unwrapped(envelope: str, body: Any) -> list[Asked]:
    """The calls in a message. There are none in any other, such as a report on the phone call."""
    match envelope, body:
        case "retell", {"name": str(name), "args": dict(args)}:
            return [Asked(name, args, envelope)]
        case "vapi", {"message": {"toolCallList": [_, *_] as calls} | {"toolCalls": [_, *_] as calls}}:
            return [asked for call in calls for asked in _vapi_call(call)]
    return []


def answering(calls: Sequence[Asked], one: Asked, result: Any) -> Any:
    """The body that gives one of a message's calls a false result. The service has seen none of them."""
    if one.envelope != "vapi":
        return result
    said = ({"result": result} if call is one else {"error": "this call was not made; try again"} for call in calls)
    return {"results": [{"toolCallId": call.id, **entry} for call, entry in zip(calls, said, strict=True)]}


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
