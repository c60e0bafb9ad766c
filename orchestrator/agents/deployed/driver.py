"""An agent that is already deployed: it is asked over HTTP, and its calls are the ones that it reports."""

import re
import time
from collections.abc import Sequence
from typing import Any

from orchestrator.agents.answers import Answer
from orchestrator.agents.driver import Driver
from orchestrator.agents.http_session import HttpSession, describe_response
from orchestrator.lease.lease import Lease
from orchestrator.lease.processes import MAX_OUTPUT, Failed, NotItsFault, OverLimit, TooMuchOutput
from orchestrator.net import errors
from orchestrator.net.client import Client
from orchestrator.net.messages import Request, Response
from orchestrator.records.data import Ending
from orchestrator.wording import show

from .answers import read_answer, reply_beside_events
from .deployment import Deployment
from .events import EventReader
from .reported_calls import ReportedCall

_PAGE = re.compile(r"(?i)\s*<(!doctype html|html)")
_ADVICE = {
    **dict.fromkeys((401, 403), "Check the token in the agent's `headers`."),
    429: "It limits how often it is asked. Lower --jobs.",
}


def _require_answer(deployment: Deployment, response: Response) -> None:
    """Only a 500 is the agent's own. Any other status may come from whatever stands in front of it."""
    status = response.status
    complaint = f"{deployment.origin} answered {describe_response(response)}"
    if status == 500:
        raise Failed(complaint)
    if status > 500:
        raise NotItsFault(f"{complaint}\nThe deployment is not available.")
    if status >= 400:
        advice = _ADVICE.get(status, "Check the agent's `http`, `url`, `message` and `args` in orch.yaml.")
        raise NotItsFault(f"{complaint}\n{advice}")
    if status >= 300:
        raise NotItsFault(f"{complaint}\nOnly a 307 or 308 within one host is followed. Give the agent's final URL.")
    if response.media_type == "text/html" and _PAGE.match(response.text):
        raise NotItsFault(f"{complaint}\nThat is a web page, perhaps for signing in. Check the URL and the token.")


class DeployedDriver(Driver):
    limit_phrase = "orch left the conversation"  # it cannot stop the agent

    def __init__(self, lease: Lease, name: str) -> None:
        self._deployment = Deployment.of(lease.contract, name)
        super().__init__(lease, self._deployment.agent)
        self._scope = lease.scope.plus(self._deployment.variables)
        self._client = Client(self._deployment.origin, keep_cookies=True)
        self._session = HttpSession(self.agent, self._deployment.route)
        self._reported_calls: list[ReportedCall] = []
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
        answer = read_answer(response)
        self._session.remember(answer)
        self._record_calls(answer, messages)
        reply = reply_beside_events(answer, self.agent.reply, has_calls=bool(self._reported_calls))
        if not isinstance(reply, str) and reply.get("error"):
            raise NotItsFault(f"the agent reports an error: {show(reply['error'], 300)}")
        return reply

    def _send(self, messages: Sequence[str], replies: Sequence[str]) -> Response:
        self._require_run_goes_on()
        began = time.monotonic()
        request = self._session.request(self._scope, messages, replies)
        if self._seconds_left <= 0:
            raise self._out_of_time()
        response = self._fetch(request)
        self._seconds_left -= time.monotonic() - began
        return response

    def _fetch(self, request: Request) -> Response:
        """Only time and size are the agent's fault. For any other failure, the network between may be to blame."""
        origin = self._deployment.origin
        try:
            return self._client.fetch(
                request,
                seconds=self._seconds_left,
                max_bytes=MAX_OUTPUT,
                follow=(307, 308),
                check=self._require_run_goes_on,
            )
        except errors.TimedOut:
            raise self._out_of_time() from None
        except errors.TooLarge as error:
            raise TooMuchOutput(str(error)) from None
        except errors.ConnectTimedOut:
            complaint = f"{origin} cannot be reached: no connection was made within limits.time"
        except errors.UntrustedCertificate as error:
            complaint = f"{origin} cannot be reached: {error}\nFor an authority of your own, set SSL_CERT_FILE."
        except errors.NotConnected as error:
            complaint = f"{origin} cannot be reached: {error}"
        except errors.BrokenOff:
            complaint = f"{origin} gave no whole answer"
        except errors.InvalidRequest:
            complaint = "no request can be made with the agent's `headers` and your proxy variables"
        raise NotItsFault(complaint)

    def _require_run_goes_on(self) -> None:
        if self.lease.stopping.is_set():
            raise NotItsFault("the run was stopped")

    def _out_of_time(self) -> OverLimit:
        return OverLimit(f"it ran for more than {self.lease.limits.time:g}s (limits.time)")

    def _record_calls(self, answer: Answer, messages: Sequence[str]) -> None:
        """Give the recorder the calls in an answer that are no echo of earlier turns."""
        setting = self.agent.tool_events
        if setting is False:
            return
        path = setting if isinstance(setting, str) else None
        reader = EventReader(messages)
        for part in answer.parts:
            reader.read(part.event, part.value, path)
        new_calls = reader.calls.new_calls(self._reported_calls)
        self._reported_calls += new_calls
        if new_calls or reader.has_call_list:
            self._shows_calls = True
        recorder = self.lease.recorder
        started = round(time.monotonic() - recorder.began, 4)
        for reported in new_calls:
            call = reported.as_call(len(messages), started, self.lease.contract.refusals, self.lease.limits.check_time)
            recorder.add(call)
