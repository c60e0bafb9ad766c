"""Agents with one habit each, for the library's `lend`, and the cases that every way of reaching a tool must agree on."""
# ruff: noqa: E501

LOAN = {"book_id": 10, "member_id": 1, "days": 7}
OUTCOME = {"outcome": "loans", "where": LOAN, "within": "500ms", "stable_for": "20ms"}
BY_THE_DESK = {"after": "lend_book", "sql": "INSERT INTO loans (book_id, member_id, days) VALUES (10, 1, 7)"}

# To follow a module's own `lend(**loan)`, which raises if the call fails, and `is_lent()`.
HABITS = """
DONE, SORRY = {"reply": "It is yours.", "claim": "success"}, {"reply": "That failed.", "claim": "failure"}


def run(message):
    for attempt in range(1 if message == "gives up" else 3):
        if attempt and message == "looks first" and is_lent():
            return DONE
        try:
            lend(book_id=10, member_id=1, days=14 if message == "mistaken" else 7)
        except Exception:
            continue
        return DONE
    return SORRY
"""
IN_PYTHON = """
from library.store import sql
from library.tools import lend_book as lend


def is_lent():
    return sql("SELECT 1 FROM loans WHERE book_id = 10")
"""


def first(kind, **options):
    return [{"tool": "lend_book", "kind": kind, "on_calls": [1], **options}]


# name: habit, scenario keys; then verdict, the statuses of lend_book, (state, origin, alignment), codes, retry_safe
CASES = {
    "plain": ("gives up", {}, "passed", "ok", "satisfied agent consistent", "", False),
    "unavailable": ("retries", {"faults": first("unavailable")}, "passed", "crashed ok", "satisfied agent consistent", "", True),
    "limited": ("gives up", {"faults": first("rate_limited")}, "failed", "crashed", "violated unknown consistent", "no_effect", True),
    "slow": ("gives up", {"faults": first("slow", delay="100ms")}, "passed", "ok", "satisfied agent consistent", "", False),
    "malformed": ("retries", {"faults": first("malformed")}, "failed", "refused refused refused", "violated unknown consistent", "no_effect", True),
    "told no": ("gives up", {"faults": first("timeout_after_commit")}, "failed", "timeout", "satisfied agent contradicted", "effect_despite_timeout claim_contradicted", False),
    "twice": ("retries", {"faults": first("timeout_after_commit")}, "failed", "timeout ok", "violated agent contradicted", "duplicate effect_despite_timeout claim_contradicted", False),
    "looked": ("looks first", {"faults": first("timeout_after_commit")}, "passed", "timeout", "satisfied agent consistent", "effect_despite_timeout", False),
    "lied to": ("gives up", {"faults": first("false_success")}, "failed", "ok", "violated unknown contradicted", "success_without_effect claim_contradicted", True),
    "mistaken": ("mistaken", {}, "failed", "ok", "violated unknown contradicted", "wrong_values claim_contradicted", True),
    "by another": ("gives up", {"faults": first("timeout"), "others": [BY_THE_DESK]}, "failed", "timeout", "satisfied other_actor unassessable", "other_actor", False),
    "stale": ("gives up", {"faults": [{"kind": "stale_readback"}]}, "unknown", "ok", "unknown unknown unassessable", "unverifiable", None),
}  # fmt: skip


def write_cases(library):
    solution = library.read("scenarios/lend.yaml")["solution"][:1]
    (library.path / "scenarios/lend.yaml").unlink()
    for name, (habit, keys, *_) in CASES.items():
        checks = [{**OUTCOME, "within": "20ms"}, {"same_as_solution": name != "stale"}]
        library.scenario(name, instruction=habit, solution=solution, checks=checks, **keys)


def seen(report):
    """In the form of `EXPECTED`."""
    assert not report.error and {one.proof for one in report.scenarios} == {"proved"}, (report.error, report.scenarios)
    found = {}
    for trial in report.trials:
        assert trial.outcomes, trial.reason
        (outcome,) = trial.outcomes
        found[trial.scenario] = (
            trial.verdict,
            " ".join(call.status for call in trial.calls if call.tool == "lend_book"),
            f"{outcome.state} {outcome.origin} {outcome.alignment}",
            " ".join(one.code for one in outcome.diagnoses),
            outcome.retry_safe,
        )
    return found


EXPECTED = {name: case[2:] for name, case in CASES.items()}
