"""Checks on the rows that the agent changed."""

from typing import Any, ClassVar

from pydantic import Field

from orchestrator.plugin import Change, Check, CheckFailed, Evidence, Row, matches, show


class _Rows(Check):
    op: ClassVar[str]
    reads_rows = False

    where: dict[str, Any] = {}
    """Values that one row has, all at once. For an update or a delete, the values that it had."""
    count: int | None = Field(None, ge=0)
    """Exactly this many such rows. By default, at least one."""

    def _new_values(self) -> Row:
        return {}

    def verify(self, evidence: Evidence) -> None:
        world = evidence.world[evidence.world.name]
        table = world.table(getattr(self, self.key))
        where, to = ({table.column(c).name: v for c, v in part.items()} for part in (self.where, self._new_values()))

        def differences(change: Change) -> list[str]:
            return [
                f"{column}: expected {show(wanted)}, got {show(row.get(column))}"
                for row, values in ((change.before or change.row, where), (change.row, to))
                for column, wanted in values.items()
                if not matches(wanted, row.get(column))
            ]

        candidates = [change for change in world.changes() if (change.table, change.op) == (table.name, self.op)]
        fitting = [change for change in candidates if not differences(change)]
        if len(fitting) == self.count or (self.count is None and fitting):
            return
        described = (f" with {show(where)}" if where else "") + (f" to {show(to)}" if to else "")
        wanted = "at least 1" if self.count is None else self.count
        lines = [f"expected {wanted} {self.key} in {table.name}{described}, found {len(fitting)}"]
        for change in fitting[:5] or sorted(candidates, key=lambda change: len(differences(change)))[:1]:
            lines += [str(change), *(f"  {difference}" for difference in differences(change))]
        raise CheckFailed("\n".join(lines))


class Inserted(_Rows):
    key = "inserted"
    op = "insert"

    inserted: str
    """A table."""


class Updated(_Rows):
    key = "updated"
    op = "update"

    updated: str
    """A table."""
    to: dict[str, Any] = {}
    """Values that the same row has now."""

    def _new_values(self) -> Row:
        return self.to


class Deleted(_Rows):
    key = "deleted"
    op = "delete"

    deleted: str
    """A table."""
