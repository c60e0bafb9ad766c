"""What a model may write in a check, a sequence and a scenario, and the parts from which such lists are built.

A draft is tried before the user has seen it, so these list what is allowed rather than what is forbidden. Nothing on
them runs outside the sandbox, reads a file that the model cannot see, opens the network, stands in for a tool or a
schema, or excuses a failure. `contract_allowlist` does the same for the contract.
"""

import re
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

from orchestrator.formats.sql_guard import sql_tokens
from orchestrator.wording import show

from .actions import Rejected

Validator = Callable[[Any, str], None]
"""Takes a value and its dotted place, and raises `Rejected` unless a model may write it there."""

# What the model is told about the forbidden keys that it is most likely to try.
WHY_FORBIDDEN = {
    **dict.fromkeys(
        ("waive", "probes", "ignore", "may_change", "refusal_may_change"), "only the user can excuse something"
    ),
    **dict.fromkeys(("responses", "sql"), "a model does not stand in for the repo's own tools and schema"),
    **dict.fromkeys(("python", "interpreter"), "it would run outside the sandbox"),
    **dict.fromkeys(("external", "url"), "only the user can say that an agent is deployed elsewhere"),
    "schema": "give `arguments`, or the module:attr of the repo's own schemas",
    "judge": "a judged check cannot be proved",
}
_ROW_STATEMENTS = ("INSERT", "UPDATE", "DELETE")
_RELATIVE_DATE = re.compile(r"\$\{(today|now)[-+\w]*\}")


def keys(*plain: str, **validators: Validator) -> Validator:
    """Allow a mapping with these keys. A `plain` key holds data, which the contract's own validation judges."""
    allowed = [*plain, *validators]

    def validate(value: Any, place: str) -> None:
        for key, item in _require_mapping(value, place).items():
            if key not in allowed:
                why = WHY_FORBIDDEN.get(key, f"you may write: {', '.join(allowed)}")
                raise Rejected(f"{place}.{key} is not yours to write: {why}".lstrip("."))
            if key in validators and item is not None:
                validators[key](item, f"{place}.{key}".lstrip("."))

    return validate


def each_item(validator: Validator) -> Validator:
    """Allow a list of such values, or a single one."""

    def validate(value: Any, place: str) -> None:
        items = value if isinstance(value, list) else [value]
        for index, item in enumerate(items):
            validator(item, f"{place}.{index}")

    return validate


def each_value(validator: Validator) -> Validator:
    """Allow a mapping from any names to such values."""

    def validate(value: Any, place: str) -> None:
        for name, item in _require_mapping(value, place).items():
            if item is not None:
                validator(item, f"{place}.{name}")

    return validate


def _require_mapping(value: Any, place: str) -> Mapping[str, Any]:
    # Text would pass unread here, and a `${…}` in it could then turn into any mapping.
    if not isinstance(value, Mapping):
        raise Rejected(f"{place}: give a JSON object, not {show(value, 60)}")
    return value


def _literal_rows(rows: Any, place: str) -> None:
    if not isinstance(rows, list):
        raise Rejected(f"{place}: give the rows themselves, as a list")


def _row_sql(sql: Any, place: str) -> None:
    if not isinstance(sql, str) or "${" in _RELATIVE_DATE.sub("", sql) or not _only_changes_rows(sql):
        raise Rejected(f"{place}: SQL here is INSERT, UPDATE or DELETE, with no ${{…}} but dates")


def _only_changes_rows(sql: str) -> bool:
    # Engines differ in where a statement ends, so this has to hold for each of them.
    for engine in ("sqlite", "postgres", "mysql"):
        words = [token.text.upper() for token in sql_tokens(sql, engine)]
        for previous, word in pairwise([";", *words]):
            if previous == ";" and word not in (*_ROW_STATEMENTS, ";"):
                return False
    return True


CALL = keys("call", "args", "expect", "save")
CHECK = keys(
    *("name", "world", "same_as_solution", "goal", "state", "query", "equals", "rows", "reply", "turn"),
    *("inserted", "updated", "deleted", "where", "to", "count", "called", "not_called", "args", "status", "after"),
)
SEQUENCE = keys("name", "state", "world", calls=each_item(CALL))
_SOLUTION = each_item(keys("call", "args", "expect", "save", "reply"))
SCENARIO = keys(
    *("instruction", "tags", "rules"),
    setup=each_item(keys("call", "args", "save", "world", rows=each_value(_literal_rows), sql=_row_sql)),
    ready=each_item(CHECK),
    solution=_SOLUTION,
    alternatives=each_item(_SOLUTION),
    checks=each_item(CHECK),
)
