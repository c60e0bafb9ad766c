"""Takes out of each reading of the worlds what was written, but is not the agent's change.

Stores report all that differs from the baseline. Everything else in orch reads changes through `Excuses.apply`, so a
call's changes, a trial's and a solution's all leave out the same things:

- What the repo's code writes as it starts. That counts as if the set-up had done it, so the agent's later edit of such
  a row is an update, and its removal a delete.
- A framework's own tables. Two things count all the same, if a tool does them: deleting rows that the baseline has, and
  writing to the framework's long-term memory. Those may be the very thing that a scenario tests.
- The tables and indexes that a tool creates when it is first used; see `first_use.py`. Their rows count.
- What a refused call writes to its tool's `refusal_may_change`. That counts as if the call had not been made.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from orchestrator.records.data import Change, Table
from orchestrator.records.definitions import SCHEMA
from orchestrator.records.diff import between, with_rows
from orchestrator.values import exact, frozen

from .first_use import made_on_first_use
from .framework_tables import Use, use_of_key, use_of_table


class Excuses:
    def __init__(self, tables_of: Callable[[str], Sequence[Table]]) -> None:
        """`tables_of` gives a world's tables as they are now."""
        self.new_definitions = False
        """Whether to excuse additions to the schema. The gate does, as many tools create a table when first used."""
        self.as_set_up: list[Change] = []
        """What was written since the set-up, and counts as part of it."""
        self._tables_of = tables_of
        self._of_refusals: list[Change] = []
        self._frameworks_last_seen: list[Change] = []
        self._definitions_last_seen: list[Change] = []
        self._uses: dict[tuple[str, str], Use | None] = {}

    def count_as_set_up(self, changes: Iterable[Change]) -> None:
        undone = [with_rows(change, change.after, change.before) for change in self.as_set_up]
        self.as_set_up = list(between(undone, list(changes)))  # the earlier ones, and then these

    def count_as_not_made(self, changes: Iterable[Change]) -> None:
        self._of_refusals += changes

    def apply(self, net: Sequence[Change], calls_at_work: Sequence[Mapping[str, Any]]) -> list[Change]:
        """`calls_at_work` has the arguments of each call that has been running since the last reading."""
        kept = []
        frameworks = []
        for change in net:
            if change.table == SCHEMA.name:
                if not self._excuses_definition(change):
                    kept.append(change)
                continue
            use = self._use_of_row(change)
            if use is None:
                kept.append(change)
            elif use == "memory" or change.op == "delete":
                frameworks.append(change)
        if not calls_at_work and frameworks != self._frameworks_last_seen:
            self.count_as_set_up(between(self._frameworks_last_seen, frameworks))
        self._frameworks_last_seen = frameworks
        definitions = [change for change in kept if change.table == SCHEMA.name]
        if calls_at_work and definitions != self._definitions_last_seen:
            fresh = list(between(self._definitions_last_seen, definitions))
            self.count_as_set_up(made_on_first_use(fresh, calls_at_work))
        self._definitions_last_seen = definitions
        return _without(list(between(self.as_set_up, kept + frameworks)), self._of_refusals)

    def _use_of_row(self, change: Change) -> Use | None:
        table = change.world, change.table
        if table not in self._uses:
            self._uses[table] = use_of_table(change.table, change.row)
        return self._uses[table] or use_of_key(change)

    def _excuses_definition(self, change: Change) -> bool:
        """A framework creates its tables and adds to them. It does not drop them."""
        if change.op == "delete":
            return False
        if self.new_definitions and change.op == "insert":
            return True
        world, name = change.world, change.row.get("table", "")
        if name and (world, name) not in self._uses:
            for table in self._tables_of(world):
                self._uses[world, table.name] = use_of_table(table.name, [column.name for column in table.columns])
        return self._uses.setdefault((world, name), None) is not None


def _without(net: list[Change], unwanted: Sequence[Change]) -> list[Change]:
    """Return the net changes with the unwanted ones taken back, wherever nothing has overwritten those since."""
    if not unwanted:
        return net
    by_row: dict[Hashable, list[Change]] = {}
    for change in net:
        by_row.setdefault(_row_of(change), []).append(change)
    for change in reversed(unwanted):
        standing = by_row.get(_row_of(change))
        if standing:
            remainder = _taken_back(standing.pop(), change)
            if remainder.columns:
                standing.append(remainder)
    return [change for changes in by_row.values() for change in changes]


def _row_of(change: Change) -> Hashable:
    return change.world, change.table, frozen(change.key or [change.op, change.row])


def _taken_back(net: Change, unwanted: Change) -> Change:
    """Both are changes of one row."""
    if unwanted.before is None or unwanted.after is None or net.after is None:
        still_stands = frozen(net.after) == frozen(unwanted.after)
        return with_rows(net, net.before, unwanted.before) if still_stands else net
    after = dict(net.after)
    for column in unwanted.columns:
        after[column] = _value_without(after.get(column), unwanted.before.get(column), unwanted.after.get(column))
    return with_rows(net, net.before, after)


def _value_without(present: Any, old: Any, new: Any) -> Any:
    """Return what a value would be, had it not once been set from `old` to `new`."""
    if exact(present) == exact(new):
        return old
    is_counter = all(type(value) is int for value in (present, old, new)) and new == old + 1
    return present - 1 if is_counter and present > new else present
