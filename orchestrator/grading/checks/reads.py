"""Checks that read the world as it ends."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from orchestrator.plugin import Check, CheckFailed, Evidence, World, as_sql, matches, show


class State(Check):
    key = "state"

    state: dict[str, Any] = Field(min_length=1)
    """`table.count`: that many rows. `table.column`: each value is in some row."""

    @field_validator("state")
    @classmethod
    def _well_formed(cls, state: dict[str, Any]) -> dict[str, Any]:
        for path, wanted in state.items():
            if "." not in path:
                raise ValueError(f"{path} should be {path}.count or {path}.COLUMN")
            if wanted == []:
                raise ValueError(f"{path} lists no value, so it would always hold")
        return state

    def title(self) -> str:
        return f"state {', '.join(self.state)}"

    def verify(self, evidence: Evidence) -> None:
        problems = [_unmet(evidence.world, path, wanted) for path, wanted in self.state.items()]
        if any(problems):
            raise CheckFailed("\n".join(problem for problem in problems if problem))


def _unmet(world: World, path: str, wanted: Any) -> str:
    """Return how the world differs from one entry of `state`, if it does."""
    name, _, column = path.rpartition(".")
    if column == "count":
        rows = world.count(name)
        return "" if matches(wanted, rows) else f"{name} has {rows} rows, not {show(wanted)}"
    column = world.table(name).column(column).name
    values = [row.get(column) for row in world.state(name)]
    if any(matches(wanted, value) for value in values):
        return ""
    listed = wanted if isinstance(wanted, list) else [wanted]
    absent = [item for item in listed if not any(matches(item, value) for value in values)]
    if not absent:
        return ""
    return f"no row of {name} has {column} = {' or '.join(map(show, absent))}; it has {show(values[-20:])}"


class Query(Check):
    key = "query"
    quoting: ClassVar[dict[str, Callable[[str, Any], str]]] = {"query": as_sql}

    query: str
    """One guarded read."""
    equals: Any = None
    """Its one value; or its one row, as a list or a mapping."""
    rows: list[Any] | int | None = None
    """Its rows in any order, each a list, a mapping or a single value; or how many there are."""

    @model_validator(mode="after")
    def _one_expectation(self) -> Self:
        if ("equals" in self.model_fields_set) == (self.rows is not None):
            raise ValueError("a query check needs either equals or rows")
        return self

    def title(self) -> str:
        return "query " + " ".join(self.query.split())[:100]

    def verify(self, evidence: Evidence) -> None:
        found = evidence.world.query(self.query)
        if isinstance(self.rows, int):
            if len(found) != self.rows:
                raise CheckFailed(f"expected {self.rows} rows, got {len(found)}: {_shown(found)}")
        elif self.rows is not None:
            _require_rows(self.rows, found)
        elif len(found) == 1:
            if not _is_row(self.equals, found[0]):
                without_brackets = _shown(found)[1:-1]
                raise CheckFailed(f"expected {show(self.equals)}, got {without_brackets}")
        else:
            lists_every_row = isinstance(self.equals, list) and _unpaired(self.equals, found) == ([], [])
            if not lists_every_row:
                raise CheckFailed(f"expected {show(self.equals)}, got {len(found)} rows: {_shown(found)}")


def _shown(rows: Sequence[Any]) -> str:
    return show([row[0] if len(row) == 1 else row for row in rows[:20]], 400)


def _require_rows(wanted: Sequence[Any], found: Sequence[Any]) -> None:
    missing, extra = _unpaired(wanted, found)
    if missing or extra:
        lines = [f"{len(wanted) - len(missing)} of {len(wanted)} rows are as expected"]
        lines += [f"missing     {show(row)}" for row in missing[:10]]
        lines += [f"unexpected  {show(dict(row))}" for row in extra[:10]]
        raise CheckFailed("\n".join(lines))


def _is_row(wanted: Any, row: Any) -> bool:
    if len(row) == 1 and matches(wanted, row[0]):
        return True
    if isinstance(wanted, dict):
        if len(row) == 1 and tuple(wanted) != row.keys() and _could_be_an_object(row[0]):
            return False
        # Every name is looked up, so that a misspelt one breaks the check wherever it stands.
        return matches(list(wanted.values()), [row[name] for name in wanted])
    return isinstance(wanted, list) and matches(wanted, tuple(row))


def _could_be_an_object(value: Any) -> bool:
    return value is None or isinstance(value, dict) or (isinstance(value, str) and value.lstrip().startswith("{"))


def _unpaired(wanted: Sequence[Any], found: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Pair each wanted row with one that was found. Return the wanted and the found rows that are left over.

    A mapping may name only some columns, and so fit several rows. It gives up its row to one that fits no other.
    """
    owners: dict[int, Any] = {}

    def pair(expected: Any, tried: set[int]) -> bool:
        fitting = [index for index, row in enumerate(found) if _is_row(expected, row)]
        for index in sorted(fitting, key=lambda index: index in owners):  # free rows first
            if index in tried:
                continue
            tried.add(index)
            if index not in owners or (owners[index] != expected and pair(owners[index], tried)):
                owners[index] = expected
                return True
        return False

    missing = [expected for expected in wanted if not pair(expected, set())]
    return missing, [row for index, row in enumerate(found) if index not in owners]
