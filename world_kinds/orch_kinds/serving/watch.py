"""What a kind gives the relay, to follow each exchange and to step into it."""

from collections.abc import Callable

from orchestrator.net.messages import Request, Response


class Watch:
    """One exchange, as its observer follows it. Each method is called before the client gets what it is shown."""

    answer: Response | None = None
    """If set, the service is not asked. This is sent in its place, and passes the methods below like any other."""

    instead: Response | None = None
    """If set, the service is asked and its response passes the methods below, but the client gets this."""

    delay: float = 0.0
    """Seconds to wait first."""

    def left(self) -> None:
        """The client gave up during the `delay`. The request goes on all the same, as it would to a slow service."""

    def head(self, response: Response) -> None:
        """The status and the headers have come."""

    def chunk(self, data: bytes) -> None:
        """The next part of the body has come."""

    def end(self) -> None:
        """The response is whole, or the protocol has been switched, or the client has left a stream."""

    def broken(self, why: str) -> None:
        """The service gave no whole response, so `end` is not called. The client's connection is dropped too."""


Observer = Callable[[Request], Watch | None]
"""Called on the connection's thread. If it returns None, the connection is dropped and the service is not asked."""
