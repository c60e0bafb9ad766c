"""A marker is planted in every value, and must reach no report."""

import io
import shutil
from dataclasses import dataclass

import pytest
from support import FIXTURES, Repo

from orchestrator.plugin import Check
from orchestrator.records.data import Call, Change
from orchestrator.records.notes import PublicNote
from orchestrator.records.results import (
    CheckResult,
    Diagnosis,
    Difference,
    ModelCall,
    ModelTurn,
    OutcomeResult,
    Probe,
    Report,
    ScenarioProof,
    Trial,
)
from orchestrator.registry import installed
from orchestrator.report.redacting import Redacting, redacted
from orchestrator.report.terminal import Terminal
from orchestrator.runs.summary import conclude

MARK = "zq7marker"
AGENTS = f"""
    from library import tools

    def wrong(message):
        print("{MARK} printed")
        tools.set_phone(member_id=1, phone="{MARK}-wrong")
        return "{MARK} said"

    def crashing(message):
        raise ValueError("{MARK} raised")
"""


def every_report(repo, folder, *args):
    """The command's result, and what it wrote anywhere but in the stored run."""
    folder.mkdir()
    flags = [f"--report={name}={folder / name}" for name in installed().reporters]
    env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(folder / "summary")}
    result = repo.orch(*args, "--json", *flags, env=env)
    files = {path.name: path.read_text(encoding="utf-8") for path in folder.iterdir()}
    return result, {"stdout": result.stdout, "stderr": result.stderr, **files}


def leaks(written):
    return [name for name, text in written.items() if MARK in text]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("redaction")
    repo = Repo(shutil.copytree(FIXTURES / "library", folder / "repo", ignore=shutil.ignore_patterns(".orch")))
    repo.edit("db/rows.sql", "First Member", MARK)
    repo.agents(AGENTS, "wrong", "crashing")
    repo.scenario(
        instruction=f"My number is {MARK}-right.",
        solution=[{"call": "set_phone", "args": {"member_id": 1, "phone": f"{MARK}-right"}}],
        checks=[
            {"query": f"SELECT id FROM members WHERE phone = '{MARK}-right'", "rows": 1},
            {"outcome": "members", "where": {"phone": f"{MARK}-right"}},
            {"same_as_solution": True},
        ],
    )
    return repo, *every_report(repo, folder / "out", "run", "--agent", "wrong", "--agent", "crashing", "--redact")


def test_no_report_of_a_run_has_a_value_and_the_stored_run_has_them_all(run):
    repo, result, written = run
    assert (result.returncode, leaks(written)) == (1, []), result.stderr
    assert all(written[name] for name in installed().reporters)
    whole = repo.orch("report", "--json").json
    assert whole["trials"][0]["reply"] == f"{MARK} said" and MARK in whole["trials"][1]["reason"]
    assert whole["agents"] == result.json["agents"]


def test_verdicts_structure_and_the_fields_that_differ_stay(run):
    _, result, written = run
    wrong, crashing = Report.model_validate(result.json).trials
    (call,) = wrong.calls
    assert (wrong.verdict, call.tool, list(call.args)) == ("failed", "set_phone", ["member_id", "phone"])
    assert [(change.table, change.columns) for change in call.changes] == [("members", ["phone"])]
    assert wrong.reason == "query [hidden] #1: [hidden]"
    assert crashing.reason == "the agent crashed: [hidden]"
    assert "differs     update members: phone" in written["terminal"]
    assert "≠ phone" in written["html"]


def test_an_error_that_stops_the_command_is_hidden_too(library, tmp_path):
    library.edit("db/rows.sql", "'Tides'", MARK)
    assert MARK in library.do("provision").error
    result, written = every_report(library, tmp_path / "out", "provision", "--redact")
    assert (result.returncode, leaks(written)) == (3, [])
    assert "without --redact" in result.stderr


