"""`may_change`: what an agent may change besides what the solution does."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from orchestrator.contract.scenario import Allowance, Scenario
from orchestrator.contract.scope import Scope
from orchestrator.errors import WorldUsageError
from orchestrator.lease.lease import Shape
from orchestrator.records.data import Change, Row, Table
from orchestrator.records.definitions import SCHEMA
from orchestrator.records.json_paths import Pattern, covers
from orchestrator.values import matches
from orchestrator.wording import suggest

from .pieces import differing_pieces

_OPS = {"inserted": "insert", "updated": "update", "deleted": "delete"}


@dataclass(frozen=True)
class Rule:
    """One entry of `may_change`, with its names as the tables have them."""

    world: str
    table: str
    op: str | None = None
    column: str | None = None
    path: Pattern = ()
    """Into the column's JSON."""
    where: Row = field(default_factory=dict)
    to: Row = field(default_factory=dict)
    most: int | None = None

    def fits(self, change: Change) -> bool:
        if (change.world, change.table) != (self.world, self.table) or self.op not in (None, change.op):
            return False
        return _has(change.before or change.row, self.where) and _has(change.row, self.to)

    def parts_of(self, column: str) -> list[Pattern]:
        """Return the parts of a column that it lets an update set."""
        if self.column:
            return [self.path] if column == self.column else []
        return [()] if not self.to or column in self.to else []


def _has(row: Row, values: Row) -> bool:
    return all(matches(value, row.get(name)) for name, value in values.items())


def read_rules(scenario: Scenario, scope: Scope, shape: Shape) -> list[Rule]:
    """Raises `WorldUsageError` for a table or column that does not exist."""
    rules = []
    for written in scenario.file.may_change:
        entry = written.resolve(scope)
        try:
            if isinstance(entry, str):
                rules += _rules_for_name(entry, shape)
            else:
                rules.append(_rule_for_rows(entry, shape))
        except WorldUsageError as error:
            raise WorldUsageError(f"{written.place}: {error}") from None
    return rules


def _rules_for_name(name: str, shape: Shape) -> list[Rule]:
    """The name is a table's, which may have a dot in it, or else `table.column`, or a path into that column."""
    tables = _tables_named(name, shape)
    if tables:
        return [rule for world, table in tables for rule in _rules_for_table(world, table.name)]
    parts = name.split(".")
    for length in range(len(parts) - 1, 0, -1):
        tables = _tables_named(".".join(parts[:length]), shape)
        if tables:
            column, *path = parts[length:]
            return [
                Rule(world, table.name, "update", table.column(column).name, tuple(path)) for world, table in tables
            ]
    raise _no_table(parts[0], shape)


def _rules_for_table(world: str, table: str) -> Iterator[Rule]:
    """A table that may change may also be created or added to. What guards it is allowed only through `_schema`."""
    yield Rule(world, table)
    for addition in ("table", "column", "index", "constraint", "sequence"):
        yield Rule(world, SCHEMA.name, "insert", where={"type": addition, "table": table})


def _rule_for_rows(entry: Allowance, shape: Shape) -> Rule:
    name = getattr(entry, entry.verb)
    tables = [(world, table) for world, table in _tables_named(name, shape) if entry.world in (None, world)]
    if not tables:
        raise _no_table(name, shape)
    world, table = tables[0]
    where = {table.column(column).name: value for column, value in entry.where.items()}
    to = {table.column(column).name: value for column, value in entry.to.items()}
    return Rule(world, table.name, _OPS[entry.verb], where=where, to=to, most=entry.count)


def _tables_named(name: str, shape: Shape) -> list[tuple[str, Table]]:
    return [(world, table) for (world, _), table in shape.items() if table.name.lower() == name.lower()]


def _no_table(name: str, shape: Shape) -> WorldUsageError:
    return WorldUsageError(f"there is no table {name}. {suggest(name, [table for _, table in shape])}")


class Allowances:
    """Spends each rule's `count` as it excuses changes, so one is made for each comparison."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._times_used: Counter[int] = Counter()

    def excuses(self, change: Change) -> bool:
        """Whether some rule allows this insert or delete."""
        return bool(self._spend(change))

    def concerns(self, change: Change) -> bool:
        return bool(self._for_table(change))

    def free_parts(self, change: Change, column: str) -> list[Pattern]:
        """Return the parts of a column that may hold anything, in any row of the change's table."""
        return [rule.path for rule in self._for_table(change) if rule.column == column]

    def editable_parts(self, change: Change, column: str) -> list[Pattern]:
        """Return the parts of a column that some update may set, in some row of the change's table."""
        return [part for rule in self._for_table(change) if rule.op == "update" for part in rule.parts_of(column)]

    def unexcused(
        self, change: Change, columns: Sequence[str], ignored: Callable[[Change, str], Sequence[Pattern]]
    ) -> list[str]:
        """Return those of an update's columns in which it set more than the rules let it, and than is ignored."""
        if not columns:
            return []
        rules = self._spend(change)
        unexcused = []
        for column in columns:
            parts = [*ignored(change, column), *(part for rule in rules for part in rule.parts_of(column))]
            pieces = differing_pieces((change.before or {}).get(column), change.row.get(column))
            if not all(covers(parts, piece.path) for piece in pieces):
                unexcused.append(column)
        return unexcused

    def _for_table(self, change: Change) -> list[Rule]:
        return [rule for rule in self._rules if (rule.world, rule.table) == (change.world, change.table)]

    def _spend(self, change: Change) -> list[Rule]:
        fitting = [
            index
            for index, rule in enumerate(self._rules)
            if self._times_used[index] != rule.most and rule.fits(change)
        ]
        if change.op != "update":  # one rule is enough, and one with no count costs nothing
            fitting = sorted(fitting, key=lambda index: self._rules[index].most is not None)[:1]
        self._times_used.update(fitting)
        return [self._rules[index] for index in fitting]
