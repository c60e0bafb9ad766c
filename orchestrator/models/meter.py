"""Holds a trial's exchanges with models, and decides when a limit on them has been passed."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from orchestrator.contract.fields import Limits
from orchestrator.records.results import ModelCall, ModelTurn, Usage
from orchestrator.values import parsed

from .exchange import Ask, Reply, estimated_tokens
from .protocols import Answer

_LONGEST_GIVEN = 4000


class Meter:
    def __init__(self, limits: Limits, tell: Callable[[ModelTurn], None]) -> None:
        self.turns: list[ModelTurn] = []
        self.usage = Usage()
        """The agent's own."""
        self._limits, self._tell = limits, tell
        self._lock = threading.Lock()
        self._waited, self._waiting, self._since = 0.0, 0, 0.0

    @property
    def waited(self) -> float:
        """The seconds in which at least one answer was awaited."""
        with self._lock:
            return self._waited + (time.monotonic() - self._since if self._waiting else 0)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        with self._lock:
            self._since = self._since if self._waiting else time.monotonic()
            self._waiting += 1
        try:
            yield
        finally:
            with self._lock:
                self._waiting -= 1
                self._waited += 0 if self._waiting else time.monotonic() - self._since

    def admit(self) -> int:
        """Count one more request of the agent's, and give its number."""
        with self._lock:
            self.usage.calls += 1
            return self.usage.calls

    @property
    def over_calls(self) -> bool:
        return self.usage.calls > self._limits.model_calls

    def exceeded(self) -> str:
        limits, usage = self._limits, self.usage
        if self.over_calls:
            return f"it asked its model more than {limits.model_calls} times (limits.model_calls)"
        over = usage.input_tokens + usage.output_tokens > limits.tokens
        return f"it used more than {limits.tokens:,} tokens (limits.tokens)" if over else ""

    def note(self, ask: Ask, reply: Reply, turn: ModelTurn) -> None:
        """`turn` has who, when and how long."""
        answered = reply.status < 300 and ask.dialect and isinstance(reply.body, dict)
        answer = ask.dialect.answer(reply.body) if answered and ask.dialect else Answer()
        said = ask.prompt.said
        new = said[max((index + 1 for index, (role, _) in enumerate(said) if role == "assistant"), default=0) :]
        turn.given = [{"role": role, "text": text[:_LONGEST_GIVEN]} for role, text in new]
        turn.text, turn.error = answer.text, "" if reply.status < 300 else reply.complaint
        turn.calls = [ModelCall(tool=call.name, args=parsed(call.arguments or "{}")) for call in answer.calls]
        if answered:  # a stream has no counts unless they were asked for
            turn.input_tokens = answer.input_tokens or estimated_tokens(ask.body)
            turn.output_tokens = answer.output_tokens or estimated_tokens([answer.text, str(answer.calls)])
        with self._lock:
            self.turns.append(turn)
            if ask.by == "agent":
                self.usage.input_tokens += turn.input_tokens
                self.usage.output_tokens += turn.output_tokens
                self.usage.seconds = round(self.usage.seconds + turn.seconds, 4)
        self._tell(turn)
