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
    """Whether a check watches the worlds after the agent has ended."""
    return isinstance(check, Check) and type(check).watch is not Check.watch


def check_types(registry_checks: dict[str, type[Check]]) -> dict[str, type[Options]]:
    return {"same_as_solution": SameAsSolution, "goal": Goal, **registry_checks}


def parse_check(raw: Any, reading: Reading) -> AnyCheck:
    types = check_types(reading.registry.checks)
    if not isinstance(raw, dict):
        raise reading.place.error(f"a check is a mapping, such as {{called: get_order}}, not {show(raw, 60)}")
    named = [key for key in raw if key in types]
    # `state` is a check, and could also be an option of another.
    keys = [key for key in named if not any(key != other and key in types[other].model_fields for other in named)]
    if len(keys) > 1:
        raise reading.place.error(f"{' and '.join(keys)} are separate checks. Start each with its own dash.")
    if not keys:
        options = {field for model in types.values() for field in model.model_fields}
        stray = next((key for key in raw if key not in options), None)
        if stray is None:
            raise reading.place.error(f"this check does not say what it checks. Add one of: {', '.join(types)}.")
        raise reading.at(raw, stray).place.error(f"unknown check {stray}. {suggest(stray, types)}")
    model = types[keys[0]]
    check: AnyCheck = expanded(model, getattr(model, "quoting", {}))(raw, reading)
    return check


class CheckSlot(Options):
    """Stands in the JSON Schema for the installed types of check."""


WrittenCheck = Annotated[Written[AnyCheck], written(parse_check, CheckSlot)]
