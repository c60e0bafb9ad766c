import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from support import FIXTURES, Repo

from orchestrator.contract.document import parse_yaml
from orchestrator.draft.changes import write_changes
from orchestrator.draft.from_run import from_run
from orchestrator.errors import Exit, InputError
from orchestrator.report.group import ReporterGroup

ANY_REPLY = {"solution": [{"reply": "anything"}], "checks": [{"reply": {"matches": "."}}]}
HOLDS = """
    import uuid
    from library.store import sql

    def hold():
        code = uuid.uuid4().hex
        sql("INSERT INTO holds VALUES (?, NULL)", code)
        return {"hold": {"code": code}}

    def collect(code: str, day: str):
        found = sql("UPDATE holds SET day = ? WHERE code = ? RETURNING code", str(day), str(code))
        return "noted" if found else {"error": "no such hold"}
"""
AGENT = """
    import datetime, os
    import holds
    from library import store, tools

    def desk(message):
        tomorrow = str(datetime.datetime.now(datetime.timezone.utc).date() + datetime.timedelta(days=1))
        word, _, rest = message.partition(" ")
        if word == "lend":
            tools.lend_book(book_id=11, member_id=1)
            tools.lend_book(book_id=int(rest), member_id=1, days=7)
        elif word == "retry":
            for _ in range(2):
                try:
                    tools.lend_book(book_id=10, member_id=1)
                except OSError:
                    pass
        elif word == "hold":
            code = holds.hold()["hold"]["code"]
            holds.collect(code=code, day=tomorrow)
            return "Say " + code + ", not ${code}."
        elif word == "collect":
            holds.collect(code=rest, day="2040-01-02")
        elif word == "title":
            return "It is " + tools.find_book(book_id=12)["title"] + "."
        elif word == "around":
            store.sql("UPDATE members SET name = 'x' WHERE id = 2")
        elif word == "secret":
            tools.set_phone(member_id=1, phone=os.environ["DESK_TOKEN"])
        elif word == "crash":
            raise KeyError(word)
        elif word == "outage":
            return {"error": "503"}
        return "Done."
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """One run, with a scenario for each thing that the agent does."""
    repo = Repo(shutil.copytree(FIXTURES / "library", tmp_path_factory.mktemp("accepting") / "repo"))
    (repo.path / "scenarios/lend.yaml").unlink()
    repo.edit("db/sqlite.sql", "CREATE", "CREATE TABLE holds (code TEXT PRIMARY KEY, day TEXT);\nCREATE")
    repo.edit("db/rows.sql", "INSERT", "INSERT INTO holds VALUES ('old', NULL);\nINSERT")
    repo.write("holds.py", HOLDS)
    repo.agents(AGENT, "desk")
    tools = {
        **repo.read("orch.yaml")["tools"],
        "hold": "holds:hold",
        "collect": {"entry": "holds:collect", "example": {"code": "old", "day": "x"}},
    }
    repo.contract(tools=tools, runtime={"pass_env": ["DESK_TOKEN"]})
    for word in ("hold", "title", "around", "secret", "crash", "outage", "hello"):
        repo.scenario(word, instruction=word, **ANY_REPLY)
    repo.scenario("idle", instruction="hello", solution=[])
    repo.scenario(
        "collect", instruction="collect ${made.hold.code}", setup=[{"call": "hold", "save": "made"}], **ANY_REPLY
    )
    faults = [{"tool": "lend_book", "kind": "unavailable", "on_calls": [1]}]
    faults += [{"tool": "lend_book", "kind": "timeout_after_commit", "rate": 1}]
    repo.scenario("retry", instruction="retry", faults=faults, **ANY_REPLY)
    repo.write("scenarios/loans/more.sql", "UPDATE books SET copies = 9 WHERE id = 12;")
    repo.write("scenarios/loans/books.csv", "name,book\nmoss,12\n")
    repo.scenario(
        "loans/lend",
        instruction=["hello", "lend ${book}"],
        cases="books.csv",
        tags=["loans"],
        limits={"tool_calls": 5},
        setup=[{"file": "more.sql"}],
        ready=[{"query": "SELECT copies FROM books WHERE id = 12", "equals": 9}],
        solution=[{"call": "lend_book", "args": {"book_id": "${book}", "member_id": 1}, "save": "loan"}],
        checks=[
            {"not_called": "set_phone"},
            {"not_called": "hold", "args": {"x": "${loan.lent}"}},
            {"inserted": "loans", "where": {"days": 14}},
        ],
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DESK_TOKEN", "not-a-real-token")
        repo.report = repo.do("run")
        assert [probe.detail for probe in repo.report.probes if probe.status == "failed"] == []
        yield repo


def draft(repo, trial, name=None, run=None):
    drafted = from_run(repo.path, run or repo.report.run, trial, name, None, ReporterGroup())
    return drafted, parse_yaml(drafted.changes[0].path, drafted.changes[0].after) if drafted.changes else None


def test_a_failed_trial_becomes_a_scenario_that_the_agent_passes(ran):
    drafted, data = draft(ran, "loans/lend[moss]", "week")
    assert data == {
        "tags": ["loans"],
        "vars": {"name": "moss", "book": 12},
        "limits": {"tool_calls": 5},
        "instruction": ["hello", "lend ${book}"],
        "setup": [{"file": "loans/more.sql"}],
        "ready": [{"query": "SELECT copies FROM books WHERE id = 12", "equals": 9}],
        "solution": [
            {"reply": "Done."},
            {"call": "lend_book", "args": {"book_id": 11, "member_id": 1}, "expect": "refused"},
            {"call": "lend_book", "args": {"book_id": 12, "member_id": 1, "days": 7}},
            {"reply": "Done."},
        ],
        "checks": [{"not_called": "set_phone"}, {"same_as_solution": True}],
    }
    (change,) = drafted.changes
    assert change.after.startswith(f"# From the trial loans/lend[moss]:desk:1 (failed) of the run {ran.report.run}.")
    for part in ('user: "lend 12"', "call: lend_book(book_id=11", "change: insert loans", "verdict: failed"):
        assert any(note.startswith(part) for note in drafted.notes)
    assert not change.path.exists()
    write_changes(ran.path, drafted.changes)
    assert [trial.verdict for trial in ran.do("run", names=["week"]).trials] == ["passed"]


def test_random_ids_are_saved_and_dates_move_with_the_day(ran):
    drafted, data = draft(ran, "hold")
    assert data["solution"] == [
        {"call": "hold", "save": "hold_1"},
        {"call": "collect", "args": {"code": "${hold_1.hold.code}", "day": "${today+1d}"}},
        {"reply": "Say ${hold_1.hold.code}, not $${code}."},
    ]
    assert drafted.changes[0].path == ran.path / "scenarios/hold-accepted.yaml"


def test_an_id_that_the_setup_drew_is_named_as_the_instruction_names_it(ran):
    assert draft(ran, "collect")[1]["solution"][0]["args"] == {"code": "${made.hold.code}", "day": "2040-01-02"}


def test_only_calls_that_ran_are_kept_and_faults_strike_where_they_did(ran):
    drafted, data = draft(ran, "retry")
    assert data["solution"] == [{"call": "lend_book", "args": {"book_id": 10, "member_id": 1}}, {"reply": "Done."}]
    assert data["faults"] == [
        {"tool": "lend_book", "kind": "unavailable", "on_calls": [1]},
        {"tool": "lend_book", "kind": "timeout_after_commit", "on_calls": [2]},
    ]
    assert any("unavailable kept it from running" in note for note in drafted.notes)


def test_a_trial_that_changed_nothing_is_checked_by_its_calls_and_reply(ran):
    looked_up = [{"called": "find_book", "args": {"book_id": 12}}, {"reply": {"contains": ["Moss"]}}]
    assert draft(ran, "title")[1]["checks"] == looked_up
    assert draft(ran, "hello")[1]["checks"] == [{"reply": {"equals": "Done."}}]


def test_an_agent_that_wrote_around_its_tools_gives_no_scenario(ran):
    drafted, data = draft(ran, "around")
    assert (data, drafted.status) == (None, Exit.NOT_PROVED)
    assert "writes around its tools" in drafted.dropped[0].reason
    assert "update members" in drafted.dropped[0].reason


def test_a_simulated_users_words_in_a_printed_run_of_yesterday_become_the_instruction(ran, tmp_path):
    printed = ran.report.model_dump(mode="json")
    printed["trials"] = [trial for trial in printed["trials"] if trial["scenario"] == "title"]
    yesterday = datetime.now(UTC) - timedelta(days=1)
    printed["now"] = yesterday.isoformat()
    printed["trials"][0]["instant"] = {"now": printed["now"]}
    printed["trials"][0]["messages"] += [f"I come on {yesterday.date() + timedelta(days=3)} with ${{5}}"]
    printed["trials"][0]["replies"] *= 2
    (tmp_path / "run.json").write_text(json.dumps(printed))
    _, data = draft(ran, None, run=str(tmp_path / "run.json"))
    assert data["instruction"] == ["title", "I come on ${today+3d} with $${5}"]


@pytest.mark.parametrize(
    ("trial", "name", "message"),
    [
        (None, None, r"(?s)Choose one with --trial:.*\n  hold:desk:1  failed"),
        ("titel", None, "has no trial titel.*title:desk:1"),
        ("idle", None, "was vacuous. To get a first trial"),
        ("outage", None, "ended in an error"),
        ("crash", None, "broke off"),
        ("secret", None, "DESK_TOKEN .* redacted"),
        ("title", "Hello", "hello.yaml exists, and is never overwritten"),
        ("title", "../orch", "a name is a path within scenarios/"),
    ],
)
def test_what_cannot_be_accepted_is_explained(ran, trial, name, message):
    with pytest.raises(InputError, match=message):
        draft(ran, trial, name)


def test_an_original_that_has_changed_is_refused(ran):
    ran.scenario("hello", instruction="good day")
    try:
        with pytest.raises(InputError, match="have changed since the run"):
            draft(ran, "hello")
    finally:
        ran.scenario("hello", instruction="hello")


def test_nothing_is_offered_while_the_gate_fails(ran):
    ran.edit("orch.yaml", "holds:hold", "holds:gone")
    try:
        drafted, data = draft(ran, "title")
    finally:
        ran.edit("orch.yaml", "holds:gone", "holds:hold")
    assert (data, drafted.status) == (None, Exit.NOT_PROVED)
    assert "the gate fails" in drafted.dropped[0].reason


def test_a_trial_of_an_external_agent_is_refused(ran, own_address):
    ran.contract(agents={"desk": {"external": True, "http": "POST /chat", "url": f"http://{own_address}"}})
    try:
        with pytest.raises(InputError, match="is of an external agent"):
            draft(ran, "title")
    finally:
        ran.contract(agents={"desk": "trying:desk"})
