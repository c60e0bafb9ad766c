"""Finds what the repo's code writes as it starts, by reading the worlds before and after."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from orchestrator.records.data import Change
from orchestrator.records.diff import between

from .excuses import Excuses
from .recorder import Recorder


@dataclass(frozen=True)
class Beginning:
    changes: list[Change]
    calls_begun: int


class StartUps:
    def __init__(self, recorder: Recorder, excuses: Excuses) -> None:
        self.repair: Callable[[Sequence[Change]], None] | None = None
        """Is given what a start-up wrote, and may write again what that has wiped."""
        self._recorder = recorder
        self._excuses = excuses

    def begin(self, in_call: bool = False) -> Beginning | None:
        """Return None if its writes could not be told from a call's. `in_call` says that a tool starts it."""
        calls_begun = self._recorder.calls_begun
        if self._recorder.calls_running > int(in_call):
            return None
        changes = self._recorder.peek()
        return None if changes is None else Beginning(changes, calls_begun)

    def end(self, beginning: Beginning | None) -> None:
        changes = self._recorder.peek() if beginning else None
        if beginning and changes is not None and self._recorder.calls_begun == beginning.calls_begun:
            self.count_as_set_up(beginning.changes, changes)

    def count_as_set_up(self, before: list[Change], after: list[Change]) -> None:
        """The two are the net changes around a start-up."""
        written = list(between(before, after))
        if written and self.repair:
            self.repair(written)
            repaired = self._recorder.peek()
            if repaired is not None:
                written = list(between(before, repaired))
        self._excuses.count_as_set_up(written)

    @contextmanager
    def during(self) -> Iterator[None]:
        beginning = self.begin()
        yield
        self.end(beginning)