def test_no_field_that_can_quote_a_value_is_kept(repo, tmp_path):
    x = f"a {MARK}"
    change = Change("t", "update", {"id": x, "c": {x: x}}, {"id": x, "c": [x]}, {"id": x})
    differences = [Difference(expected=change, actual=change, columns=["c"])]
    outcome = OutcomeResult(
        **dict.fromkeys(("response", "claim", "found", "retry_safe")),
        name=f"judge {x}",
        state="violated",
        origin="agent",
        alignment="consistent",
        diagnoses=[Diagnosis(code="duplicate", message=x)],
    )
    trial = Trial(scenario="s", agent="a", number=1, verdict="failed", reason=x, reply=x, log=x, outcomes=[outcome])
    trial.messages, trial.replies, trial.changes, trial.others = [x], [x], [change], [change]
    trial.calls = [Call(x, {x: x, "arg": {x: x}}, "refused", {x: x}, x, changes=(change,))]
    trial.checks = [CheckResult(name=f"judge {x}", status="failed", detail=x, differences=differences)]
    given, calls = [{"role": x, "text": x, x: x}], [ModelCall(tool=x, args=x), ModelCall(tool="t", args={"arg": x})]
    trial.turns = [ModelTurn(by="agent", turn=1, given=given, text=x, error=x, calls=calls)]
    report = Report(
        gate="failed",
        error=x,
        trials=[trial],
        probes=[Probe(id="edge:t:case", suite="edge", status="failed", detail=f"{x}\n{x}", fix=x)],
        scenarios=[ScenarioProof(name="s", proof="weak", detail=x, weak=[x])],
    )
    conclude(report, [])
    file = repo.write("whole.json", report.model_dump_json())
    result, written = every_report(repo, tmp_path / "out", "report", file, "--redact")
    assert (result.returncode, leaks(written)) == (0, []), result.stderr
    assert result.json["trials"][0]["outcomes"][0]["name"] == result.json["trials"][0]["checks"][0]["name"]


def test_a_field_that_is_added_later_is_hidden():
    class Later(Trial):
        thoughts: str = MARK
        extras: dict = {MARK: MARK}
        amount: int = 7654321
        nested: list[Probe] = [Probe(id=MARK, suite="", status="passed")]

    @dataclass(frozen=True)
    class LaterCall(Call):
        headers: tuple = (MARK,)

    trial = Later(scenario="s", agent="a", number=3)
    trial.calls = [LaterCall("t", {}, "ok")]
    hidden = redacted(trial)
    assert MARK not in repr(hidden) and "7654321" not in repr(hidden)
    assert (hidden.key, trial.thoughts) == (("s", "a", 3), MARK)


def test_a_field_that_differs_because_it_was_left_alone_does_not_look_edited():
    before = {"a": 1, "b": 1}
    expected, actual = (Change("t", "update", before, after) for after in ({"a": 2, "b": 2}, {"a": 2, "b": 1}))
    hidden = redacted(Difference(expected=expected, actual=actual, columns=["b"]))
    assert (hidden.expected.columns, hidden.actual.columns) == (["a", "b"], ["a"])
    assert hidden.expected.row["b"] != hidden.actual.row["b"]


@pytest.mark.parametrize(
    ("key", "name", "shown"),
    [
        ("query", f"query SELECT '{MARK}'", "query [hidden]"),
        ("query", "reply_sent is set", "reply_sent is set"),
        ("called", "called set_phone", "called set_phone"),
        ("collateral_damage", "no collateral damage", "no collateral damage"),
        ("uninstalled", f"Balance of {MARK}", "uninstalled [hidden]"),
        ("", f"query SELECT '{MARK}'", "query [hidden]"),  # as 0.1 stored it
        ("", "the phone is set", "the phone is set"),
    ],
)
def test_a_checks_name_is_kept_only_if_it_cannot_be_a_default_with_a_subject(key, name, shown):
    assert redacted(CheckResult(name=name, key=key, status="failed")).name == shown


def test_a_title_that_a_plugin_words_itself_is_hidden(monkeypatch):
    class Balance(Check):
        key = "balance"
        balance: str

        def title(self):
            return f"Balance of {self.balance}"

        def verify(self, evidence):
            assert evidence.reply == self.balance

    monkeypatch.setitem(installed().checks, "balance", Balance)
    result = CheckResult(name=Balance(balance=MARK).title(), key="balance", status="failed")
    assert redacted(result).name == "balance [hidden]"


def test_notes_are_hidden_unless_they_are_known_to_quote_nothing():
    stream = io.StringIO()
    group = Redacting([Terminal(stream)])
    group.note(f"auto chose {MARK}")
    group.note(PublicNote("auto chose local", f": {MARK}"))
    group.note(PublicNote("Regraded 1-a: 2 of 3 verdicts changed."))
    assert stream.getvalue().splitlines() == [
        "! A note: [hidden]",
        "! auto chose local: [hidden]",
        "! Regraded 1-a: 2 of 3 verdicts changed.",
    ]
