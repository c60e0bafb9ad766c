"""Other actors, who take their steps while the agent runs."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from orchestrator.contract.faults import Other
from orchestrator.contract.reading import Written
from orchestrator.errors import OrchError
from orchestrator.records.data import Call

from .history import NEVER_RAN
from .lease import Lease
from .steps import StepFailed, run_step

_DIRECT = ("sql", "file", "rows")


class Others:
    def __init__(
        self, lease: Lease, steps: Sequence[Written[Other]], late: Mapping[str, Collection[tuple[str, str]]]
    ) -> None:
        """`late` has the tools that write after they have answered, each with the worlds and tables."""
        self.problem = ""
        """A step that went wrong. The trial is then not the one that the scenario describes."""
        self._lease, self._steps, self._late = lease, steps, late
        self._awaited: set[tuple[str, str]] = set()
        self._agent_asked = False
        self._calls: Counter[str] = Counter()
        self._own: Lease | None = None

    def call_ended(self, call: Call) -> None:
        self._calls[call.tool] += 1
        history = self._lease.recorder.history
        if (
            history
            and call.status != "refused"
            and call.fault not in NEVER_RAN
            and not only_reads(self._lease, call.tool)
        ):
            self._agent_asked, history.theirs = True, set()
            self._awaited.update(self._late.get(call.tool, ()))
        for written in self._steps:
            if (written.preview.after, written.preview.on_call) == (call.tool, self._calls[call.tool]):
                try:
                    self._take(written)
                except (StepFailed, OrchError) as failure:
                    # A step that the recorder has given up on fails only because the trial is being ended.
                    self.problem = (
                        self.problem or self._lease.recorder.problem or f"another actor's step went wrong: {failure}"
                    )

    def _take(self, written: Written[Other]) -> None:
        lease = self._lease
        own = self._own = self._own or lease.for_another_actor()
        step, history = written.resolve(own.scope), lease.recorder.history
        self._require_shared_store(written, bool(step.entry) or self._is_python(step.call or ""))
        assert history
        indirect, requests = step.action not in _DIRECT, lease.recorder.others_requests
        own.recorder.forget()
        with lease.recorder.another_actor(requests=indirect):
            known = len(history.events)
            run_step(own, step, written.place)
        self._require_shared_store(written, any(self._is_python(call.tool) for call in own.recorder.calls))
        if indirect:  # it takes long enough for the agent's own late effect to arrive meanwhile
            history.doubt(known, self._awaited)
        if lease.recorder.others_requests > requests or any(map(self._may_write_late, own.recorder.calls)):
            history.lingering = True
            history.theirs.update(() if self._agent_asked else self._late.get(step.call or "", ()))
            history.overdue |= len(history.events) == known and (not step.call or step.call in self._late)

    def _is_python(self, name: str) -> bool:
        tool = self._lease.contract.file.tools.get(name)
        return bool(tool and not tool.world)

    def _require_shared_store(self, written: Written[Other], runs_repo_code: bool) -> None:
        if runs_repo_code and self._lease.programs.aside.done():
            raise StepFailed(
                f"{written.place}: this step runs the repo's code in a process of its own, which does not have the "
                "agent's memory. Change an in_process world with a `rows` step, or a `python` step that calls no tool."
            )

    def _may_write_late(self, call: Call) -> bool:
        """Only a service outlives its answer."""
        return call.status == "ok" and not self._is_python(call.tool) and not only_reads(self._lease, call.tool)


def only_reads(lease: Lease, name: str) -> bool:
    """By what the contract says of a tool. What changes during such a call may be an earlier call's late effect."""
    tool = lease.contract.file.tools.get(name)
    if tool is None or tool.writes is not None:
        return bool(tool and not tool.writes)
    return (tool.http or "").upper().startswith(("GET ", "HEAD "))
