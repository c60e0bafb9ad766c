"""What JSON-RPC messages say about tool calls, whichever transport carries them."""

import json
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from orchestrator.plugin import Effect, Ending, Recorder, Ticket

from .tracebacks import explained

Message = dict[str, Any]
METHOD_NOT_FOUND, INTERNAL_ERROR = -32601, -32603


def decode(data: bytes) -> list[Message]:
    """One message, those of a batch, or none if this is not JSON-RPC."""
    try:
        value = json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return []
    values = value if isinstance(value, list) else [value]
    return [one for one in values if isinstance(one, dict) and one.keys() & {"jsonrpc", "method"}]


def encode(message: Message) -> bytes:
    return json.dumps(message).encode() + b"\n"


def is_request(message: Message) -> bool:
    return "method" in message and "id" in message


def error_for(request: Message, code: int, text: str) -> Message:
    return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": text}}


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _content(result: Mapping[str, Any]) -> Any:
    blocks = [_mapping(block) for block in result.get("content") or ()]
    if all(block.get("type") == "text" for block in blocks):
        return "\n".join(str(block.get("text", "")) for block in blocks) if blocks else None
    return [block.get("text") if block.get("type") == "text" else block for block in blocks]


def _value(result: Mapping[str, Any]) -> Any:
    structured, content = result.get("structuredContent"), _content(result)
    if structured is None:
        return content
    if not isinstance(structured, dict) or structured.keys() != {"result"}:
        return structured
    # The SDK wraps only the structured copy, so a tool's own {"result": ...} shows in the text as well.
    try:
        return structured if json.loads(content) == structured else structured["result"]
    except (ValueError, TypeError):
        return structured["result"]


def ending_of(answer: Message) -> Ending:
    """Servers report a tool's own `raise` and its bugs alike, so an error is a refusal until it is `explained`."""
    if answer.get("error") is not None:
        return Ending("refused", detail=str(_mapping(answer["error"]).get("message", answer["error"])))
    result = answer.get("result")
    if not isinstance(result, dict) or not isinstance(result.get("content") or [], list):
        return Ending("crashed", detail="the server's answer is not the result of a tool call")
    if result.get("resultType") == "input_required":
        return Ending("refused", detail="the server asked for more input")
    if result.get("isError"):
        return Ending("refused", _value(result), str(_content(result) or _value(result) or "the server set isError"))
    return Ending("ok", _value(result))


def false_answer(identifier: Any, effect: Effect, output: Any = None) -> Message:
    """An error is a result with `isError`, which is what a server sends when its tool raises."""
    value = effect.message if effect.error else effect.result
    text = value if isinstance(value, str) else json.dumps(value)
    result = {"resultType": "complete", "content": [{"type": "text", "text": text}], "isError": bool(effect.error)}
    wrapped = (
        not isinstance(value, dict) or _mapping(_mapping(output).get("properties")).keys() == {"result"} != value.keys()
    )
    structured = {} if effect.error else {"structuredContent": {"result": value} if wrapped else value}
    return {"jsonrpc": "2.0", "id": identifier, "result": {**result, **structured}}


class _Call(NamedTuple):
    tool: str
    ticket: Ticket


class Ledger:
    """The requests of one client, until each is answered. Those that call a tool go to the recorder."""

    def __init__(self, recorder: Recorder, tools: Mapping[str, Any], log: Callable[[], str]) -> None:
        self._recorder, self._tools, self._log = recorder, tools, log
        self._open: dict[str, _Call | None] = {}
        self._changed = threading.Condition()

    def sent(self, message: Message) -> Message | None:
        """Take note of a client's message. If this gives an answer, the client gets it and the server gets nothing."""
        params = _mapping(message.get("params"))
        if message.get("method") == "notifications/cancelled":
            self._end(params.get("requestId"), Ending("timeout", detail="the agent cancelled this call"))
        if not is_request(message) or message["method"] == "subscriptions/listen":  # that one is never answered
            return None
        call, tool = None, str(params.get("name"))
        if message["method"] == "tools/call":
            if (ticket := self._recorder.before(tool, _mapping(params.get("arguments")))) is None:
                return error_for(message, INTERNAL_ERROR, "orch: the agent is over its limit of tool calls")
            call = _Call(tool, ticket)
        with self._changed:
            self._open[json.dumps(message["id"])] = call
        effect = self._effect(message)
        output = self._tools.get(tool, {}).get("output")
        return false_answer(message["id"], effect, output) if effect and not effect.runs else None

    def _effect(self, message: Message) -> Effect | None:
        call = self._open.get(json.dumps(message.get("id")))
        return call.ticket.effect if call else None

    def delay(self, request: Message) -> float:
        """How long a request that has been `sent` must wait."""
        return effect.delay if is_request(request) and (effect := self._effect(request)) else 0.0

    def instead(self, message: Message) -> Message | None:
        """What the client gets in place of the server's answer to this call, if a fault hides that."""
        effect = self._effect(message)
        return false_answer(message["id"], effect) if effect and effect.runs and effect.error else None

    def received(self, message: Message) -> Message:
        """Take note of a server's message. Gives what the client gets."""
        if "method" in message:
            return message
        shown = self.instead(message) or message
        self._end(message.get("id"), ending_of(message))
        return shown

    def _end(self, identifier: Any, ending: Ending) -> None:
        with self._changed:
            if call := self._open.pop(json.dumps(identifier), None):
                self._recorder.after(call.ticket, explained(call.tool, ending, self._log))
            self._changed.notify_all()

    @property
    def has_calls(self) -> bool:
        with self._changed:
            return any(self._open.values())

    def wait(self, seconds: float) -> bool:
        """Whether every request has been answered by then."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._open, seconds)

    def abandon(self, ending: Ending) -> None:
        with self._changed:
            for key in list(self._open):
                self._end(json.loads(key), ending)
