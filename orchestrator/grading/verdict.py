"""Whose fault it is if a graded trial does not pass."""

from orchestrator.agents.conversation import Conversation
from orchestrator.records.data import Call
from orchestrator.records.results import Trial, Verdict
from orchestrator.values import frozen

from .proof import Proved


def verdict_of(proved: Proved, trial: Trial, conversation: Conversation) -> tuple[Verdict, str]:
    if conversation.error:
        return "error", conversation.error
    if call := _write_that_went_elsewhere(proved, trial):
        return "error", (
            f"{call} succeeded and changed nothing, though the same call wrote in the proof\n"
            "The agent holds another store than the world. See that it reads the world's `env` or `path`, and that "
            "nothing overrides them, such as load_dotenv(override=True)."
        )
    if conversation.failure:
        return "failed", conversation.failure
    blame: tuple[tuple[str, Verdict, str], ...] = (
        ("broken", "error", "a check is broken: "),
        ("failed", "failed", ""),
        ("unknown", "unknown", ""),
    )
    for status, verdict, lead in blame:
        if result := next((result for result in trial.checks if result.status == status), None):
            return verdict, f"{lead}{result.name}: {result.detail}"
    return "passed", ""


def _write_that_went_elsewhere(proved: Proved, trial: Trial) -> Call | None:
    """Only a solution's first write counts: a later one may depend on it, and rightly do nothing without it."""
    if trial.changes or trial.others or any(call.changes for call in trial.calls):
        return None
    for reference in proved.references:
        wrote = next((call for call in reference.run.trial.calls if call.changes and call.status == "ok"), None)
        if not (wrote and reference.run.trial.changes):
            continue
        # Exactly the same arguments: a tool may rightly find nothing for "10" where it finds a row for 10.
        same = wrote.tool, frozen(wrote.args), "ok", None
        for call in trial.calls:
            if (call.tool, frozen(call.args), call.status, call.fault) == same:
                return call
    return None
