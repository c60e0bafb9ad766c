"""One run as the comparison sees it: its changes, with the calls that made each."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property

from orchestrator.grading.run import Run
from orchestrator.records.data import Call, Change, Column
from orchestrator.values import frozen, jsonable

Window = tuple[float, float]
"""From when to when, in Unix time."""


def row_name(change: Change) -> Hashable:
    """Return what tells a row from the others of its run: its key or, if the table has none, its content."""
    return change.world, change.table, frozen(jsonable(change.key or change.row))


def table_of(change: Change) -> tuple[str, str]:
    return change.world, change.table


class Side:
    def __init__(self, run: Run, changes: Sequence[Change] | None = None) -> None:
        self.run = run
        self.calls: Sequence[Call] = run.trial.calls
        self.changes = run.trial.changes if changes is None else changes

    @cached_property
    def _steps(self) -> dict[Hashable, list[tuple[int, Change]]]:
        """For each row, what each call did to it."""
        steps = defaultdict(list)
        for index, call in enumerate(self.calls):
            for change in call.changes or ():
                steps[row_name(change)].append((index, change))
        return dict(steps)

    def writers(self, change: Change) -> list[int]:
        """Return the indexes of the calls that changed a row."""
        return [index for index, _ in self._steps.get(row_name(change), ())]

    def was_written_between_calls(self, change: Change) -> bool:
        """Whether something other than a call had the last word on a row, such as the agent's own SQL."""
        steps = self._steps.get(row_name(change))
        if not steps:
            return True
        _, last = steps[-1]
        return frozen(jsonable(last.after)) != frozen(jsonable(change.after))

    @property
    def window(self) -> Window:
        return self.run.started.timestamp(), self.run.ended.timestamp()

    def windows(self, change: Change) -> list[Window]:
        """Return the times at which a row may have been written."""
        calls = [self.calls[index] for index in self.writers(change)]
        windows = [(call.at.timestamp(), call.at.timestamp() + call.seconds) for call in calls if call.at]
        if not windows or self.was_written_between_calls(change):
            return [self.window]
        return windows

    def column(self, change: Change, name: str) -> Column:
        table = self.run.shape.get(table_of(change))
        for column in table.columns if table else ():
            if column.name == name:
                return column
        return Column(name)

    def own_keys(self, change: Change) -> list[str]:
        """Return the columns by which other rows may refer to this one."""
        table = self.run.shape.get(table_of(change))
        generated = [column.name for column in table.columns if column.generated] if table else []
        if len(change.key) == 1:
            return list(dict.fromkeys([*change.key, *generated]))
        if not change.key and "id" in change.row:  # a list that starts empty has no key, yet its rows may have an id
            return list(dict.fromkeys(["id", *generated]))
        return generated

    @cached_property
    def reused_keys(self) -> list[Change]:
        """SQLite gives the key of a last row that was deleted to the next one. The two then look like one edit."""
        reused = []
        for change in self.changes:
            if change.op != "update" or not any(self.column(change, name).generated for name in change.key):
                continue
            if any(step.op == "delete" for _, step in self._steps.get(row_name(change), ())):
                reused.append(change)
        return reused

    def with_reused_keys_apart(self) -> "Side":
        changes = []
        for change in self.changes:
            if change in self.reused_keys:
                changes += [replace(change, op="delete", after=None), replace(change, op="insert", before=None)]
            else:
                changes.append(change)
        apart = Side(self.run, changes)
        apart.reused_keys = self.reused_keys
        return apart
