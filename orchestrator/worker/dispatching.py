"""Works with a dispatcher: one function that takes a tool's name and its arguments."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Collection
from typing import Any

from . import entries
from .signatures import VARIADIC
from .values import parsed_json


def describe(parameters: list[inspect.Parameter], injected: Collection[str], entry: str) -> dict[str, Any]:
    """Say which parameter takes the tool's `name`, which its `arguments`, and whether it takes them `as_text`.

    `arguments` is None if the dispatcher takes them as keywords.
    """
    named = [parameter for parameter in parameters if parameter.kind not in VARIADIC and parameter.name not in injected]
    if not named:
        raise entries.Unreachable(f"{entry} does not take a tool's name")
    name = _first_matching(named, "name") or named[0]
    others = [parameter for parameter in named if parameter is not name]
    arguments = _first_matching(others, "arg|input|param|payload")
    takes_keywords = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    if arguments is None and others and not takes_keywords:
        arguments = others[0]
    if arguments is None:
        return {"name": name.name, "arguments": None, "as_text": False}
    as_text = arguments.annotation in (str, "str") or "json" in arguments.name
    return {"name": name.name, "arguments": arguments.name, "as_text": as_text}


def _first_matching(parameters: list[inspect.Parameter], pattern: str) -> inspect.Parameter | None:
    for parameter in parameters:
        if re.search(pattern, parameter.name):
            return parameter
    return None


def arguments_for(dispatch: dict[str, Any], tool: str, args: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords that make the dispatcher call this tool."""
    if dispatch["arguments"] is None:
        return {**args, dispatch["name"]: tool}
    packed = json.dumps(args) if dispatch["as_text"] else args
    return {dispatch["arguments"]: packed, dispatch["name"]: tool}


def call_made(dispatch: dict[str, Any], named: dict[str, Any], hidden: Collection[str]) -> tuple[str, dict[str, Any]]:
    """Return the tool and its arguments, given the arguments of a call to the dispatcher."""
    tool = str(named.get(dispatch["name"]))
    if dispatch["arguments"] is None:
        return tool, {key: value for key, value in named.items() if key != dispatch["name"] and key not in hidden}
    args = parsed_json(named.get(dispatch["arguments"]) or {})
    if isinstance(args, dict):
        return tool, args
    return tool, {"*": args}
