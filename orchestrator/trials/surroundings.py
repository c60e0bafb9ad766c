"""What happens around a trial's agent: faults, other actors, and the trajectory's account of its calls."""

from collections.abc import Sequence
from typing import Any

from orchestrator.contract.document import shown
from orchestrator.contract.faults import AnyFault
from orchestrator.contract.scenario import Scenario
from orchestrator.errors import InputError
from orchestrator.grading.verdict import Surroundings
from orchestrator.lease.full_disk import full_disk
from orchestrator.lease.injection import Injector
from orchestrator.lease.lease import Lease
from orchestrator.lease.others import Others
from orchestrator.lease.recorder import CallObserver
from orchestrator.plugin.faults import Fault
from orchestrator.records.conversation import Conversation
from orchestrator.records.data import Call

from .jobs import Job
from .trajectory import Trajectory


def surround(lease: Lease, job: Job, trajectory: Trajectory) -> Others:
    """Start recording the agent's calls, with the trial's faults and other actors in place."""
    scenario = job.proved.scenario
    references = job.proved.references
    faults = [*job.overlay.faults, *(fault.resolve(lease.scope) for fault in scenario.file.faults)]
    _require_known_tools(lease, scenario, faults)
    solution_calls = [call for reference in references for call in reference.calls]
    injector = Injector(faults, [scenario.name, job.number], solution_calls)
    others = Others(lease, scenario.file.others, references[0].late_writes)
    lease.recorder.start_recording(injector, _Observer(trajectory, others))
    return others


def surroundings_after(lease: Lease, others: Others, conversation: Conversation) -> Surroundings:
    disk = ""
    if lease.has_sandbox and lease.programs.shares_the_disk:
        disk = full_disk("the trial", lease.recorder.calls, conversation.failure)
    return Surroundings(other_actor=others.problem, recorder=lease.recorder.problem, full_disk=disk)


def _require_known_tools(lease: Lease, scenario: Scenario, faults: Sequence[AnyFault]) -> None:
    """The tools that a world serves are known only now that it is open."""
    tools = [fault.tool for fault in faults if isinstance(fault, Fault)]
    tools += [other.preview.after for other in scenario.file.others]
    for tool in tools:
        complaint = lease.tools.unknown(tool)
        if complaint:
            raise InputError(f"{shown(scenario.path)}: in faults or others, {complaint}")


class _Observer(CallObserver):
    def __init__(self, trajectory: Trajectory, others: Others) -> None:
        self._trajectory = trajectory
        self._others = others

    def call_began(self, tool: str, args: dict[str, Any], turn: int) -> None:
        self._trajectory.add("call", turn=turn, tool=tool, args=args)

    def call_ended(self, call: Call) -> None:
        self._trajectory.result(call)
        self._others.call_ended(call)
