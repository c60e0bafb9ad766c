"""Other actors: taking their steps while the agent runs, and taking their changes back before it is graded."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from orchestrator.contract.faults import Other
from orchestrator.contract.reading import Written
from orchestrator.plugin.data import Call, Change
from orchestrator.plugin.diff import between
from orchestrator.plugin.errors import OrchError, WorldUsageError

from .lease import Lease
from .steps import StepFailed, run_step

_DIRECT = ("sql", "file", "rows")
_PASSES = 3  # taking a change back can fire a trigger


class Others:
    def __init__(self, lease: Lease, steps: Sequence[Written[Other]]) -> None:
        self.problem = ""
        """A step that went wrong. The trial is then not the one that the scenario describes."""
        self._lease, self._steps = lease, steps
        self._calls: Counter[str] = Counter()
        self._own: Lease | None = None

    def call_ended(self, call: Call) -> None:
        self._calls[call.tool] += 1
        for written in self._steps:
            if (written.preview.after, written.preview.on_call) == (call.tool, self._calls[call.tool]):
                try:
                    self._take(written)
                except (StepFailed, OrchError) as failure:
                    self.problem = self.problem or f"another actor's step went wrong: {failure}"

    def _take(self, written: Written[Other]) -> None:
        lease = self._lease
        own = self._own = self._own or lease.for_another_actor()
        step, history = written.resolve(own.scope), lease.recorder.history
        tool = lease.contract.file.tools.get(step.call or "")
        if (step.entry or (tool and not tool.world)) and lease.programs.aside.done():
            raise StepFailed(
                f"{written.place}: this step runs in a process of its own, which does not have the agent's memory. "
                "Change an in_process world with a `rows` or `python` step."
            )
        assert history
        known, indirect = len(history.events), step.action not in _DIRECT
        with lease.recorder.another_actor(requests=indirect):
            run_step(own, step, written.place)
        made = [event for event in history.events[known:] if event.origin != "agent"]
        history.lingering |= indirect and lease.has_services and not made


def take_back(lease: Lease) -> list[str]:
    """Leave the worlds as if the agent had been alone. Gives the tables in which that could not be done."""
    assert lease.recorder.history
    wanted = lease.recorder.history.without_others()
    for _ in range(_PASSES):
        for change in reversed(list(between(wanted, lease.all_changes()))):
            with suppress(WorldUsageError):
                _revert(lease, change)
    return sorted({change.table for change in between(wanted, lease.all_changes())})


def _revert(lease: Lease, change: Change) -> None:
    store, table = lease.stores[change.world], lease.world[change.world].table(change.table)
    settable = {column.name for column in table.columns if not column.computed}
    before = {name: value for name, value in (change.before or {}).items() if name in settable}
    if change.op == "update":
        store.update(change.table, change.key, {name: before.get(name) for name in change.columns if name in settable})
    elif change.op == "insert":
        store.delete(change.table, change.key or change.row)
    else:
        store.insert(change.table, [before])
