"""Counts an agent's calls to tools that do not exist, and those whose arguments do not fit."""

from collections.abc import Mapping
from typing import Any

from orchestrator.lease.lab import Lab
from orchestrator.lease.lease import Lease
from orchestrator.plugin.results import Trial

_TYPES: dict[type, tuple[str, ...]] = {
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    str: ("string",),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
}


def _fits(value: Any, schema: Any) -> bool:
    if not isinstance(schema, Mapping):
        return True
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return any(_fits(value, option) for option in options)
    declared = schema.get("type", [])
    types = {declared} if isinstance(declared, str) else set(declared)
    whole = isinstance(value, float) and value.is_integer()
    typed = not types or not types.isdisjoint(_TYPES.get(int if whole else type(value), types))
    return typed and value in schema.get("enum", [value])


def misfits(args: Mapping[str, Any], schema: Mapping[str, Any]) -> bool:
    """By the names, types and choices of the arguments themselves; what lies within one is the tool's business."""
    known, required = schema.get("properties") or {}, schema.get("required") or ()
    given = {name: value for name, value in args.items() if value is not None or name in required}
    stray = bool(known) and not schema.get("additionalProperties") and not args.keys() <= known.keys()
    return stray or not args.keys() >= set(required) or not all(_fits(v, known.get(n)) for n, v in given.items())


def count_slips(lab: Lab, lease: Lease, trial: Trial) -> None:
    """A call that succeeded was good enough, and one that met a fault is not the agent's doing."""
    for call in trial.calls:
        if call.status != "ok" and not call.fault:
            if lease.tools.unknown(call.tool):
                trial.unknown_tools += 1
            elif misfits(call.args, lab.toolbox.found.get(call.tool, {}).get("schema") or {}):
                trial.malformed_arguments += 1
