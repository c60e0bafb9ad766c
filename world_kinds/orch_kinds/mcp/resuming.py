"""The calls whose stream a client can take up again.

A server that gives its events ids may close a call's stream before the result, so as not to hold a connection during
long work. The client then sends a GET with `Last-Event-ID`, and the result comes in the answer to that.
"""

import threading

from orchestrator.net.messages import Request

from .messages import decode
from .tracker import RequestTracker

_SESSION = "mcp-session-id"


class ResumableCalls:
    def __init__(self) -> None:
        self._trackers: dict[tuple[str, str], RequestTracker] = {}
        """By the session and the id of an event."""
        self._lock = threading.Lock()

    def note(self, request: Request, event_id: str, tracker: RequestTracker) -> None:
        """Note that the answer to a request had this event."""
        with self._lock:
            self._trackers[request.header(_SESSION), event_id] = tracker

    def resumed_by(self, request: Request) -> RequestTracker | None:
        if request.method != "GET":
            return None
        with self._lock:
            return self._trackers.get((request.header(_SESSION), request.header("last-event-id")))

    def pass_on_cancellations(self, request: Request) -> None:
        """A client that gives up on a call says so in a request of its own."""
        with self._lock:
            trackers = {own for (session, _), own in self._trackers.items() if session == request.header(_SESSION)}
        if not trackers:
            return
        for message in decode(request.body):
            if message.get("method") == "notifications/cancelled":
                for tracker in trackers:
                    tracker.sent(message)

    def forget(self) -> bool:
        """Forget every call, and return whether any of them was still without its result."""
        with self._lock:
            trackers, self._trackers = self._trackers, {}
        return any(tracker.has_calls for tracker in trackers.values())
