"""Other actors, who take their steps while the agent runs."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from orchestrator.contract.faults import Other
from orchestrator.contract.load import Contract
from orchestrator.contract.reading import Written
from orchestrator.errors import OrchError
from orchestrator.records.data import Call

from .lease import Lease
from .steps import DIRECT_ACTIONS, StepFailed, run_step


class Others:
    def __init__(
        self, lease: Lease, steps: Sequence[Written[Other]], late_writes: Mapping[str, Collection[tuple[str, str]]]
    ) -> None:
        """`late_writes` has the tools that write after they have answered, each with those worlds and tables."""
        self.problem = ""
        """A step that went wrong. The trial is then not the one that the scenario describes."""
        self._lease = lease
        self._steps = steps
        self._late_writes = late_writes
        self._tables_awaited_by_agent: set[tuple[str, str]] = set()
        self._agent_asked_for_a_write = False
        self._calls_so_far: Counter[str] = Counter()
        self._own_lease: Lease | None = None

    def call_ended(self, call: Call) -> None:
        """Take the steps that come after this call of the agent's."""
        self._calls_so_far[call.tool] += 1
        history = self._lease.recorder.history
        may_write = call.status != "refused" and call.code != "not_run"
        if history and may_write and not only_reads(self._lease.contract, call.tool):
            self._agent_asked_for_a_write = True
            history.tables_awaited_by_other = set()
            self._tables_awaited_by_agent.update(self._late_writes.get(call.tool, ()))
        for written in self._steps:
            if written.preview.after != call.tool or written.preview.on_call != self._calls_so_far[call.tool]:
                continue
            try:
                self._take(written)
            except (StepFailed, OrchError) as failure:
                # A step that the recorder has given up on fails only because the trial is being ended.
                problem = self._lease.recorder.problem or f"another actor's step went wrong: {failure}"
                self.problem = self.problem or problem

    def _take(self, written: Written[Other]) -> None:
        if self._own_lease is None:
            self._own_lease = self._lease.for_another_actor()
        own = self._own_lease
        recorder = self._lease.recorder
        history = recorder.history
        assert history
        step = written.resolve(own.scope)
        if step.entry or self._is_python(step.call or ""):
            self._require_shared_store(written)

        runs_code = step.action not in DIRECT_ACTIONS
        requests_before = recorder.others_requests
        own.recorder.forget()
        with recorder.another_actor(requests=runs_code):
            events_before = len(history.events)
            run_step(own, step, written.place)
        if any(self._is_python(call.tool) for call in own.recorder.calls):
            self._require_shared_store(written)

        if runs_code:  # that takes long enough for the agent's own late effect to arrive meanwhile
            history.doubt(events_before, self._tables_awaited_by_agent)
        sent_requests = recorder.others_requests > requests_before
        if sent_requests or any(self._may_write_late(call) for call in own.recorder.calls):
            history.other_asked_a_service = True
            if not self._agent_asked_for_a_write:
                history.tables_awaited_by_other.update(self._late_writes.get(step.call or "", ()))
            had_no_effect = len(history.events) == events_before
            if had_no_effect and (not step.call or step.call in self._late_writes):
                history.others_effect_is_overdue = True

    def _is_python(self, name: str) -> bool:
        tool = self._lease.contract.file.tools.get(name)
        return tool is not None and not tool.world

    def _require_shared_store(self, written: Written[Other]) -> None:
        """For a step that runs the repo's code, which cannot reach a world in the agent's memory."""
        if self._lease.programs.aside.done():
            raise StepFailed(
                f"{written.place}: this step runs the repo's code in a process of its own, which does not have the "
                "agent's memory. Change an in_process world with a `rows` step, or a `python` step that calls no tool."
            )

    def _may_write_late(self, call: Call) -> bool:
        """Only a service outlives its answer."""
        is_served = not self._is_python(call.tool)
        return call.status == "ok" and is_served and not only_reads(self._lease.contract, call.tool)


def only_reads(contract: Contract, name: str) -> bool:
    """Whether the contract says that a tool only reads. What changes during its call is then an earlier call's work."""
    tool = contract.file.tools.get(name)
    if tool is None:
        return False
    if tool.writes is not None:
        return not tool.writes
    return (tool.http or "").upper().startswith(("GET ", "HEAD "))
