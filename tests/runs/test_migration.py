"""A run of orch 0.1 has no codes. It gets those that the same trials get today."""

import json

import pytest
from support import FIXTURES

from orchestrator.grading.entries import check_entries
from orchestrator.project.workspace import Workspace
from orchestrator.runs.migration import trial_with_codes
from orchestrator.runs.store import load_run

AGENTS = """
    from library.store import sql
    from library.tools import lend_book

    def right(message):
        try:
            lend_book(book_id=10, member_id=1, days=7)
        except OSError:
            return "Sorry."
        return "Lent."

    def drops(message):
        sql("ALTER TABLE members DROP COLUMN phone")
        return right(message)

    def crashes(message):
        raise RuntimeError("boom")
"""


def without_codes(trial):
    def stripped(record):
        return {key: value for key, value in record.items() if key not in ("code", "key", "tool_status")}

    return {**stripped(trial), **{part: [stripped(item) for item in trial[part]] for part in ("checks", "calls")}}


def test_the_released_run_gets_its_codes():
    for path in ("run", "printed.json"):
        report = load_run(FIXTURES / "released/1" / path)
        by_verdict = {trial.verdict: trial.code for trial in report.trials}
        assert (by_verdict["passed"], by_verdict["failed"]) == ("passed", "check_failed")
        assert all((check.code == "holds") == (check.status == "passed") for t in report.trials for check in t.checks)


def test_codes_are_found_again_from_the_messages_and_a_dropped_column_survives_a_regrade(library):
    library.agents(AGENTS, "right", "drops", "crashes")
    lend = library.read("scenarios/lend.yaml")
    for kind in ("timeout", "timeout_after_commit"):
        library.scenario(kind, **lend, faults=[{"tool": "lend_book", "kind": kind}])
    report = library.do("run", agents=["right", "drops", "crashes"])
    trials = [trial.model_dump(mode="json") for trial in report.trials]
    assert {check["code"] for trial in trials for check in trial["checks"]} == {"holds", "differs", "dropped"}
    assert {(call["code"], call["tool_status"]) for trial in trials for call in trial["calls"]} == {
        ("made", None),
        ("made", "ok"),
        ("not_run", None),
    }
    assert [trial_with_codes(without_codes(trial)) for trial in trials] == trials

    stored = library.path / ".orch/runs" / report.run / "trials.jsonl"
    stored.write_text("".join(json.dumps({"version": 1, **without_codes(trial)}) + "\n" for trial in trials))
    regraded = library.do("regrade", run="last")
    assert [(trial.key, trial.code) for trial in regraded.trials] == [
        (trial.key, trial.code) for trial in report.trials
    ]


@pytest.mark.parametrize(
    ("detail", "code"),
    [
        ("no result was reported", "no_result"),
        ("no arguments were reported", "no_arguments"),
        ("no result was reported\nno arguments were reported", "name_only"),
    ],
)
def test_what_a_deployed_agent_left_out_is_still_known(detail, code):
    trial = {"verdict": "passed", "calls": [{"detail": detail, "fault": None}]}
    assert trial_with_codes(trial)["calls"][0]["code"] == code


def test_the_digests_of_checks_are_those_that_were_released(library):
    """A regrade finds a check's stored result by its digest."""
    checks = [
        {"name": "polite", "world": "db", "judge": "It was polite to ${who}"},
        {"name": "lent", "outcome": "loans", "where": {"days": "${days}"}, "within": "1s"},
        {"name": "asked", "called": "lend_book", "turn": 1, "args": {"days": "${days}"}, "count": 1},
        {"name": "said", "turn": 1, "reply": {"contains": "${who}"}},
        {"name": "row", "inserted": "loans", "where": {"days": "${days}"}},
    ]
    library.scenario(vars={"who": "Ann", "days": 7}, checks=checks)
    workspace = Workspace(library.path, None)
    (scenario,) = workspace.scenarios((), ())
    assert [entry.digest for entry in check_entries(workspace.contract, scenario).values()] == [
        "6f4272cc080fb1019d95a9de",
        "d992da3d0ef4296980ab5c29",
        "361ebf9e47c11f9b28ffc1e5",
        "d013151cad9189dac5e2c97b",
        "680cddf552457aaa17ba4450",
    ]
