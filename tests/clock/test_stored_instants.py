"""A run and a recording keep their instant. The library's loans fall due by the clock here, so a wrong one shows."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from pg_support import on_postgres, team_server
from provider_support import providing, says, with_agents

from orchestrator.contract import clock
from orchestrator.errors import InputError
from orchestrator.records.results import Report
from orchestrator.runs.merge import merge

pytestmark = pytest.mark.usefixtures("canaries_only")

MARCH = "2031-03-05T10:00:00Z"
JUNE = "2034-06-01T10:00:00Z"
DIARY = """
    import datetime, random, time

    def right(message):
        tools.set_phone(1, str(datetime.date.today() + datetime.timedelta(1)))
        return "Noted."

    def asks(message):
        prompt = f"{datetime.date.today()} is today. It is {int(time.time())}, ticket {random.randrange(10**5)}."
        tools.set_phone(1, ask("diary", [{"role": "user", "content": prompt}])["content"])
        return "Noted."
"""
DUES = """
    import datetime
    from library.tools import set_phone

    def note_due(days: int):
        return set_phone(1, f"{datetime.date.today() + datetime.timedelta(days):%d %B %Y}")
"""
DUES_AGENTS = """
    from dues import note_due

    def right(message):
        return note_due(7)

    def wrong(message):
        return note_due(10)
"""
DESK = """
    import sqlite3

    def init_db():
        sqlite3.connect("desk.db").execute("CREATE TABLE IF NOT EXISTS notes (text TEXT)")

    def note(text: str):
        with sqlite3.connect("desk.db") as db:
            db.execute("INSERT INTO notes VALUES (?)", (text,))

    TOOLS = [note]
