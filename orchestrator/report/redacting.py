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

from orchestrator.errors import Exit
from orchestrator.records import results
from orchestrator.records.codes import CLAIM, COLLATERAL_DAMAGE, SAME_AS_SOLUTION, SOLUTION_CALLS
from orchestrator.records.data import Call, Change
from orchestrator.records.instant import Instant
from orchestrator.records.notes import PublicNote
from orchestrator.records.results import CheckResult, Difference, ModelCall, Report, Trial
from orchestrator.registry import installed

from .causes import outline
from .figures import STOPS
from .group import ReporterGroup

HIDDEN = "[hidden]"
CHANGED = "[hidden, changed]"
DIFFERENT = "[hidden, different]"

_Fields = dict[str, Any]

_TALLY = "passed failed unknown error interval"
_SUMMARY = f"{_TALLY} pass_k calls solution_calls"
_KEPT: dict[type, str] = {
    Report: "version command started now built sandbox isolation gate worlds probes scenarios run source plan planned "
    "state_verified inputs files model trials agents comparisons min_pass_rate exit_status",
    Trial: "scenario agent number overlay verdict code stopped claim calls changes others checks outcomes turns usage "
    "unstruck_faults rejected_calls set_up_rows masked unknown_tools malformed_arguments started seconds instant",
    Instant: "now built",
    Call: "status code tool_status fault turn changes started seconds at",
    Change: "table op world",
    CheckResult: "status code key goal judged differences file line digest",
    Difference: "expected actual columns",
    results.OutcomeResult: "response claim state origin alignment found diagnoses retry_safe",
    results.Masked: "world table column code reason count",
    results.Diagnosis: "code",
    results.ModelTurn: "by turn model calls fault input_tokens output_tokens started seconds",
    results.Probe: "id suite tool status code waiver",
    results.WorldSummary: "kind tables stand_in",
    results.ScenarioProof: "name proof code file line task tags goals calls snapshot tool_changes",
    results.ToolChange: "tool file line",
    results.RunPlan: "scenarios agents trials faults strict shard only clock",
    results.Usage: "calls input_tokens output_tokens seconds",
    results.Tally: _TALLY,
    results.Summary: _SUMMARY,
    results.AgentSummary: f"{_SUMMARY} scenarios goals tags stopped usage unknown_tools malformed_arguments",
    results.Comparison: "base other difference interval conclusion base_counts other_counts scenarios state_verified",
}
_KEPT_NAMES = {kind: frozenset(names.split()) for kind, names in _KEPT.items()}

_CHECKS_WITHOUT_DATA_IN_THE_NAME = (
    # These are named after a tool or a table.
    "called",
    "not_called",
    "outcome",
    # These have a fixed name.
    SAME_AS_SOLUTION,
    COLLATERAL_DAMAGE,
    SOLUTION_CALLS,
    "may_change",
    CLAIM,
)
_ROLES = ("system", "developer", "user", "assistant", "tool")


def redacted(value: Any) -> Any:
    """Return a copy of a report, or of any part of one, with the user's data hidden."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return type(value)(redacted(item) for item in value)
    if isinstance(value, dict):
        return {key: redacted(item) for key, item in value.items()}
    if isinstance(value, BaseModel):
        return value.model_copy(update=_redacted_fields(value, list(type(value).model_fields)))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **_redacted_fields(value, [field.name for field in fields(value)]))
    return value


def redacted_error(error: str, exit_status: int) -> str:
    """Return what is said in place of the error that stopped a command."""
    if not error:
        return ""
    if exit_status == Exit.INTERRUPTED:
        return "interrupted"
    return f"{HIDDEN} Run it again without --redact to read why."


def _redacted_fields(record: Any, names: list[str]) -> _Fields:
    kind = _listed_type(record)
    kept = _KEPT_NAMES.get(kind, frozenset())
    safe = {}
    for name in names:
        value = getattr(record, name)
        safe[name] = redacted(value) if name in kept else _blank(value)
    if kind in _REWRITERS:
        safe |= _REWRITERS[kind](record, safe)
    return safe


def _listed_type(record: Any) -> type:
    """Return the nearest of the record's classes that this module has rules for."""
    for kind in type(record).__mro__:
        if kind in _KEPT or kind in _REWRITERS:
            return kind
    return object


def _blank(value: Any) -> Any:
    """Return a value of the same type that says nothing, except whether a text was empty and how long a list was."""
    if isinstance(value, str):
        return HIDDEN if value else ""
    if isinstance(value, list | tuple):
        return [_blank(item) for item in value]
    if isinstance(value, dict | int | float):
        return type(value)()
    return None


def _identifier(name: str) -> str:
    """Keep a name only if it looks like one. A model can put anything where a tool's or an argument's name belongs."""
    return name if re.fullmatch(r"[\w.:-]{1,80}", name) else HIDDEN


def _check_name(check: CheckResult) -> str:
    """A check without a `name` is called by its key and its subject, such as a query or the words of a reply."""
    if not check.key:
        return _name_without_a_key(check.name)
    if check.goal or check.key in _CHECKS_WITHOUT_DATA_IN_THE_NAME:
        return check.name
    if check.name.startswith(f"{check.key} ") or _may_have_its_own_title(check.key):
        return f"{check.key} {HIDDEN}"
    return check.name


def _may_have_its_own_title(key: str) -> bool:
    """A plugin can word its check's default name freely, which then cannot be told from a name that the user gave."""
    check_type = installed().checks.get(key)
    return check_type is None or not check_type.title.__module__.startswith("orchestrator.")


