"""Reads an entry of `ready`, `checks` or `goals` as the type of check that its key selects."""

from typing import Annotated, Any

from orchestrator.plugin.checks import Check, Text
from orchestrator.plugin.kinds import Options
from orchestrator.wording import show, suggest

from .reading import Reading, Written, expanded, written


class SameAsSolution(Options):
    """Not a plugin, as it switches a comparison that the grader makes in any case for collateral damage."""

    same_as_solution: bool
    """Whether the agent's changes must equal the solution's."""
    name: Text = ""
    world: str | None = None


class Goal(Options):
    """Not a plugin, as it only points at another check."""

    goal: str
    """One of the contract's `goals`."""
    name: Text = ""
    world: str | None = None


AnyCheck = Check | SameAsSolution | Goal


def waits(check: AnyCheck) -> bool:
    """Return whether a check watches the worlds after the agent has ended."""
    return isinstance(check, Check) and type(check).watch is not Check.watch


def check_types(registry_checks: dict[str, type[Check]]) -> dict[str, type[Options]]:
    """Return every type of check, by the key that selects it."""
    return {"same_as_solution": SameAsSolution, "goal": Goal, **registry_checks}


def parse_check(raw: Any, reading: Reading) -> AnyCheck:
    types = check_types(reading.registry.checks)
    if not isinstance(raw, dict):
        raise reading.place.error(f"a check is a mapping, such as {{called: get_order}}, not {show(raw, 60)}")
    model = types[_selecting_key(raw, types, reading)]
    parse = expanded(model, getattr(model, "quoting", {}))
    check: AnyCheck = parse(raw, reading)
    return check


def _selecting_key(raw: dict[str, Any], types: dict[str, type[Options]], reading: Reading) -> str:
    """Return the one key of a check that says which type it is."""
    candidates = [key for key in raw if key in types]
    keys = []
    for key in candidates:
        # `state` is a check, and could also be an option of another.
        is_option = any(key in types[other].model_fields for other in candidates if other != key)
        if not is_option:
            keys.append(key)
    if len(keys) == 1:
        return keys[0]
    if keys:
        raise reading.place.error(f"{' and '.join(keys)} are separate checks. Start each with its own dash.")
    for key in raw:
        if not any(key in model.model_fields for model in types.values()):
            raise reading.at(raw, key).place.error(f"unknown check {key}. {suggest(key, types)}")
    raise reading.place.error(f"this check does not say what it checks. Add one of: {', '.join(types)}.")


class CheckSlot(Options):
    """Stands in the JSON Schema for the installed types of check."""


WrittenCheck = Annotated[Written[AnyCheck], written(parse_check, CheckSlot)]
