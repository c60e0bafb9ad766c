"""Which trials a run has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from orchestrator.contract.faults import AnyFault, ModelFault, StaleReadback, fault_types
from orchestrator.errors import InputError
from orchestrator.grading.proof import Proved
from orchestrator.lease.testbed import Testbed
from orchestrator.records.results import Mode
from orchestrator.registry import Registry
from orchestrator.wording import count, suggest


@dataclass(frozen=True)
class Overlay:
    """What `--fault` adds to a scenario's own faults."""

    label: str = ""
    faults: Sequence[AnyFault] = ()


@dataclass(frozen=True, slots=True)
class Job:
    proved: Proved
    agent: str
    number: int
    """From 1, through all of a scenario's overlays, so that with the scenario and the agent it names the trial."""
    overlay: Overlay
    mode: Mode
    options: Sequence[str]
    """The flags that give the run this trial."""

    @property
    def key(self) -> tuple[str, str, int]:
        return self.proved.scenario.name, self.agent, self.number


def require_fault_kinds(kinds: Sequence[str], registry: Registry) -> None:
    for kind in kinds:
        if kind not in (known := fault_types(registry)):
            raise InputError(f"--fault: there is no kind of fault {kind}. {suggest(kind, known)}")


def _overlays(proved: Proved, kind: str, registry: Registry) -> Iterator[Overlay]:
    if fault_types(registry)[kind] is ModelFault:
        yield Overlay(f"{kind} on call 1", [ModelFault.model_validate({"kind": kind, "on_calls": [1]})])
        return
    if kind not in registry.faults:
        if proved.scenario.has_outcome:
            yield Overlay(kind, [StaleReadback(kind="stale_readback")])
        return
    solution = proved.references[0]
    for call in solution.writing_calls:
        same = [one for one in solution.run.trial.calls if one.tool == call.tool]
        number = next(index for index, one in enumerate(same, 1) if one is call)
        try:
            fault = registry.faults[kind](kind=kind, tool=call.tool, on_calls=[number])
        except ValidationError:
            raise InputError(f"--fault: {kind} needs options. Write it under a scenario's `faults`.") from None
        yield Overlay(f"{kind} on call {number} of {call.tool}", [fault])


def plan_jobs(
    testbed: Testbed, proofs: Sequence[Proved], agents: Sequence[str], times: int, kinds: Sequence[str], mode: Mode
) -> list[Job]:
    options = [*["--trials", str(times)] * (times > 1), *(part for kind in kinds for part in ("--fault", kind))]
    registry, jobs, left_out = testbed.contract.reading.registry, [], []
    for proved in proofs:
        laid = [one for kind in dict.fromkeys(kinds) for one in _overlays(proved, kind, registry)]
        each = [overlay for overlay in (laid if kinds else [Overlay()]) for _ in range(times)]
        jobs += [
            Job(proved, agent, number, overlay, mode, options)
            for agent in agents
            for number, overlay in enumerate(each, 1)
        ]
        left_out += [] if each else [proved.scenario.name]
    why = "stale_readback needs an outcome, and the others a solution with a call that writes"
    if not jobs:
        raise InputError(f"--fault has nothing to strike: {why}.")
    if left_out:  # they would pass without meeting it, and raise the rate
        testbed.reporter.note(
            f"--fault leaves out {count(len(left_out), 'scenario')} ({', '.join(left_out[:5])}): {why}."
        )
    return jobs
