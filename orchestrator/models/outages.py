"""Which of a provider's failures the agent was left with. One that a retry or a fallback made good does not count."""

import threading
import time
from dataclasses import dataclass, field

from .exchange import Ask, Reply

_STALLED = 0.5  # seconds. An agent that leaves a stream which still flows has chosen to


@dataclass(eq=False)
class Attempt:
    question: object
    """What a retry has in common with it, even one to another model."""
    turn: int
    is_extra: bool
    """Embeddings, a count of tokens or the list of models."""
    began: float = field(default_factory=time.monotonic)
    heard: float = 0.0
    """When the last piece of its stream came."""
    ended: float = 0.0
    failure: str = ""
    over: threading.Event = field(default_factory=threading.Event)
    _pauses: tuple[float, ...] = ()

    def hear(self) -> None:
        now = time.monotonic()
        self._pauses, self.heard = (*self._pauses[-2:], now - (self.heard or now)), now

    @property
    def is_flowing(self) -> bool:
        """It takes a few more pieces to find that the agent has left, so the pauses before those count too."""
        return max((*self._pauses, time.monotonic() - self.heard)) < _STALLED

    def end(self, reply: Reply) -> None:
        lacks = self.is_extra and reply.status in (404, 501)  # clients try what a server may not have
        self.failure = reply.complaint if reply.is_providers_failure else ""
        self.question = None if lacks else self.question
        self.ended = time.monotonic()
        self.over.set()


class Outages:
    def __init__(self) -> None:
        self._attempts: list[Attempt] = []

    def begin(self, ask: Ask, turn: int) -> Attempt:
        attempt = Attempt(ask.prompt.said if ask.dialect else ask.body, turn, not ask.dialect)
        self._attempts.append(attempt)
        return attempt

    def _answered(self, turn: int) -> list[Attempt]:
        return [one for one in self._attempts if one.turn == turn and one.ended and not one.failure]

    def final(self) -> str:
        """A failure after which a turn got no other answer. To be asked once the agent has ended.

        A stream that still flows is about to find that the agent has left. It is waited for, so that it is noted.
        """
        flowing = [one for one in self._attempts if not one.ended and one.is_flowing]
        for one in flowing:
            one.over.wait(4 * _STALLED)
        for one in reversed(self._attempts):
            # A late answer to an earlier try is one that nobody waited for.
            if any(
                other.began > one.began or (other.question != one.question and other.ended > (one.ended or one.began))
                for other in self._answered(one.turn)
            ):
                continue
            if one.failure:
                return one.failure
            if not (one.ended or one in flowing):
                return "the agent gave up waiting for its answer"
        return ""

    def lasting(self) -> str:
        """A failure that the agent went on from, without ever getting that answer."""
        for one in self._attempts:
            retried = (other.began > one.began and other.question == one.question for other in self._answered(one.turn))
            if one.failure and one.question and not any(retried):
                return one.failure
        return ""
