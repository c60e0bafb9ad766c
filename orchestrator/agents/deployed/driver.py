"""One conversation with a deployed agent, and whose fault it is if that breaks off."""

import json
import re
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from orchestrator.agents.conversation import Conversation, Speak
from orchestrator.agents.http_session import Dialogue, Response, text_of
from orchestrator.contract.scope import Scope
from orchestrator.external.visit import Visit
from orchestrator.lease.processes import Failed, NotItsFault, OverLimit, TooMuchOutput
from orchestrator.records.data import Call
from orchestrator.records.results import Stop
from orchestrator.wording import show

from .answers import EventfulAnswer
from .deployment import Deployment
from .events import Events
from .reported_calls import Entry
from .transport import exchange

_PAGE = re.compile(r"(?i)\s*<(!doctype html|html)")
_ADVICE = {
    **dict.fromkeys((401, 403), "Check the token in the agent's `headers`."),
    429: "It limits how often it is asked. Lower --jobs.",
}


def _require_answer(deployment: Deployment, response: Response) -> None:
    """Only a 500 is the agent's own. Any other status may come from whatever stands in front of it."""
    (status, headers, _), text = response, text_of(response)
    complaint = f"{deployment.origin} answered {status} {show(headers.get('Location') or text, 300)}"
    if status == 500:
        raise Failed(complaint)
    if status > 500:
        raise NotItsFault(f"{complaint}\nThe deployment is not available.")
    if status >= 400:
        advice = _ADVICE.get(status, "Check the agent's `http`, `url`, `message` and `args` in orch.yaml.")
        raise NotItsFault(f"{complaint}\n{advice}")
    if status >= 300:
        raise NotItsFault(f"{complaint}\nOnly a 307 or 308 within one host is followed. Give the agent's final URL.")
    if headers.get_content_type() == "text/html" and _PAGE.match(text):
        raise NotItsFault(f"{complaint}\nThat is a web page, perhaps for signing in. Check the URL and the token.")


def _take(answer: Any, conversation: Conversation) -> None:
    """A stream gives text, and any other answer a mapping."""
    if not isinstance(answer, str):
        if answer.get("error"):
            raise NotItsFault(f"the agent reports an error: {show(answer['error'], 300)}")
        conversation.claim = answer["claim"] if answer.get("claim") in ("success", "failure") else None
        answer = answer["reply"] if answer["reply"] is not None else ""
    conversation.replies.append(answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False))


class Talk:
    def __init__(self, deployment: Deployment, visit: Visit, scope: Scope, stopping: threading.Event) -> None:
        self.calls: list[Call] = []
        self.reports_calls = deployment.agent.tool_events is True
        """Whether anything shows that a call, had there been one, would have been reported."""
        self._deployment, self._visit, self._stopping = deployment, visit, stopping
        self._scope = scope.plus(deployment.variables)
        self._dialogue = Dialogue(deployment.agent, deployment.route)
        self._entries: list[Entry] = []
        self._left = visit.limits.time

    def hold(self, user: Speak, tell: Callable[..., None]) -> Conversation:
        conversation, most = Conversation(), self._visit.limits.tool_calls
        try:
            while (message := user(conversation.messages, conversation.replies)) is not None:
                conversation.messages.append(message)
                turn = self._visit.recorder.turn = len(conversation.messages)
                tell("user", turn=turn, text=message)
                _take(self._ask(conversation, tell), conversation)
                tell("reply", turn=turn, text=conversation.replies[-1])
                if len(self.calls) > most:
                    raise OverLimit(f"it made more than {most} calls (limits.tool_calls)")
            conversation.stopped = "answered" if conversation.replies[-1].strip() else "no_answer"
        except OverLimit as stop:
            passed: Stop = "no_answer" if isinstance(stop, TooMuchOutput) else "time_limit"
            conversation.stopped = "call_limit" if len(self.calls) > most else passed
            conversation.failure = f"orch left the conversation: {stop}"
        except Failed as stop:
            conversation.failure, conversation.stopped = self._deployment.hide(f"the agent crashed: {stop}"), "crash"
        except NotItsFault as stop:
            conversation.error = self._deployment.hide(str(stop))
        return conversation

    def _ask(self, conversation: Conversation, tell: Callable[..., None]) -> Any:
        if self._stopping.is_set():
            raise NotItsFault("the run was stopped")
        deployment, began = self._deployment, time.monotonic()
        asked = self._dialogue.request(self._scope, conversation.messages, conversation.replies)
        late = f"it ran for more than {self._visit.limits.time:g}s (limits.time)"
        response = exchange(deployment.origin, asked, self._left, late, self._stopping)
        self._left -= time.monotonic() - began
        _require_answer(deployment, response)
        answer = EventfulAnswer(response[1].get_content_type(), text_of(response))
        self._dialogue.remember(response, answer)
        for call in self._new_calls(answer, conversation.messages):
            tell("call", turn=call.turn, tool=call.tool, args=call.args)
            tell("result", **{key: value for key, value in asdict(call).items() if key not in ("args", "started")})
            self.calls.append(call)
        return answer.reply_beside_events(deployment.agent.reply, bool(self._entries))

    def _new_calls(self, answer: EventfulAnswer, said: list[str]) -> list[Call]:
        where, events = self._deployment.agent.tool_events, Events(said)
        for event, part in answer.parts if where is not False else ():
            events.read(event, part, where if isinstance(where, str) else None)
        entries = events.ledger.since(self._entries)
        self._entries += entries
        self.reports_calls |= events.has_list or bool(entries)
        at = round(time.monotonic() - self._visit.recorder.began, 4)
        refusals, seconds = self._visit.contract.refusals, self._visit.limits.check_time
        return [entry.call(len(said), at, refusals, seconds) for entry in entries]
