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
    return f"no row of {name} has {column} = {' or '.join(map(show, absent))}; it has {show(values[-20:])}" * bool(
        absent
    )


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
            if not (found and isinstance(self.equals, list) and _unpaired(self.equals, found) == ([], [])):
                raise CheckFailed(f"expected {show(self.equals)}, got {len(found)} rows: {shown}")
        elif not _is_row(self.equals, found[0]):
            raise CheckFailed(f"expected {show(self.equals)}, got {shown[1:-1]}")


def _is_row(wanted: Any, row: Any) -> bool:
    if len(row) == 1 and matches(wanted, row[0]):
        return True
    if isinstance(wanted, dict):
        is_json_value = len(row) == 1 and isinstance(row[0], dict)
        return not is_json_value and all([matches(value, row[name]) for name, value in wanted.items()])  # noqa: C419
    return isinstance(wanted, list) and matches(wanted, tuple(row))


def _unpaired(wanted: Sequence[Any], found: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    missing, extra = [], list(found)
    # The most specific first, so that a looser one does not take its row.
    for one in sorted(wanted, key=lambda one: -len(one) if isinstance(one, dict | list) else -1):
        index = next((index for index, row in enumerate(extra) if _is_row(one, row)), None)
        if index is None:
            missing.append(one)
        else:
            del extra[index]
    return missing, extra
