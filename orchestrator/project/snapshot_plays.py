"""Plays solutions where their snapshots need them: at one instant, and on two builds of the baseline.

A snapshot holds real dates, so it is exact only at its own instant. That is the contract's `clock` or, with none, a
fixed day, so that the file does not depend on the day on which it was written. A value that the build draws, such as a
random key or `DEFAULT now()`, is the same in every play on one baseline. Only a second build shows that it is chance.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar

from orchestrator.contract.clock import RunClock, run_clock
from orchestrator.contract.scenario import Scenario
from orchestrator.errors import BuildError
from orchestrator.grading.comparison.atoms import atoms, instant, looks_like_an_id
from orchestrator.grading.proof import Proved, proof_inputs
from orchestrator.grading.snapshots.files import Snapshot, played_fingerprint
from orchestrator.grading.snapshots.matching import Departure, departures
from orchestrator.grading.snapshots.observing import Observation, Observer
from orchestrator.grading.snapshots.shortening import DIGEST
from orchestrator.lease.testbed import Testbed
from orchestrator.records.instant import Instant
from orchestrator.sandbox.disk import fingerprint

from .workspace import Workspace

T = TypeVar("T")
_FIXED_DAY = datetime(2030, 1, 15, 12, tzinfo=UTC)
_SECOND_BUILD_LATER = timedelta(seconds=7)
_PLAYS_TO_WRITE = 4
# With these, a coin that orch cannot seed is taken for a change in a tool less than once in 10,000 runs.
_PLAYS_TO_FIND_A_CHANGE = 11
_ACTIVITY = "checking snapshots"


class SnapshotPlays:
    def __init__(self, workspace: Workspace, testbed: Testbed, outputs: Sequence[Path]) -> None:
        self._workspace = workspace
        self._testbed = testbed
        self._outputs = outputs

    def departures(self, pinned: Sequence[tuple[Proved, Snapshot]]) -> dict[str, list[Departure]]:
        """Return, for each scenario, how its solutions depart from its snapshot."""
        found: dict[str, list[Departure]] = {proved.scenario.name: [] for proved, _ in pinned}
        in_doubt: defaultdict[datetime, dict[str, Snapshot]] = defaultdict(dict)
        holding = self._testbed.each(lambda pair: self._holds_here(*pair), pinned, _ACTIVITY) if pinned else []
        for (proved, snapshot), holds in zip(pinned, holding, strict=True):
            if not holds:
                in_doubt[snapshot.clock][proved.scenario.name] = snapshot
        for clock, snapshots in in_doubt.items():
            found |= self._departures_at(clock, snapshots)
        for proved, snapshot in pinned:
            if proved.scenario.name in in_doubt[snapshot.clock] and not found[proved.scenario.name]:
                self._remembered(proved, snapshot, lambda: True)
        return found

    def _remembered(self, proved: Proved, snapshot: Snapshot, holds: Callable[[], bool]) -> bool:
        inputs = proof_inputs(self._testbed, proved.scenario), snapshot
        return self._testbed.cached(f"snapshots/{fingerprint(proved.scenario.name)}", inputs, holds, worth_keeping=bool)

    def _holds_here(self, proved: Proved, snapshot: Snapshot) -> bool:
        def holds() -> bool:
            observer = self._observer(proved)
            return any(not _fewest_departures(snapshot, observer, plays) for plays in (1, 2))

        return self._remembered(proved, snapshot, holds)

    def _observer(self, proved: Proved) -> Observer:
        return Observer(self._testbed, proved.scenario, proved.references)

    def _departures_at(self, clock: datetime, snapshots: dict[str, Snapshot]) -> dict[str, list[Departure]]:
        with self._at(clock, list(snapshots)) as (testbed, scenarios):
            observers = _by_name(testbed, scenarios, lambda scenario: Observer(testbed, scenario))

            def settle(scenario: Scenario, rebuilt: Observer | None = None) -> list[Departure]:
                snapshot, observer = snapshots[scenario.name], observers[scenario.name]
                for plays in range(2, _PLAYS_TO_FIND_A_CHANGE + 1):
                    found = _fewest_departures(snapshot, observer, plays, rebuilt)
                    if not found:
                        break
                return found

            found = _by_name(testbed, scenarios, settle)
            doubtful = [scenario for scenario in scenarios if found[scenario.name]]
            rebuilt = self._on_second_build(testbed, doubtful)
            return found | {scenario.name: settle(scenario, rebuilt[scenario.name]) for scenario in doubtful}

    def snapshots(self, due: Sequence[tuple[Proved, Snapshot | None]]) -> dict[str, Snapshot]:
        """Return a new snapshot of each scenario. One that has a snapshot already keeps its instant, if it can."""
        waiting = {proved.scenario.name: (proved, self._instants_for(old)) for proved, old in due}
        taken: dict[str, Snapshot] = {}
        while waiting:
            clock = next(iter(waiting.values()))[1][0]
            group = {name: proved for name, (proved, instants) in waiting.items() if instants[0] == clock}
            taken |= self._snapshots_at(clock, group)
            for name in group:
                waiting[name][1].pop(0)
                if name in taken or not waiting[name][1]:
                    del waiting[name]
        return taken

    def _instants_for(self, old: Snapshot | None) -> list[datetime]:
        """Return the instants to try. The last is the run's own, at which the scenario has just been proved."""
        own = self._testbed.instant.now
        if self._testbed.clock_obstacle:
            return [own]
        contracts = run_clock(self._workspace.contract.raw, None)
        if contracts.demand:
            return list(dict.fromkeys([contracts.instant.now, own]))
        return list(dict.fromkeys([old.clock if old else _FIXED_DAY, own]))

    def _snapshots_at(self, clock: datetime, proofs: dict[str, Proved]) -> dict[str, Snapshot]:
        """Leave out the scenarios that are not the same at that instant, as when their rows have fixed dates."""
        is_last_resort = clock == self._testbed.instant.now
        try:
            with self._at(clock, list(proofs)) as (testbed, scenarios):
                snapshots = self._observed(testbed, scenarios)
        except BuildError:
            if is_last_resort:
                raise
            return {}

        def is_the_same(name: str) -> bool:
            snapshot = snapshots[name]
            if snapshot.observation.has_stopped_short:
                return False
            if is_last_resort or self._workspace.contract.file.clock:
                return True
            found = _fewest_departures(snapshot, self._observer(proofs[name]), 2)
            return all(DIGEST in departure.path for departure in found)

        are_the_same = self._testbed.each(is_the_same, snapshots, _ACTIVITY)
        return {name: snapshots[name] for name, same in zip(snapshots, are_the_same, strict=True) if same}

    def _observed(self, testbed: Testbed, scenarios: Sequence[Scenario]) -> dict[str, Snapshot]:
        observers = _by_name(testbed, scenarios, lambda scenario: Observer(testbed, scenario))
        seen = _by_name(testbed, scenarios, lambda scenario: observers[scenario.name].observation(_PLAYS_TO_WRITE))
        doubtful = [scenario for scenario in scenarios if _may_come_from_the_build(seen[scenario.name])]
        for name, rebuilt in self._on_second_build(testbed, doubtful).items():
            seen[name] = observers[name].observation(_PLAYS_TO_WRITE, rebuilt)
        snapshots = {}
        for scenario in scenarios:
            played = played_fingerprint(testbed.contract, scenario)
            snapshots[scenario.name] = Snapshot(played, testbed.instant.now, seen[scenario.name])
        return snapshots

    def _on_second_build(self, first: Testbed, scenarios: Sequence[Scenario]) -> dict[str, Observer]:
        """The observers have made their first plays, and can make no more."""
        if not scenarios:
            return {}
        clock = datetime.now(UTC) if first.clock_obstacle else first.instant.now + _SECOND_BUILD_LATER
        with self._opened(clock, [scenario.name for scenario in scenarios]) as (testbed, again):
            return _by_name(testbed, again, lambda scenario: Observer(testbed, scenario))

    @contextmanager
    def _at(self, clock: datetime, names: Sequence[str]) -> Iterator[tuple[Testbed, list[Scenario]]]:
        """Yield a testbed at that instant, or the run's own if the clock cannot be set."""
        if self._testbed.clock_obstacle or self._testbed.instant == Instant(clock, built=clock):
            yield self._testbed, self._workspace.scenarios_called(names)
        else:
            with self._opened(clock, names) as opened:
                yield opened

    @contextmanager
    def _opened(self, clock: datetime, names: Sequence[str]) -> Iterator[tuple[Testbed, list[Scenario]]]:
        workspace = self._workspace.at(RunClock(Instant(clock, built=clock)))
        with ExitStack() as stack:
            reporter = self._testbed.reporter
            yield workspace.open(stack, reporter, self._testbed.jobs, self._outputs), workspace.scenarios_called(names)


def _by_name(testbed: Testbed, scenarios: Sequence[Scenario], work: Callable[[Scenario], T]) -> dict[str, T]:
    results = testbed.each(work, scenarios, _ACTIVITY)
    return {scenario.name: result for scenario, result in zip(scenarios, results, strict=True)}


def _fewest_departures(
    snapshot: Snapshot, observer: Observer, plays: int, rebuilt: Observer | None = None
) -> list[Departure]:
    """A snapshot has the changes under each call or, if that varied as it was written, all at the end."""
    found = departures(snapshot.observation, observer.observation(plays, rebuilt))
    calls = [step for steps in snapshot.observation.solutions for step in steps if "call" in step]
    if not found or any("changes" in step for step in calls):
        return found
    return min(found, departures(snapshot.observation, observer.observation(plays, rebuilt, by_call=False)), key=len)


def _may_come_from_the_build(observation: Observation) -> bool:
    """Whether a second build is worth its time. A short random value in the baseline is found when it first differs."""
    return any(
        instant(atom) or (looks_like_an_id(atom) and " " not in str(atom)) for atom in atoms(observation.solutions)
    )
