"""An agent that is already deployed: it is asked over HTTP, and its calls are the ones that it reports."""

import re
import time
from collections.abc import Sequence
from typing import Any

from orchestrator.agents.driver import Driver
from orchestrator.agents.http_session import Dialogue, Response, text_of
from orchestrator.lease.lease import Lease
from orchestrator.lease.processes import Failed, NotItsFault
from orchestrator.records.data import Ending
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


class DeployedDriver(Driver):
    limit_phrase = "orch left the conversation"  # it cannot stop the agent

    def __init__(self, lease: Lease, name: str) -> None:
        self._deployment = Deployment.of(lease.contract, name)
        super().__init__(lease, self._deployment.agent)
        self._scope = lease.scope.plus(self._deployment.variables)
        self._dialogue = Dialogue(self.agent, self._deployment.route)
        self._entries: list[Entry] = []
        self._seconds_left = lease.limits.time
        self._shows_calls = self.agent.tool_events is True

    @property
    def shows_calls(self) -> bool:
        return self._shows_calls

    def start(self) -> None:
        """It is running already."""

    def stop(self, unfinished: Ending, spare_services: bool) -> str:
        """It goes on running, and its log is out of reach."""
        return ""

    def hide(self, complaint: str) -> str:
        return self._deployment.hide(complaint)

    def ask(self, messages: Sequence[str], replies: Sequence[str]) -> Any:
        response = self._send(messages, replies)
        _require_answer(self._deployment, response)
        answer = EventfulAnswer(response[1].get_content_type(), text_of(response))
        self._dialogue.remember(response, answer)
        self._record_calls(answer, messages)
        reply = answer.reply_beside_events(self.agent.reply, bool(self._entries))
        if not isinstance(reply, str) and reply.get("error"):
            raise NotItsFault(f"the agent reports an error: {show(reply['error'], 300)}")
        return reply

    def _send(self, messages: Sequence[str], replies: Sequence[str]) -> Response:
        if self.lease.stopping.is_set():
            raise NotItsFault("the run was stopped")
        began = time.monotonic()
        request = self._dialogue.request(self._scope, messages, replies)
        late = f"it ran for more than {self.lease.limits.time:g}s (limits.time)"
        response = exchange(self._deployment.origin, request, self._seconds_left, late, self.lease.stopping)
        self._seconds_left -= time.monotonic() - began
        return response

    def _record_calls(self, answer: EventfulAnswer, messages: Sequence[str]) -> None:
        """Give the recorder the calls in an answer that are no echo of earlier turns."""
        setting = self.agent.tool_events
        if setting is False:
            return
        path = setting if isinstance(setting, str) else None
        events = Events(messages)
        for event, part in answer.parts:
            events.read(event, part, path)
        entries = events.ledger.since(self._entries)
        self._entries += entries
        if entries or events.has_list:
            self._shows_calls = True
        recorder = self.lease.recorder
        started = round(time.monotonic() - recorder.began, 4)
        for entry in entries:
            recorder.add(entry.call(len(messages), started, self.lease.contract.refusals, self.lease.limits.check_time))
