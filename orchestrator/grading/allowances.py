"""`may_change`: what an agent may change besides what the solution does."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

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
    world: str
    table: str
    op: str | None = None
    column: str | None = None
    where: Row | None = None
    to: Row | None = None
    most: int | None = None

    def fits(self, change: Change) -> bool:
        pairs = ((change.before or change.row, self.where), (change.row, self.to))
        values_fit = all(
            matches(value, row.get(name)) for row, values in pairs for name, value in (values or {}).items()
        )
        return (change.world, change.table) == (self.world, self.table) and self.op in (None, change.op) and values_fit


def read_rules(scenario: Scenario, scope: Scope, shape: Shape) -> list[Rule]:
    """Raises `WorldUsageError` for a table or column that does not exist."""
    rules = []
    for written in scenario.file.may_change:
        entry = written.resolve(scope)
        try:
            rules += _named(entry, shape) if isinstance(entry, str) else _described(entry, shape)
        except WorldUsageError as error:
            raise WorldUsageError(f"{written.place}: {error}") from None
    return rules


def _tables(name: str, shape: Shape, world: str | None = None) -> list[tuple[str, Table]]:
    return [(w, table) for (w, one), table in shape.items() if one.lower() == name.lower() and world in (None, w)]


def _no_table(name: str, shape: Shape) -> WorldUsageError:
    return WorldUsageError(f"there is no table {name}. {suggest(name, [table for _, table in shape])}")


def _named(name: str, shape: Shape) -> list[Rule]:
    table_name, _, column = name.rpartition(".")
    rules = [Rule(world, table.name) for world, table in _tables(name, shape)] or [
        Rule(world, table.name, "update", table.column(column).name) for world, table in _tables(table_name, shape)
    ]
    if not rules:
        raise _no_table(table_name or name, shape)
    return rules


def _described(entry: Allowance, shape: Shape) -> list[Rule]:
    name = getattr(entry, entry.verb)
    for world, table in _tables(name, shape, entry.world):
        where, to = ({table.column(c).name: value for c, value in part.items()} for part in (entry.where, entry.to))
        return [Rule(world, table.name, _OPS[entry.verb], None, where, to, entry.count)]
    raise _no_table(name, shape)


class Allowances:
    """Spends each rule's `count` as it excuses changes, so one is made for each comparison."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._used: Counter[int] = Counter()

    def _spend(self, change: Change) -> list[Rule]:
        fitting = [(i, rule) for i, rule in enumerate(self._rules) if self._used[i] != rule.most and rule.fits(change)]
        if change.op != "update":
            fitting = sorted(fitting, key=lambda pair: pair[1].most is not None)[:1]
        self._used.update(index for index, _ in fitting)
        return [rule for _, rule in fitting]

    def excuses(self, change: Change) -> bool:
        """For an insert or a delete."""
        return bool(self._spend(change))

    def may_set(self, change: Change, column: str) -> bool:
        """Whether some rule lets an update set this column in some row."""
        return any(
            (rule.world, rule.table, rule.op) == (change.world, change.table, "update")
            and column in ([rule.column] if rule.column else rule.to or [column])
            for rule in self._rules
        )

    def unexcused(self, change: Change, columns: Sequence[str]) -> list[str]:
        """For an update: those of the columns that no rule lets it set."""
        rules = self._spend(change) if columns else []
        scopes = [[rule.column] if rule.column else rule.to or columns for rule in rules]
        return [column for column in columns if not any(column in scope for scope in scopes)]
