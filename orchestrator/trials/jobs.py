"""Which trials a run has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pydantic import ValidationError

from orchestrator.contract.faults import AnyFault, ModelFault, StaleReadback, fault_types
from orchestrator.errors import InputError
from orchestrator.grading.proof import Proved
from orchestrator.lease.luck import fresh_seed, seed_for
from orchestrator.lease.testbed import Testbed
from orchestrator.models.changed_tools import Pinned
from orchestrator.records.instant import Instant
from orchestrator.records.results import Mode, Trial
from orchestrator.registry import Registry
from orchestrator.wording import count, suggest

from .pinned import pinned_by_snapshot

_WHAT_FAULTS_NEED = "stale_readback needs an outcome, and the others a solution with a call that writes"


@dataclass(frozen=True)
class Overlay:
    """What `--fault` adds to a scenario's own faults."""

    label: str = ""
    faults: Sequence[AnyFault] = ()


@dataclass(frozen=True, slots=True)
class Job:
    """A trial that is still to be run."""

    proved: Proved
    agent: str
    number: int
    """From 1, through all of a scenario's overlays, so that with the scenario and the agent it names the trial."""
    overlay: Overlay
    mode: Mode
    options: Sequence[str]
    """The flags that give the run this trial."""
    instant: Instant | None = None
    """The time of the testbed on which it runs."""
    recorded_seed: str = ""
    """A replay has the chance of its recording, so that the agent asks its model about the same ids and numbers."""
    pinned: Pinned = field(default_factory=Pinned)
    """What the scenario's snapshot says, if the trial has to do with a recording."""

    @property
    def key(self) -> tuple[str, str, int]:
        return self.proved.scenario.name, self.agent, self.number

    def new_seed(self) -> str:
        """A trial that may reach a real service must not send it an earlier trial's ids. Any other is repeatable."""
        if self.mode in ("live", "record"):
            return fresh_seed()
        return self.recorded_seed or seed_for(self.proved.scenario.name, self.number)

    def blank_trial(self) -> Trial:
        scenario = self.proved.scenario.name
        return Trial(
            scenario=scenario, agent=self.agent, number=self.number, overlay=self.overlay.label, instant=self.instant
        )


def require_fault_kinds(kinds: Sequence[str], registry: Registry) -> None:
    known = fault_types(registry)
    for kind in kinds:
        if kind not in known:
            raise InputError(f"--fault: there is no kind of fault {kind}. {suggest(kind, known)}")


def plan_jobs(
    testbed: Testbed, proofs: Sequence[Proved], agents: Sequence[str], times: int, kinds: Sequence[str], mode: Mode
) -> list[Job]:
    """Each agent meets each scenario so many `times`, under each overlay of these `kinds` of fault."""
    options = ["--trials", str(times)] if times > 1 else []
    for kind in kinds:
        options += ["--fault", kind]
    jobs = []
    left_out = []
    for proved in proofs:
        overlays = _overlays(proved, kinds, testbed.contract.reading.registry)
        if not overlays:
            left_out.append(proved.scenario.name)
        repeated = [overlay for overlay in overlays for _ in range(times)]
        pinned = Pinned()
        if mode in ("record", "replay", "refresh"):
            pinned = pinned_by_snapshot(testbed.contract, proved.scenario.name)
        for agent in agents:
            for number, overlay in enumerate(repeated, 1):
                jobs.append(Job(proved, agent, number, overlay, mode, options, testbed.instant, pinned=pinned))
    if not jobs:
        raise InputError(f"--fault has nothing to strike: {_WHAT_FAULTS_NEED}.")
    if left_out:  # they would pass without meeting the fault, and raise the rate
        names = ", ".join(left_out[:5])
        testbed.reporter.note(f"--fault leaves out {count(len(left_out), 'scenario')} ({names}): {_WHAT_FAULTS_NEED}.")
    return jobs


def _overlays(proved: Proved, kinds: Sequence[str], registry: Registry) -> list[Overlay]:
    if not kinds:
        return [Overlay()]
    overlays = []
    for kind in dict.fromkeys(kinds):
        if fault_types(registry)[kind] is ModelFault:
            overlays.append(Overlay(f"{kind} on call 1", [ModelFault.model_validate({"kind": kind, "on_calls": [1]})]))
        elif kind in registry.faults:
            overlays += _on_each_writing_call(proved, kind, registry)
        elif proved.scenario.waits:
            overlays.append(Overlay(kind, [StaleReadback(kind="stale_readback")]))
    return overlays


def _on_each_writing_call(proved: Proved, kind: str, registry: Registry) -> Iterator[Overlay]:
    solution = proved.references[0]
    for call in solution.writing_calls:
        # Two calls may be equal, so this one is found by its identity.
        same_tool = [id(other) for other in solution.calls if other.tool == call.tool]
        number = same_tool.index(id(call)) + 1
        try:
            fault = registry.faults[kind](kind=kind, tool=call.tool, on_calls=[number])
        except ValidationError:
            raise InputError(f"--fault: {kind} needs options. Write it under a scenario's `faults`.") from None
        yield Overlay(f"{kind} on call {number} of {call.tool}", [fault])
