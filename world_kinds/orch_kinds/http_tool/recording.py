"""How an exchange ends as a call."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from orch_kinds.serving.messages import Response
from orch_kinds.serving.relay import Watch
from orchestrator.plugin import Ending, Recorder, Ticket, show

from .bodies import MOST_BYTES, content
from .envelopes import Asked, opened


def ending_of(response: Response) -> Ending:
    result = content(response)
    if response.status < 400:
        return Ending("ok", result)
    detail = f"HTTP {response.status} {response.reason if result is None else show(result, 300)}"
    return Ending("refused" if response.status < 500 else "crashed", result, detail)


class Recording(Watch):
    def __init__(
        self, recorder: Recorder, calls: Sequence[tuple[Asked, Ticket]], dropped: Callable[[str], Ending]
    ) -> None:
        self._recorder, self._calls, self._dropped = recorder, calls, dropped
        self._unheard = False
        self._response, self._body = Response(0), bytearray()

    def left(self) -> None:
        self._unheard = True

    def head(self, response: Response) -> None:
        self._response = response

    def chunk(self, data: bytes) -> None:
        self._body += data[: MOST_BYTES - len(self._body)]

    def end(self) -> None:
        self._report(ending_of(replace(self._response, body=bytes(self._body))))

    def broken(self, why: str) -> None:
        self._report(self._dropped(why))

    def _report(self, whole: Ending) -> None:
        for call, ticket in self._calls:
            ending = opened(call.envelope, call.id, whole)
            if self._unheard:
                ran = f"The tool itself ran: {ending.status}, {ending.detail or show(ending.result)}"
                ending = Ending("timeout", detail=f"the agent gave up waiting for this call\n{ran}")
            self._recorder.after(ticket, ending)
