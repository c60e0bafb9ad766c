"""Counts an agent's calls to tools that do not exist, and those whose arguments do not fit."""

from collections.abc import Mapping
from typing import Any

from orchestrator.lease.lease import Lease
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.models.gateway import Gateway
from orchestrator.records.results import Trial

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


def count_slips(testbed: SandboxTestbed, lease: Lease, gateway: Gateway, trial: Trial) -> None:
    """A call that succeeded was good enough, and one that met a fault is not the agent's doing."""
    garbled = [turn.calls[0].args for turn, _ in gateway.offered if turn.fault and turn.calls]
    for call in trial.calls:
        if call.status != "ok" and not call.fault and call.args not in garbled:
            if lease.tools.unknown(call.tool):
                trial.unknown_tools += 1
            elif misfits(call.args, testbed.toolbox.found.get(call.tool, {}).get("schema") or {}):
                trial.malformed_arguments += 1
    # A framework turns most of these away before they reach a tool, so only the gateway sees them.
    made = [(call, prompt.tools) for turn, prompt in gateway.offered if not turn.fault for call in turn.calls]
    unknown = sum(call.tool not in tools for call, tools in made)
    wrong = sum(
        not isinstance(call.args, dict) or misfits(call.args, tools[call.tool])
        for call, tools in made
        if call.tool in tools
    )
    trial.unknown_tools, trial.malformed_arguments = (
        max(trial.unknown_tools, unknown),
        max(trial.malformed_arguments, wrong),
    )
