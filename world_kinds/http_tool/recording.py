"""How an exchange ends as a call."""

from collections.abc import Callable
from dataclasses import replace

from orchestrator.plugin import Ending, show
from world_kinds.serving.messages import Response
from world_kinds.serving.relay import Watch

from .bodies import MOST_BYTES, content


def ending_of(response: Response) -> Ending:
    result = content(response)
    if response.status < 400:
        return Ending("ok", result)
    detail = f"HTTP {response.status} {response.reason if result is None else show(result, 300)}"
    return Ending("refused" if response.status < 500 else "crashed", result, detail)


class Recording(Watch):
    def __init__(self, report: Callable[[Ending], None], dropped: Callable[[str], Ending]) -> None:
        self._report, self._dropped = report, dropped
        self._response, self._body = Response(0), bytearray()

    def head(self, response: Response) -> None:
        self._response = response

    def chunk(self, data: bytes) -> None:
        self._body += data[: MOST_BYTES - len(self._body)]

    def end(self) -> None:
        self._report(ending_of(replace(self._response, body=bytes(self._body))))

    def broken(self, why: str) -> None:
        self._report(self._dropped(why))
