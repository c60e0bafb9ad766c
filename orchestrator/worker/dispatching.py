"""One function that takes a tool's name and its arguments."""

from __future__ import annotations

import inspect
import re
from collections.abc import Collection
from typing import Any

from . import entries
from .values import parsed_json


def describe(parameters: list[inspect.Parameter], injected: Collection[str], entry: str) -> dict[str, Any]:
    """Which parameter is the name, and which the arguments: a mapping, JSON text, or with None, keywords."""
    named = [
        one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD) and one.name not in injected
    ]
    if not named:
        raise entries.Unreachable(f"{entry} does not take a tool's name")
    name = next((one for one in named if "name" in one.name), named[0])
    rest = [one for one in named if one is not name]
    arguments = next((one for one in rest if re.search("arg|input|param|payload", one.name)), None)
    spreads = any(one.kind is one.VAR_KEYWORD for one in parameters)
    arguments = arguments or (None if spreads or not rest else rest[0])
    as_text = arguments is not None and (arguments.annotation in (str, "str") or "json" in arguments.name)
    return {"name": name.name, "arguments": arguments and arguments.name, "as_text": as_text}


def call_made(dispatch: dict[str, Any], named: dict[str, Any], hidden: Collection[str]) -> tuple[str, dict[str, Any]]:
    """The tool and the arguments in a call of the dispatcher."""
    if dispatch["arguments"] is None:
        args = {key: value for key, value in named.items() if key != dispatch["name"] and key not in hidden}
    else:
        args = parsed_json(named.get(dispatch["arguments"]) or {})
    return str(named.get(dispatch["name"])), args if isinstance(args, dict) else {"*": args}
