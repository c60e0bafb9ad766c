"""Records an exchange as the end of a tool call."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from orch_kinds.serving.watch import Watch
from orchestrator.net.messages import Response
from orchestrator.plugin import Ending, Recorder, Ticket, show

from .bodies import MOST_BYTES, content
from .envelopes import ToolCall, unwrap_ending


def ending_of(response: Response) -> Ending:
    """Return how a call ended: a status from 400 is a refusal, and one from 500 is a crash."""
    result = content(response)
    if response.status < 400:
        return Ending("ok", result, upgraded=response.status == 101)
    explanation = response.reason if result is None else show(result, 300)
    detail = f"HTTP {response.status} {explanation}"
    if response.status < 500:
        return Ending("refused", result, detail)
    return Ending("crashed", result, detail)


class Recording(Watch):
    """Collects a response, and then tells the recorder how each call in the request ended."""

    def __init__(
        self, recorder: Recorder, calls: Sequence[tuple[ToolCall, Ticket]], dropped: Callable[[str], Ending]
    ) -> None:
        """`dropped` turns the reason for which there is no response into an ending."""
        self._recorder = recorder
        self._calls = calls
        self._dropped = dropped
        self._client_gave_up = False
        self._head = Response(0)
        self._body = bytearray()

    def left(self) -> None:
        self._client_gave_up = True

    def head(self, response: Response) -> None:
        self._head = response

    def chunk(self, data: bytes) -> None:
        self._body += data[: MOST_BYTES - len(self._body)]

    def end(self) -> None:
        self._report(ending_of(replace(self._head, body=bytes(self._body))))

    def broken(self, why: str) -> None:
        self._report(self._dropped(why))

    def _report(self, request_ending: Ending) -> None:
        for call, ticket in self._calls:
            ending = unwrap_ending(call.envelope, call.id, request_ending)
            if self._client_gave_up:
                ran = f"The tool itself ran: {ending.status}, {ending.detail or show(ending.result)}"
                ending = Ending("timeout", detail=f"the agent gave up waiting for this call\n{ran}")
            self._recorder.after(ticket, ending)
