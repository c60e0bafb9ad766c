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
            raise CheckFailed("\n".join(filter(None, problems)))


def _unmet(world: World, path: str, wanted: Any) -> str:
    name, _, column = path.rpartition(".")
    if column == "count":
        rows = world.count(name)
        return "" if matches(wanted, rows) else f"{name} has {rows} rows, not {show(wanted)}"
    column = world.table(name).column(column).name
    values = [row.get(column) for row in world.state(name)]
    if any(matches(wanted, value) for value in values):
        return ""
    listed = wanted if isinstance(wanted, list) else [wanted]
    absent = [one for one in listed if not any(matches(one, value) for value in values)]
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
        shown = show([row[0] if len(row) == 1 else row for row in found[:20]], 400)
        if isinstance(self.rows, int):
            if len(found) != self.rows:
                raise CheckFailed(f"expected {self.rows} rows, got {len(found)}: {shown}")
        elif self.rows is not None:
            missing, extra = _unpaired(self.rows, found)
            if missing or extra:
                lines = [f"{len(self.rows) - len(missing)} of {len(self.rows)} rows are as expected"]
                lines += [f"missing     {show(row)}" for row in missing[:10]]
                raise CheckFailed("\n".join(lines + [f"unexpected  {show(dict(row))}" for row in extra[:10]]))
        elif len(found) != 1:
            if not (isinstance(self.equals, list) and _unpaired(self.equals, found) == ([], [])):
                raise CheckFailed(f"expected {show(self.equals)}, got {len(found)} rows: {shown}")
        elif not _is_row(self.equals, found[0]):
            raise CheckFailed(f"expected {show(self.equals)}, got {shown[1:-1]}")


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
    """A mapping may name only some columns and so fit several rows. It gives up its row to one that has no other."""
    owners: dict[int, Any] = {}

    def place(one: Any, tried: set[int]) -> bool:
        fitting = [index for index, row in enumerate(found) if _is_row(one, row)]
        for index in sorted(fitting, key=owners.__contains__):
            if index not in tried:
                tried.add(index)
                if index not in owners or (owners[index] != one and place(owners[index], tried)):
                    owners[index] = one
                    return True
        return False

    missing = [one for one in wanted if not place(one, set())]
    return missing, [row for index, row in enumerate(found) if index not in owners]
