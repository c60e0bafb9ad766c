"""`--redact`: what the reporters get in place of the results.

A field is hidden unless it is listed here, so one that is added later cannot leak. Messages are never searched for
values, as a value can be cut, quoted or reworded on its way into one. They are dropped, and those that explain a
failure are written again from what is kept.
"""

import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

from pydantic import BaseModel

from orchestrator.records import results
from orchestrator.records.data import Call, Change
from orchestrator.records.results import CheckResult, Difference, ModelCall, Report, Trial
from orchestrator.registry import installed

from .figures import STOPS
from .group import ReporterGroup

HIDDEN, CHANGED, DIFFERENT = "[hidden]", "[hidden, changed]", "[hidden, different]"

_TALLY = "passed failed unknown error interval"
_SUMMARY = f"{_TALLY} pass_k calls solution_calls"
_KEPT: dict[type, str] = {
    Report: "version command started now sandbox isolation gate worlds probes scenarios run source plan planned "
    "state_verified inputs model trials agents comparisons min_pass_rate exit_status",
    Trial: "scenario agent number overlay verdict code stopped claim calls changes others checks outcomes turns usage "
    "unknown_tools malformed_arguments started seconds",
    Call: "status code tool_status fault turn changes started seconds",
    Change: "table op world",
    CheckResult: "status code key goal judged differences file line digest",
    Difference: "expected actual columns",
    results.OutcomeResult: "response claim state origin alignment found diagnoses retry_safe",
    results.Diagnosis: "code",
    results.ModelTurn: "by turn model calls fault input_tokens output_tokens started seconds",
    results.Probe: "id suite tool status code waiver",
    results.WorldSummary: "kind tables stand_in",
    results.ScenarioProof: "name proof code file line task tags goals calls",
    results.RunPlan: "scenarios agents trials faults strict shard only",
    results.Usage: "calls input_tokens output_tokens seconds",
    results.Tally: _TALLY,
    results.Summary: _SUMMARY,
    results.AgentSummary: f"{_SUMMARY} scenarios goals tags stopped usage unknown_tools malformed_arguments",
    results.Comparison: "base other difference interval conclusion base_counts other_counts scenarios state_verified",
}
_KEPT_NAMES = {kind: frozenset(names.split()) for kind, names in _KEPT.items()}
_PLAIN_NOTE = re.compile(
    r"auto chose \w+|The reporter \w+ broke: \w+|Regraded [\w-]+: [\d,]+ of [\d,]+ verdicts changed\."
    r"|Trials of [\w-]+ act on the real deployment|Every agent is external, so [\w ]+\."
    r"|Resuming [\w-]+, which has [\d,]+ of [\d,]+ trials?\.|Stopped at the first that did not pass\.[\w ,-]+\."
)


def _blank(value: Any) -> Any:
    if isinstance(value, str):
        return value and HIDDEN
    if isinstance(value, list | tuple):
        return [_blank(item) for item in value]
    return type(value)() if isinstance(value, dict | int | float) else None


