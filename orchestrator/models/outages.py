"""Works out which of a provider's failures the agent was left with.

An agent may cover an outage with an apology, which must neither fail it nor pass for a refusal. So the gateway keeps
each of the agent's attempts to get an answer. A failure that a retry or a fallback made good does not count.
"""

import threading
import time

from .exchange import Reply, RoutedRequest

_STALL_SECONDS = 0.5  # an agent that leaves a stream with shorter pauses than this has chosen to leave it
_NOT_OFFERED_STATUSES = (404, 501)


class Attempt:
    """One request, from when it is sent until its reply is whole. Its times are those of `time.monotonic`."""

    def __init__(self, request: RoutedRequest, turn: int) -> None:
        self.turn = turn
        self.question: object = request.body
        """What a retry has in common with this attempt, even a retry with another model."""
        if request.is_completion:
            self.question = [(message.role, message.text) for message in request.prompt.messages]
        self.began = time.monotonic()
        self.ended: float | None = None
        self.failure = ""
        self.finished = threading.Event()
        self._request = request
        self._last_activity: float | None = None
        self._recent_pauses: list[float] = []

    def note_activity(self) -> None:
        """Note that a piece of the stream has come."""
        now = time.monotonic()
        if self._last_activity is not None:
            self._recent_pauses = [*self._recent_pauses[-2:], now - self._last_activity]
        self._last_activity = now

    @property
    def is_flowing(self) -> bool:
        """True for a stream whose pieces still come quickly.

        It takes a few more pieces to find that the agent has left, so the pauses before those count too.
        """
        if self._last_activity is None:
            return False
        pauses = [*self._recent_pauses, time.monotonic() - self._last_activity]
        return max(pauses) < _STALL_SECONDS

    @property
    def was_answered(self) -> bool:
        return self.ended is not None and not self.failure

    def end(self, reply: Reply) -> None:
        if self._request.is_provider_failure(reply):
            self.failure = self._request.describe_error(reply)
        # Clients try auxiliary endpoints that a server may not have, and do without them.
        if not self._request.is_completion and reply.status in _NOT_OFFERED_STATUSES:
            self.question = None
        self.ended = time.monotonic()
        self.finished.set()


class Outages:
    def __init__(self) -> None:
        self._attempts: list[Attempt] = []

    def begin(self, request: RoutedRequest, turn: int) -> Attempt:
        """Return the attempt for a request. Only the agent's are kept, as the user and the judge report their own."""
        attempt = Attempt(request, turn)
        if request.by == "agent":
            self._attempts.append(attempt)
        return attempt

    def final(self) -> str:
        """Return a failure after which its turn got no other answer. Call this once the agent has ended."""
        # A stream that still flows is about to find that the agent has left. Wait for that, so that it is noted.
        flowing = [attempt for attempt in self._attempts if attempt.ended is None and attempt.is_flowing]
        for attempt in flowing:
            attempt.finished.wait(4 * _STALL_SECONDS)

        for attempt in reversed(self._attempts):
            if self._got_later_answer(attempt):
                continue
            if attempt.failure:
                return attempt.failure
            if attempt.ended is None and attempt not in flowing:
                return "the agent gave up waiting for its answer"
        return ""

    def lasting(self) -> str:
        """Return a failure that the agent went on from without ever getting that answer."""
        for attempt in self._attempts:
            if attempt.failure and attempt.question and not self._was_retried(attempt):
                return attempt.failure
        return ""

    def _answered_in(self, turn: int) -> list[Attempt]:
        return [attempt for attempt in self._attempts if attempt.turn == turn and attempt.was_answered]

    def _got_later_answer(self, attempt: Attempt) -> bool:
        for other in self._answered_in(attempt.turn):
            if other.began > attempt.began:
                return True
            # A late answer to an earlier try of the same question does not count, as nobody was waiting for it.
            ended_later = other.ended is not None and other.ended > (attempt.ended or attempt.began)
            if ended_later and other.question != attempt.question:
                return True
        return False

    def _was_retried(self, attempt: Attempt) -> bool:
        answered = self._answered_in(attempt.turn)
        return any(other.began > attempt.began and other.question == attempt.question for other in answered)