"""


def tomorrow(body):
    return says(str(datetime.fromisoformat(body["messages"][0]["content"][:10]).date() + timedelta(1)))


def written(report):
    assert report.error == ""
    return sorted((trial.verdict, trial.reason, trial.changes[0].after["phone"]) for trial in report.trials)


def passed(*days):
    return [("passed", "", day) for day in days]


@pytest.fixture
def diary(library):
    with_agents(library, DIARY, right=("right", {}), asks=("asks", {}))
    solution = [{"call": "set_phone", "args": {"member_id": 1, "phone": "${today+1d}"}}, {"reply": "Noted."}]
    library.scenario(instruction="It is ${today}. Note tomorrow's date.", solution=solution)
    return library


@pytest.fixture
def start_runs_at(monkeypatch):
    """Make orch take this for the real time at which a command starts."""

    def start_at(text):
        class Then(datetime):
            @classmethod
            def now(cls, _):
                return datetime.fromisoformat(text)

        monkeypatch.setattr(clock, "datetime", Then)

    return start_at


def test_the_option_sets_the_time_of_call_and_query(diary):
    asked = diary.orch("query", "SELECT date('now') AS day", "--clock", MARCH, "--json")
    assert asked.json["rows"] == [{"day": "2031-03-05"}]
    assert diary.orch("call", "lend_book", "--clock", JUNE, "--json").json["at"].startswith("2034-06-01")
    refused = diary.orch("query", "SELECT 1", "--run", "last", "--clock", MARCH)
    assert refused.returncode == 2 and "a trial has its own time" in refused.stderr


def test_a_resumed_run_goes_on_at_its_instant_and_failed_keeps_the_option(diary, start_runs_at):
    start_runs_at(MARCH)
    first = diary.do("run", trials=2, clock="+1d")
    trials = diary.path / ".orch/runs" / first.run / "trials.jsonl"
    trials.write_text(trials.read_text().splitlines(keepends=True)[0].replace('"passed"', '"failed"', 1))
    start_runs_at(JUNE)
    resumed = diary.do("run", trials=2, clock="+1d", resume=True)
    assert (resumed.run, resumed.now) == (first.run, first.now)
    assert [day for _, _, day in written(resumed)] == ["2031-03-07", "2031-03-07"]
    assert written(diary.do("run", failed=True)) == passed("2034-06-03")


def test_each_shard_of_a_merged_run_is_regraded_and_queried_at_its_own_instant(diary, start_runs_at):
    shards = []
    for index, when in enumerate((MARCH, JUNE), 1):
        start_runs_at(when)
        shards.append(diary.do("run", trials=2, shard=(index, 2)))
    merged = Report(command="merge", run="merged")
    merge([(shard.run, shard) for shard in shards], merged)
    assert merged.instant == shards[0].instant
    file = diary.write("../merged.json", merged.model_dump_json())
    start_runs_at("2040-01-01T00:00:00Z")
    assert written(diary.do("regrade", run=str(file))) == passed("2031-03-06", "2034-06-02")
    asked = diary.orch("query", "SELECT date('now') AS day", "--trial", "lend:right:2", "--json")
    assert asked.json["rows"] == [{"day": "2034-06-01"}], asked.stderr

    shards[1].plan.clock = JUNE
    with pytest.raises(InputError, match="differ in their clock"):
        merge([(shard.run, shard) for shard in shards], Report(command="merge"))


def test_each_recording_is_replayed_at_its_own_instant_with_its_own_chance(diary, monkeypatch):
    plan = {"agents": ["asks"], "trials": 2}
    with providing(monkeypatch, diary=tomorrow):
        diary.do("run", model="record", clock=JUNE, **plan)
        diary.do("run", model="record", clock=MARCH, agents=["asks"])
    both = passed("2031-03-06", "2034-06-02")
    assert written(diary.do("run", model="replay", **plan)) == both
    with diary.project() as project:
        assert written(project.run(model="replay", **plan)) == both

    diary.scenario(clock="+1h")
    (moved,) = diary.do("run", model="replay", agents=["asks"]).trials
    assert moved.verdict == "error" and "the scenario's clock now gives 2031-03-05 11:00" in moved.reason


def test_a_recording_with_no_instant_is_replayed_on_its_day(diary, monkeypatch):
    diary.edit("trying.py", "{random.randrange(10**5)}", "1")
    with providing(monkeypatch, diary=tomorrow):
        diary.do("run", model="record", clock=MARCH, agents=["asks"])
    (file,) = diary.path.glob("orch-recordings/lend/*.json")
    recording = json.loads(file.read_text())
    file.write_text(json.dumps({key: recording[key] for key in recording.keys() - {"instant", "start", "seed"}}))
    assert written(diary.do("run", model="replay", agents=["asks"])) == passed("2031-03-06")


def test_on_somebody_elses_postgres_a_replay_shifts_its_dates_and_a_regrade_is_refused(library, monkeypatch):
    with_agents(on_postgres(library))
    with providing(monkeypatch):
        recorded = library.do("run", model="record", clock=MARCH)
    with team_server() as url:
        monkeypatch.setenv("ORCH_POSTGRES_URL", url)
        replayed = library.do("run", model="replay")
        regraded = library.do("regrade", run=recorded.run)
    assert [trial.verdict for trial in replayed.trials] == ["passed"]
    assert (replayed.built, replayed.now < recorded.now) == (None, True)
    assert regraded.exit_status == 2 and f"the run {recorded.run} has its own time" in regraded.error


def test_with_no_clock_to_set_a_later_regrade_does_not_swap_verdicts(diary, monkeypatch, start_runs_at):
    diary.write("dues.py", DUES)
    diary.agents(DUES_AGENTS, "right", "wrong")
    diary.contract(tools={"note_due": {"entry": "dues:note_due", "example": {"days": 1}}})
    diary.scenario(solution=[{"call": "note_due", "args": {"days": 7}}], instruction="In a week, please.")
    start_runs_at(str(datetime.now(UTC) - timedelta(3)))
    printed = diary.do("run", agents=["right", "wrong"]).model_dump(mode="json")
    assert [trial["verdict"] for trial in printed["trials"]] == ["passed", "failed"]
    # It is now a run of three days ago, on real time.
    for holder in (printed, *(trial["instant"] for trial in printed["trials"])):
        holder["built"] = None
    monkeypatch.setattr("orch_kinds.sqlite.Sqlite.clock_obstacle", lambda _: "it is a sundial")
    trials = diary.do("regrade", run=str(diary.write("../run.json", json.dumps(printed)))).trials
    assert [(trial.verdict, "may be for the date" in trial.reason) for trial in trials] == [("unknown", True)] * 2


def test_with_a_clock_nothing_is_built_or_probed_again_on_a_later_day(library, start_runs_at):
    def made_on(day):
        start_runs_at(day)
        assert library.do("provision").gate == "passed"
        files = [*library.path.glob(".orch/baselines/*/baseline.json"), *library.path.glob(".orch/cache/*.json")]
        return {file: file.stat().st_mtime_ns for file in files}

    assert made_on(MARCH) != made_on(JUNE)
    library.contract(clock="2020-02-02")
    assert made_on(MARCH) == made_on(JUNE) != {}


@pytest.mark.parametrize("obstacle", ["", "it is a sundial"])
def test_a_first_contract_gets_a_clock_where_one_can_be_set(repo, monkeypatch, obstacle):
    monkeypatch.setattr("orch_kinds.sqlite.Sqlite.clock_obstacle", lambda _: obstacle)
    repo.write("desk.py", DESK)
    before = datetime.now(UTC)
    report = repo.do("provision")
    assert (report.error, len(report.worlds)) == ("", 1)
    if obstacle:
        assert "clock" not in repo.read("orch.yaml")
    else:
        assert datetime.fromisoformat(repo.read("orch.yaml")["clock"]) == report.now == report.built
        assert before - timedelta(hours=1) <= report.now <= datetime.now(UTC)
