"""Counts a trial's exchanges with models, and decides when a limit on them has been passed."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from orchestrator.contract.fields import Limits
from orchestrator.formats.shortening import start_of
from orchestrator.plugin.models import ModelMessage
from orchestrator.records.results import ModelCall, ModelTurn, Usage
from orchestrator.values import parsed

from .exchange import Reply, RoutedRequest, estimate_answer_tokens, estimate_tokens

_LONGEST_MESSAGE = 4000


class Meter:
    def __init__(self, limits: Limits, tell: Callable[[ModelTurn], None]) -> None:
        """`tell` is called with each turn once it is complete."""
        self.turns: list[ModelTurn] = []
        self.usage = Usage()
        """What the agent has used. The simulated user and the judge do not count."""
        self._limits = limits
        self._tell = tell
        self._lock = threading.Lock()
        self._waited = 0.0
        self._waiters = 0
        self._waiting_since = 0.0

    @property
    def waited(self) -> float:
        """The seconds during which at least one answer was awaited."""
        with self._lock:
            if self._waiters:
                return self._waited + time.monotonic() - self._waiting_since
            return self._waited

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Count the time within this block as waiting for a model, and so not as the agent's own."""
        with self._lock:
            if not self._waiters:
                self._waiting_since = time.monotonic()
            self._waiters += 1
        try:
            yield
        finally:
            with self._lock:
                self._waiters -= 1
                if not self._waiters:
                    self._waited += time.monotonic() - self._waiting_since

    def admit(self) -> int:
        """Count one more request of the agent's, and return its number."""
        with self._lock:
            self.usage.calls += 1
            return self.usage.calls

    @property
    def over_calls(self) -> bool:
        return self.usage.calls > self._limits.model_calls

    def exceeded(self) -> str:
        """Describe the limit that the agent has passed, or return an empty string."""
        if self.over_calls:
            return f"it asked its model more than {self._limits.model_calls} times (limits.model_calls)"
        if self.usage.input_tokens + self.usage.output_tokens > self._limits.tokens:
            return f"it used more than {self._limits.tokens:,} tokens (limits.tokens)"
        return ""

    def note(self, request: RoutedRequest, reply: Reply, turn: ModelTurn) -> None:
        """Complete a turn, which so far says only who asked, when and for how long, and count it."""
        new_messages = _since_last_answer(request.prompt.messages)
        turn.given = [
            {"role": message.role, "text": start_of(message.text, _LONGEST_MESSAGE)} for message in new_messages
        ]
        if reply.status >= 300:
            turn.error = request.describe_error(reply)
        elif request.is_completion:
            answer = request.protocol.read_answer(reply.body)
            turn.text = answer.text
            turn.calls = [ModelCall(tool=call.name, args=parsed(call.arguments or "{}")) for call in answer.calls]
            # A stream has no counts unless the request asked for them.
            turn.input_tokens = answer.input_tokens or estimate_tokens(request.body)
            turn.output_tokens = answer.output_tokens or estimate_answer_tokens(answer.text, answer.calls)
        with self._lock:
            self.turns.append(turn)
            if request.by == "agent":
                self.usage.input_tokens += turn.input_tokens
                self.usage.output_tokens += turn.output_tokens
                self.usage.seconds = round(self.usage.seconds + turn.seconds, 4)
        self._tell(turn)


def _since_last_answer(messages: Sequence[ModelMessage]) -> Sequence[ModelMessage]:
    for index in reversed(range(len(messages))):
        if messages[index].role == "assistant":
            return messages[index + 1 :]
    return messages
