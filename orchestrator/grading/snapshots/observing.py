"""What a scenario's solutions do on one testbed, seen as a snapshot has it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from orchestrator.contract.scenario import Scenario
from orchestrator.contract.secrets import secrets_of
from orchestrator.grading.comparison.replays import Replays
from orchestrator.grading.comparison.sides import Window
from orchestrator.grading.play import play
from orchestrator.grading.reference import Reference
from orchestrator.grading.run import Run
from orchestrator.lease.testbed import Testbed

from .aligning import align
from .naming import VARIES, Namer
from .random_keys import rows_by_key
from .shortening import shortened
from .steps import Step, steps_of


@dataclass(frozen=True)
class Observation:
    solutions: Sequence[Sequence[Step]]
    """The steps of the solution, and then those of each alternative."""
    now: datetime
    """What `${now}` stood for."""
    seconds: float = 0.0
    """How long after that the longest solution had ended."""
    baseline_age: float = 0.0
    """How many seconds before that the baseline was built."""
    has_stopped_short: bool = False
    """Whether a solution ended at a step that went wrong."""


class Observer:
    def __init__(self, testbed: Testbed, scenario: Scenario, references: Sequence[Reference] = ()) -> None:
        """`references` are plays that the proof has made already."""
        self._testbed = testbed
        if scenario.passed_variables:  # a snapshot is the same with and without the user's keys
            scenario, references = replace(scenario, passed_variables={}), ()
        self._replays = [reference.replays for reference in references]
        for steps in scenario.solutions[len(references) :]:
            with play(testbed, scenario, steps) as (_, run):
                pass
            self._replays.append(Replays(testbed, scenario, steps, run))
        self._rows_by_key = rows_by_key(testbed, self.first_plays)

    @property
    def first_plays(self) -> list[Run]:
        return [replays.run for replays in self._replays]

    def observation(self, plays: int, rebuilt: "Observer | None" = None, by_call: bool = True) -> Observation:
        """Name what differs in so many plays, and in the first of an observer on another build."""
        solutions = []
        for index, replays in enumerate(self._replays):
            solutions.append(self._named(index, replays.played_again(plays - 1), rebuilt, by_call))
        runs = self.first_plays
        now = runs[0].now
        return Observation(
            solutions,
            now,
            seconds=max((run.ended - now).total_seconds() for run in runs),
            # One play cannot tell a stamp of the baseline's from one that a tool has made too early.
            baseline_age=self._baseline_age() if plays > 1 else 0.0,
            has_stopped_short=any(run.problem or run.set_up.unready for run in runs),
        )

    def _baseline_age(self) -> float:
        instant = self._testbed.instant
        return (instant.now - (instant.built or instant.now.replace(hour=0, minute=0))).total_seconds()

    def _named(self, solution: int, again: Sequence[Run], rebuilt: "Observer | None", by_call: bool) -> list[Step]:
        run = self.first_plays[solution]
        own = self._steps(run, by_call)
        others = [[self._steps(other, by_call) for other in again if not other.problem], []]
        if rebuilt and not rebuilt.first_plays[solution].problem:
            others[1].append(rebuilt._steps(rebuilt.first_plays[solution], by_call))
        align([own, *others[0], *others[1]])
        namer = Namer((run.now.timestamp(), run.ended.timestamp()))
        named = []
        for index, step in enumerate(own):
            same_baseline, other_baseline = ([_at(steps, index) for steps in some] for some in others)
            named.append(namer.named_step(step, same_baseline, other_baseline, _window_of_call(run, index)))
        # A service that writes after it has answered may be credited to another call each time.
        is_unsteady = any(step.get("changes") == VARIES or _has_a_table_that_varies(step) for step in named)
        if by_call and is_unsteady:
            return self._named(solution, again, rebuilt, by_call=False)
        return [shortened(step) for step in named]

    def _steps(self, run: Run, by_call: bool) -> list[Step]:
        return steps_of(run, secrets_of(self._testbed.contract), self._rows_by_key, by_call)


def _at(steps: Sequence[Step], index: int) -> Step:
    return steps[index] if index < len(steps) else {}


def _has_a_table_that_varies(step: Step) -> bool:
    return VARIES in step.get("changes", {}).values()


def _window_of_call(run: Run, index: int) -> Window | None:
    calls = run.trial.calls
    began = calls[index].at if index < len(calls) else None
    if began is None:
        return None
    return began.timestamp(), began.timestamp() + calls[index].seconds