def _name_without_a_key(name: str) -> str:
    """orch 0.1 stored no key, so the first word stands for it. One with `_` may be that of a missing plugin."""
    key, _, subject = name.partition(" ")
    could_be_a_key = key in installed().checks or "_" in key
    if subject and could_be_a_key and key not in ("called", "not_called", "outcome"):
        return f"{key} {HIDDEN}"
    return name


# Each rewriter gets a record and its fields as they are redacted so far, and returns the fields that it writes anew.


def _rewrite_report(report: Report, safe: _Fields) -> _Fields:
    return {"error": redacted_error(report.error, report.exit_status), "redacted": True}


def _rewrite_trial(trial: Trial, safe: _Fields) -> _Fields:
    reason = safe["reason"]
    if reason and trial.stopped and trial.stopped != "answered":
        reason = f"the agent {STOPS[trial.stopped]}: {HIDDEN}"

    deciding = results.deciding_check(trial)
    for number, (check, safe_check) in enumerate(zip(trial.checks, safe["checks"], strict=True), 1):
        if safe_check.name != check.name:
            # Reporters pair an outcome with its check by name, so two names that are hidden must still differ.
            safe_check.name += f" #{number}"
        for outcome, safe_outcome in zip(trial.outcomes, safe["outcomes"], strict=True):
            if outcome.name != check.name:
                continue
            safe_outcome.name = safe_check.name
            if safe_check.detail:
                safe_check.detail = "\n".join(diagnosis.message for diagnosis in safe_outcome.diagnoses) or HIDDEN
        if check is deciding:
            reason = f"{safe_check.name}: {safe_check.detail}"
            if check.status == "broken":
                reason = f"a check is broken: {reason}"
    return {"reason": reason}


def _rewrite_check(check: CheckResult, safe: _Fields) -> _Fields:
    outlines = dict.fromkeys(outline(difference) for difference in check.differences)
    return {"name": _check_name(check), "detail": "\n".join(outlines) or safe["detail"]}


def _rewrite_outcome(outcome: results.OutcomeResult, safe: _Fields) -> _Fields:
    """This name stands only if the trial has no check of the same name."""
    return {"name": _name_without_a_key(outcome.name)}


def _rewrite_diagnosis(diagnosis: results.Diagnosis, safe: _Fields) -> _Fields:
    return {"message": diagnosis.code.replace("_", " ")}


def _rewrite_call(call: Call | ModelCall, safe: _Fields) -> _Fields:
    rewritten: _Fields = {"tool": _identifier(call.tool), "args": HIDDEN}
    if isinstance(call.args, dict):
        rewritten["args"] = {_identifier(str(name)): HIDDEN for name in call.args}
    if isinstance(call, Call):
        rewritten["result"] = None if call.result is None else HIDDEN
    return rewritten


def _rewrite_change(change: Change, safe: _Fields) -> _Fields:
    before = _hidden_row(change.before)
    after = _hidden_row(change.after)
    if before and after:
        after |= dict.fromkeys(change.columns, CHANGED)
    return {"key": _hidden_row(change.key), "before": before, "after": after}


def _hidden_row(row: _Fields | None) -> _Fields | None:
    if row is None:
        return None
    return dict.fromkeys(row, HIDDEN)


def _rewrite_difference(difference: Difference, safe: _Fields) -> _Fields:
    actual = safe["actual"]
    if not (difference.expected and actual and actual.after):
        return {}
    after = actual.after | dict.fromkeys(difference.columns, DIFFERENT)
    before = actual.before
    if before:
        # A field can differ because the agent left it alone, and must not then look edited.
        left_alone = [name for name in difference.columns if actual.after.get(name) == HIDDEN]
        before = before | dict.fromkeys(left_alone, DIFFERENT)
    return {"actual": replace(actual, before=before, after=after)}


def _rewrite_model_turn(turn: results.ModelTurn, safe: _Fields) -> _Fields:
    return {"given": [{"role": _role(message), "text": HIDDEN} for message in turn.given or ()]}


def _role(message: Any) -> str:
    if isinstance(message, dict) and message.get("role") in _ROLES:
        return str(message["role"])
    return HIDDEN


_REWRITERS: dict[type, Callable[[Any, _Fields], _Fields]] = {
    Report: _rewrite_report,
    Trial: _rewrite_trial,
    CheckResult: _rewrite_check,
    results.OutcomeResult: _rewrite_outcome,
    results.Diagnosis: _rewrite_diagnosis,
    Call: _rewrite_call,
    ModelCall: _rewrite_call,
    Change: _rewrite_change,
    Difference: _rewrite_difference,
    results.ModelTurn: _rewrite_model_turn,
}


class Redacting(ReporterGroup):
    """Gives its reporters redacted copies, so the run that is stored stays whole."""

    def note(self, text: str) -> None:
        if not isinstance(text, PublicNote):
            super().note(f"A note: {HIDDEN}")
        elif text == text.public:
            super().note(text)
        else:
            super().note(f"{text.public}: {HIDDEN}")

    def gated(self, report: Report) -> None:
        super().gated(redacted(report))

    def proved(self, report: Report) -> None:
        super().proved(redacted(report))

    def trial(self, trial: Trial) -> None:
        super().trial(redacted(trial))

    def finish(self, report: Report) -> None:
        super().finish(redacted(report))
