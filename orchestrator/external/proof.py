"""Proves a scenario as far as can be without tools, and blocks one that needs a world.

Such a scenario could never pass, and its trial would act on the real deployment all the same. So none is run.
"""

from collections.abc import Iterator, Sequence

from orchestrator.contract.checks import Judge, SameAsSolution
from orchestrator.contract.reading import Written
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import Step, saved_names
from orchestrator.errors import InputError
from orchestrator.grading.checking import name_and_goal, underlying
from orchestrator.grading.proof import Proved, unproved_report
from orchestrator.records.data import Call
from orchestrator.records.results import CheckResult, Proof, Trial

from .grading import UNSAVED, grade, scope_of
from .matching import SAME_CALLS
from .visit import Connection, Visit

_NEEDS_A_WORLD = "it needs a world, and an external agent has none"
_LEAVE_IT_OUT = "Choose the scenarios for this agent by name or with --tag, or check its calls and replies instead."
_VACUOUS = """an agent that does nothing passes
Check a call or the reply:  checks: [{called: TOOL}, {reply: {contains: TEXT}}]"""


def _needs(visit: Visit, scenario: Scenario) -> Iterator[str]:
    file = scenario.file
    for key in ("setup", "ready", "faults", "others"):
        yield from (f"{one.place}: {key}" for one in getattr(file, key)[:1])
    for written in file.checks:
        check = underlying(visit, written).preview
        if check.same_as_solution if isinstance(check, SameAsSolution) else getattr(check, "reads_world", True):
            yield f"{written.place}: the check {name_and_goal(visit, written)[0]}"
    steps = [step for solution in scenario.solutions for step in solution]
    for step in steps:
        if step.preview.action not in ("call", "reply", "model_call", "model_says"):
            yield f"{step.place}: a {step.preview.action} step"
    scope = scope_of(scenario).expecting(saved_names([step.raw for step in steps]))
    for part in filter(None, (file.instruction, file.user, *steps, *(underlying(visit, one) for one in file.checks))):
        try:
            part.resolve(scope)
        except InputError:
            yield f"{part.place}: a world's placeholder, or a result of the set-up"


def _unnamed_models(visit: Visit, scenario: Scenario) -> list[str]:
    judged = any(isinstance(underlying(visit, one).preview, Judge) for one in scenario.file.checks)
    wanted = {"user": bool(scenario.file.user), "judge": judged}
    return [role for role in wanted if wanted[role] and not getattr(visit.contract.file.model, role)]


def _as_written(scenario: Scenario, steps: Sequence[Written[Step]]) -> Trial:
    """What an agent would report if it did just these steps. No result is known."""
    trial = Trial(scenario=scenario.name, agent="solution", number=1, messages=scenario.messages(scenario.scope, steps))
    for step in (one.preview for one in steps):
        if step.call:
            trial.calls.append(Call(step.call, step.args, step.expect, turn=len(trial.replies) + 1))
        elif step.reply is not None:
            trial.replies.append(step.reply)
    trial.replies += [""] * (len(trial.messages) - len(trial.replies))
    trial.reply = trial.replies[-1] if trial.replies else ""
    return trial


def _told(lead: str, results: Sequence[CheckResult]) -> str:
    return "\n".join([lead, *(f"{one.name}: {one.detail}" for one in results)])


def _disproof(visit: Visit, scenario: Scenario) -> tuple[Proof, str]:
    if needs := list(_needs(visit, scenario)):
        return "not_ready", "\n".join([_NEEDS_A_WORLD, *needs, _LEAVE_IT_OUT])
    if roles := _unnamed_models(visit, scenario):
        line = f"model: {{{', '.join(f'{role}: MODEL' for role in roles)}}}"
        return "not_ready", f"an external agent's own model cannot be borrowed\nAdd to orch.yaml:  {line}"
    for number, steps in enumerate(scenario.solutions):
        who, trial = f"alternative {number}" if number else "the solution", _as_written(scenario, steps)
        results = [one for one in grade(visit, scenario, trial, True) if one.name != SAME_CALLS]
        if wrong := [one for one in results if one.status == "broken"]:
            return "broken", _told("a check is broken", wrong)
        # A saved result is known only in a trial, and until then stands as it is written.
        wrong = [one for one in results if one.status != "passed" and "${" not in one.detail]
        if wrong := [one for one in wrong if not one.detail.startswith(UNSAVED)]:
            return "unsolvable", _told(f"{who} does not pass the scenario's own checks", wrong)
        if len(trial.calls) > scenario.limits.tool_calls:
            return "unsolvable", f"{who} makes more calls than limits.tool_calls lets an agent make"
    idle = grade(visit, scenario, _as_written(scenario, []), True)
    if wrong := [one for one in idle if one.status == "broken"]:
        return "broken", _told("a check breaks when the agent does nothing, where it should fail", wrong)
    return ("vacuous", _VACUOUS) if all(one.status == "passed" for one in idle) else ("proved", "")


def prove_unaided(connection: Connection, scenario: Scenario) -> Proved:
    report = unproved_report(scenario)
    report.proof, report.detail = _disproof(Visit(connection.contract, scenario.limits), scenario)
    report.calls = sum(bool(step.preview.call) for step in scenario.file.solution)
    return Proved(scenario, [], report)