def redacted(value: Any) -> Any:
    """A copy of a report, or of any part of one."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return type(value)(map(redacted, value))
    if isinstance(value, dict):
        return {key: redacted(item) for key, item in value.items()}
    if isinstance(value, BaseModel):
        return value.model_copy(update=_parts(value, list(type(value).model_fields)))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **_parts(value, [field.name for field in fields(value)]))
    return value


def _parts(whole: Any, names: list[str]) -> dict[str, Any]:
    kind = next((one for one in type(whole).__mro__ if one in _KEPT or one in _REWRITTEN), object)
    kept = _KEPT_NAMES.get(kind, frozenset())
    parts = {name: (redacted if name in kept else _blank)(getattr(whole, name)) for name in names}
    return parts | _REWRITTEN[kind](whole, parts) if kind in _REWRITTEN else parts


def _name(name: str) -> str:
    """A model can put anything where the name of a tool or an argument belongs."""
    return name if re.fullmatch(r"[\w.:-]{1,80}", name) else HIDDEN


def _call(call: Call | ModelCall, _: dict[str, Any]) -> dict[str, Any]:
    args = {_name(str(name)): HIDDEN for name in call.args} if isinstance(call.args, dict) else HIDDEN
    result = {"result": None if call.result is None else HIDDEN} if isinstance(call, Call) else {}
    return {"tool": _name(call.tool), "args": args, **result}


def _change(change: Change, _: dict[str, Any]) -> dict[str, Any]:
    edited = change.columns if change.before and change.after else []
    return {
        "key": dict.fromkeys(change.key, HIDDEN),
        "before": change.before and dict.fromkeys(change.before, HIDDEN),
        "after": change.after and dict.fromkeys(change.after, HIDDEN) | dict.fromkeys(edited, CHANGED),
    }


def _difference(difference: Difference, parts: dict[str, Any]) -> dict[str, Any]:
    actual = parts["actual"]
    if not (difference.expected and actual and actual.after):
        return {}
    marks = dict.fromkeys(difference.columns, DIFFERENT)
    # A field can differ because the agent left it alone, and must not then look edited.
    before = actual.before and actual.before | {name: DIFFERENT for name in marks if actual.after.get(name) == HIDDEN}
    return {"actual": replace(actual, before=before, after=actual.after | marks)}


def _title(name: str) -> str:
    """A check without a `name` is called by its key and its subject, such as a query or the words of a reply."""
    key, _, subject = name.partition(" ")
    titled = key in ("judge", *installed().checks) or "_" in key
    return f"{key} {HIDDEN}" if subject and titled and key not in ("called", "not_called", "outcome") else name


def _check(check: CheckResult, parts: dict[str, Any]) -> dict[str, Any]:
    lines = []
    for one in check.differences:
        if change := one.actual or one.expected:
            word = "missing" if not one.actual else "differs" if one.expected else "unexpected"
            columns = one.columns or (change.columns if change.op == "update" else [])
            lines.append(f"{word:<12}{change.op} {change.table}" + f": {', '.join(columns)}" * bool(columns))
    return {"name": _title(check.name), "detail": "\n".join(dict.fromkeys(lines)) or parts["detail"]}


def _trial(trial: Trial, parts: dict[str, Any]) -> dict[str, Any]:
    reason = parts["reason"]
    if trial.stopped and trial.stopped != "answered" and reason:
        reason = f"the agent {STOPS[trial.stopped]}: {HIDDEN}"
    outcomes = {whole.name: one for whole, one in zip(trial.outcomes, parts["outcomes"], strict=True)}
    for place, (whole, check) in enumerate(zip(trial.checks, parts["checks"], strict=True), 1):
        # Reporters pair an outcome with its check by name, so two that are hidden must still differ.
        check.name += f" #{place}" * (check.name != whole.name)
        if outcome := outcomes.get(whole.name):
            outcome.name = check.name
            check.detail = check.detail and ("\n".join(one.message for one in outcome.diagnoses) or HIDDEN)
        if whole is results.deciding_check(trial):
            reason = "a check is broken: " * (whole.status == "broken") + f"{check.name}: {check.detail}"
    return {"reason": reason}


def redacted_error(error: str) -> str:
    return error if error in ("", "interrupted") else f"{HIDDEN} Run it again without --redact to read why."


_REWRITTEN: dict[type, Callable[[Any, dict[str, Any]], dict[str, Any]]] = {
    Report: lambda report, _: {"error": redacted_error(report.error), "redacted": True},
    Trial: _trial,
    Call: _call,
    ModelCall: _call,
    Change: _change,
    Difference: _difference,
    CheckResult: _check,
    results.OutcomeResult: lambda outcome, _: {"name": _title(outcome.name)},
    results.Diagnosis: lambda diagnosis, _: {"message": diagnosis.code.replace("_", " ")},
    results.ModelTurn: lambda turn, _: {"given": [{"role": _role(one), "text": HIDDEN} for one in turn.given or ()]},
}


def _role(message: Any) -> str:
    role = message.get("role") if isinstance(message, dict) else None
    return str(role) if role in ("system", "developer", "user", "assistant", "tool") else HIDDEN


class Redacting(ReporterGroup):
    """Gives its reporters copies, so the run that is stored stays whole."""

    def note(self, text: str) -> None:
        plain = match[0] if (match := _PLAIN_NOTE.match(text)) else "A note"
        super().note(text if plain == text else f"{plain}: {HIDDEN}")

    def gated(self, report: Report) -> None:
        super().gated(redacted(report))

    def proved(self, report: Report) -> None:
        super().proved(redacted(report))

    def trial(self, trial: Trial) -> None:
        super().trial(redacted(trial))

    def finish(self, report: Report) -> None:
        super().finish(redacted(report))
