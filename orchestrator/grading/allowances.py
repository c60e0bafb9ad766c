"""`may_change`: what an agent may change besides what the solution does."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestrator.contract.scenario import Allowance, Scenario
from orchestrator.contract.scope import Scope
from orchestrator.errors import WorldUsageError
from orchestrator.lease.lease import Shape
from orchestrator.records.data import Change, Row, Table
from orchestrator.values import matches
from orchestrator.wording import suggest

_OPS = {"inserted": "insert", "updated": "update", "deleted": "delete"}


@dataclass(frozen=True)
class Rule:
    """One entry of `may_change`, with its names as the tables have them."""

    world: str
    table: str
    op: str | None = None
    column: str | None = None
    where: Row = field(default_factory=dict)
    to: Row = field(default_factory=dict)
    most: int | None = None

    def fits(self, change: Change) -> bool:
        if (change.world, change.table) != (self.world, self.table) or self.op not in (None, change.op):
            return False
        return _has(change.before or change.row, self.where) and _has(change.row, self.to)

    def lets_set(self, column: str) -> bool:
        if self.column:
            return column == self.column
        return not self.to or column in self.to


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
    """The name is a table's, which may have a dot in it, or else is `table.column`."""
    tables = _tables_named(name, shape)
    if tables:
        return [Rule(world, table.name) for world, table in tables]
    table_name, _, column = name.rpartition(".")
    tables = _tables_named(table_name, shape)
    if not tables:
        raise _no_table(table_name or name, shape)
    return [Rule(world, table.name, "update", table.column(column).name) for world, table in tables]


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

    def may_set(self, change: Change, column: str) -> bool:
        """Whether some rule lets an update set this column in some row of the change's table."""
        for rule in self._rules:
            if (rule.world, rule.table, rule.op) == (change.world, change.table, "update") and rule.lets_set(column):
                return True
        return False

    def unexcused(self, change: Change, columns: Sequence[str]) -> list[str]:
        """Return those of an update's columns that no rule lets it set."""
        if not columns:
            return []
        rules = self._spend(change)
        return [column for column in columns if not any(rule.lets_set(column) for rule in rules)]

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
