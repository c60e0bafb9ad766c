"""The records that the set-up and collect phases return. Neither refers to its lease, so both outlive it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from orchestrator.contract.steps import Step
from orchestrator.lease.background import Unfinished
from orchestrator.lease.lease import Shape
from orchestrator.records.data import Call, Change
from orchestrator.records.results import CheckResult, Trial


@dataclass(frozen=True)
class SetUp:
    """The worlds as the agent finds them."""

    started: datetime
    unready: Sequence[CheckResult]
    """The set-up step or the `ready` checks that did not pass."""
    made: Sequence[Change]
    """The rows that the set-up inserted."""
    shape: Shape


@dataclass(frozen=True)
class Watched:
    """How a check's `watch` ended."""

    value: Any = None
    error: Exception | None = None


@dataclass(frozen=True)
class Run:
    """What was done on a lease since its set-up: by an agent, a solution, a mutant of one, or nobody."""

    trial: Trial
    """What was said, called and changed. It has no checks and no verdict."""
    is_trial: bool
    """Whether an agent did it."""
    set_up: SetUp
    started: datetime
    ended: datetime
    now: datetime
    """The instant of `${now}`."""
    ignore: Mapping[str, Sequence[str]]
    """Each world's `ignore`."""
    shape: Shape
    """The tables as they ended."""
    watched: Mapping[int, Watched]
    """For each check that waits, by its index in the scenario."""
    shows_calls: bool = True
    """False if the agent may have made calls that orch could not see."""
    unfinished: Sequence[Unfinished] = ()
    """The background work that outlasted the wait for it."""
    clock_can_move: bool = False
    """Whether its lease could be set to any instant."""
    changes_by_turn: Mapping[int, Sequence[Change]] = field(default_factory=dict)
    """The changes since the set-up as each turn ended, if another followed it."""

    # The rest is known only of a solution or a mutant.
    problem: str = ""
    """The step that went wrong."""
    saved: Mapping[str, Any] = field(default_factory=dict)
    steps: Mapping[int, Step] = field(default_factory=dict)
    """Those that were taken, by their index, with each `${…}` filled in."""
    calls_by_step: Mapping[int, Call] = field(default_factory=dict)
    from_now: Collection[float] = ()
    """The times that the steps spell with `${now}`, in Unix time."""
    addresses: Mapping[str, str] = field(default_factory=dict)
    """A name for each path and URL that is its lease's own."""
    argument_sources: Mapping[tuple[int, str], int] = field(default_factory=dict)
    """For a step and an argument that it takes from a saved result: the step that saved it."""

    @property
    def made(self) -> Sequence[Change]:
        return self.set_up.made
