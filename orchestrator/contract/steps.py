"""Steps: the entries of `build`, `setup`, `solution` and a sequence's `calls`."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from orchestrator.formats.quoting import as_shell, as_sql
from orchestrator.formats.text import Encoding
from orchestrator.plugin.checks import Text
from orchestrator.wording import suggest

from .document import children
from .fields import Entry, Inject, Section, exactly_one
from .paths import DiskPath, respelt
from .reading import Written, expanded, written

WORLD_ACTIONS = ("sql", "file", "rows", "run", "entry", "python", "call")
"""The actions that act on a world. The others are what the agent says, so only a solution has them."""
ACTIONS = (*WORLD_ACTIONS, "reply", "model_call", "model_says")
_GOES_WITH = {
    "inject": ("entry",),
    "args": ("call", "entry", "model_call"),
    "encoding": ("file", "rows"),
    "expect": ("call",),
    "save": ("call", "entry", "python"),
}


def _rows_or_file(value: Any) -> Any:
    is_rows = isinstance(value, list) and all(isinstance(row, dict) for row in value)
    if not is_rows and not isinstance(value, str):
        raise ValueError("should be a list of rows, each a mapping of columns to values, or a CSV or JSON file")
    return value


RowsOrFile = Annotated[
    Any, BeforeValidator(_rows_or_file, json_schema_input_type=str | list[dict[str, Any]]), AfterValidator(respelt)
]


class Step(Section):
    sql: str | None = None
    """A script for the world."""
    file: DiskPath | None = None
    """SQL, dumps or a database file, by a glob, in natural order."""
    rows: dict[str, RowsOrFile] | None = None
    """Rows for each table: a list, or a CSV or JSON file."""
    run: str | None = None
    """A shell command, in the agent's runtime."""
    entry: Entry | None = None
    """`module:function`, in the agent's runtime."""
    python: str | None = None
    """`file.py:function`, which is given the world handle."""
    call: str | None = None
    """A tool of the contract."""
    reply: Text | None = None
    """In a solution: what the agent says. It ends the turn."""
    model_call: str | None = None
    """In a solution: a call of the model's that is no tool of the contract, such as a handoff. The proof skips it."""
    model_says: Any = None
    """In a solution: an answer of the model's, as text or JSON, that is not the reply. The proof skips it."""

    args: dict[str, Any] = {}
    inject: Inject = {}
    """For `entry`: parameters that are supplied as a tool's are."""
    encoding: Encoding | None = None
    """For `file` and `rows`: the encoding of the files, if they are not Unicode."""
    expect: Literal["ok", "refused"] = "ok"
    save: str | None = None
    """A name by which `${…}` reaches the result."""
    world: str | None = None

    @property
    def action(self) -> str:
        return exactly_one(self, "a step", ACTIONS)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        action = self.action
        for key, actions in _GOES_WITH.items():
            if key in self.model_fields_set and action not in actions:
                raise ValueError(f"{key} goes with {' or '.join(actions)}, not with {action}")
        if self.python and not re.fullmatch(r".+\.py:\w+", self.python):
            raise ValueError(f"python: {self.python} is not of the form file.py:function")
        if self.save is not None and not self.save.isidentifier():
            raise ValueError(f"save: {self.save} is not a plain name, such as order")
        return self


WrittenStep = Annotated[Written[Step], written(expanded(Step, {"sql": as_sql, "run": as_shell}), Step)]


def saved_names(data: Any) -> dict[str, None]:
    """Return the names that the steps anywhere in a document save, as `Scope.expecting` takes them."""
    if isinstance(data, dict) and isinstance(data.get("save"), str):
        return {data["save"]: None}
    names: dict[str, None] = {}
    for child in children(data):
        names.update(saved_names(child))
    return names


def require_known(name: str | None, known: Any, what: str, written: Written[Any]) -> None:
    """Raise an error if `written` gives a name that is not among the `known` ones."""
    if name is not None and name not in known:
        raise written.place_of(name).error(f"the contract has no {what} {name}. {suggest(name, known)}")


def check_steps(
    steps: Sequence[Written[Any]], tools: Any, worlds: Any, allowed: tuple[str, ...] = WORLD_ACTIONS
) -> None:
    """Check that each step has an `allowed` action, and names only tools and worlds that exist."""
    for step in steps:
        action = step.preview.action
        if action not in allowed:
            raise step.place.error(f"a {action} step cannot be used here; use {', '.join(allowed)}")
        if action in ("sql", "file", "rows") and not worlds:
            raise step.place.error(f"a {action} step needs a world, and the contract has none")
        require_known(step.preview.call, tools, "tool", step)
        require_known(step.preview.world, worlds, "world", step)
