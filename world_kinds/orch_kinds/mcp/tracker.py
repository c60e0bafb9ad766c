"""Follows a client's requests until each is answered, and records those that call a tool."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from orchestrator.plugin import Effect, Ending, Recorder, Ticket

from .messages import INTERNAL_ERROR, Message, as_mapping, ending_of, error_for, false_answer, is_request
from .tracebacks import explain_from_log


@dataclass(frozen=True)
class _Call:
    tool: str
    ticket: Ticket


class RequestTracker:
    """The open requests of one client."""

    def __init__(self, recorder: Recorder, tools: Mapping[str, Any], log: Callable[[], str]) -> None:
        self._recorder = recorder
        self._tools = tools
        self._log = log
        self._open: dict[str, _Call | None] = {}
        """By the request's id as JSON, which tells 1 from "1". A request that calls no tool has None."""
        self._changed = threading.Condition()

    def sent(self, message: Message) -> Message | None:
        """Take note of a client's message. If an answer is returned, the client gets it and the server gets nothing."""
        method = message.get("method")
        params = as_mapping(message.get("params"))
        if method == "notifications/cancelled":
            self._end(params.get("requestId"), Ending("timeout", detail="the agent cancelled this call"))
        if not is_request(message) or method == "subscriptions/listen":  # that request is never answered
            return None
        if method != "tools/call":
            self._begin(message["id"], None)
            return None

        tool = str(params.get("name"))
        ticket = self._recorder.before(tool, as_mapping(params.get("arguments")))
        if ticket is None:
            return error_for(message, INTERNAL_ERROR, "orch: the agent is over its limit of tool calls")
        self._begin(message["id"], _Call(tool, ticket))
        if ticket.effect and not ticket.effect.runs:
            output_schema = self._tools.get(tool, {}).get("output")
            return false_answer(message["id"], ticket.effect, output_schema)
        return None

    def delay(self, request: Message) -> float:
        """Return the seconds that a fault holds up a request that has been `sent`."""
        effect = self._effect(request)
        if effect and is_request(request):
            return effect.delay
        return 0.0

    def instead(self, message: Message) -> Message | None:
        """Return what the client gets in place of the server's answer to this call, if a fault hides that."""
        effect = self._effect(message)
        if effect and effect.runs and effect.error:
            return false_answer(message["id"], effect)
        return None

    def received(self, message: Message) -> Message:
        """Take note of a server's message, and return what the client gets."""
        if "method" in message:
            return message
        shown = self.instead(message) or message
        self._end(message.get("id"), ending_of(message))
        return shown

    @property
    def has_calls(self) -> bool:
        with self._changed:
            return any(self._open.values())

    def wait(self, seconds: float) -> bool:
        """Wait until every request has been answered, and return whether that happened in time."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._open, seconds)

    def abandon(self, ending: Ending) -> None:
        """Give every open call this ending."""
        with self._changed:
            for key in list(self._open):
                self._end(json.loads(key), ending)

    def _effect(self, message: Message) -> Effect | None:
        call = self._open.get(json.dumps(message.get("id")))
        return call.ticket.effect if call else None

    def _begin(self, identifier: Any, call: _Call | None) -> None:
        with self._changed:
            self._open[json.dumps(identifier)] = call

    def _end(self, identifier: Any, ending: Ending) -> None:
        with self._changed:
            call = self._open.pop(json.dumps(identifier), None)
            if call:
                self._recorder.after(call.ticket, explain_from_log(call.tool, ending, self._log))
            self._changed.notify_all()
