"""What a scenario needs that a deployed agent cannot give it.

Such a scenario could never pass, and its trials would act on the real deployment all the same. So it is blocked.
"""

from collections.abc import Iterator
from typing import Any

from orchestrator.contract.checks import SameAsSolution, waits
from orchestrator.contract.load import Contract
from orchestrator.contract.reading import Written
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.scope import Scope
from orchestrator.contract.steps import saved_names
from orchestrator.errors import InputError

from .entries import check_entries

_ACTIONS_WITHOUT_A_WORLD = ("call", "reply", "model_call", "model_says")


def parts_that_need_a_world(contract: Contract, scenario: Scenario, scope: Scope) -> Iterator[str]:
    """Name each, after its file and line. `scope` is that of a lease with no worlds."""
    file = scenario.file
    for key in ("setup", "ready", "faults", "others"):
        parts = getattr(file, key)
        if parts:
            yield f"{parts[0].place}: {key}"

    entries = check_entries(contract, scenario)
    for index, written in enumerate(file.checks):
        if isinstance(written.preview, SameAsSolution):
            if written.preview.same_as_solution:
                yield f"{written.place}: the check {written.preview.name or 'same_as_solution'}"
        elif entries[index].preview.reads_world or waits(entries[index].preview):
            yield f"{written.place}: the check {entries[index].name}"

    steps = [step for solution in scenario.solutions for step in solution]
    for step in steps:
        if step.preview.action not in _ACTIONS_WITHOUT_A_WORLD:
            yield f"{step.place}: a {step.preview.action} step"

    with_saved_names = scope.expecting(saved_names([step.raw for step in steps]))
    texts: list[Written[Any]] = [text for text in (file.instruction, file.user) if text]
    for part in [*texts, *steps, *(entry.target for entry in entries.values())]:
        try:
            part.resolve(with_saved_names)
        except InputError:
            yield f"{part.place}: a world's placeholder, or a result of the set-up"


def roles_without_a_model(contract: Contract, scenario: Scenario) -> list[str]:
    """Return the roles that the scenario uses and the contract names no model for."""
    roles = []
    if scenario.file.user and not contract.file.model.user:
        roles.append("user")
    is_judged = any(entry.preview.needs_model for entry in check_entries(contract, scenario).values())
    if is_judged and not contract.file.model.judge:
        roles.append("judge")
    return roles
