# ruff: noqa: E501
import json

import pytest
from pg_support import on_postgres

AGENT = """
    from library import tools
    from library.store import sql

    def run(message):
        tools.lend_book(10, 1, 7)
        sql("UPDATE members SET photo = ? WHERE id = 1", b"\\x00\\xff")
        sql("DELETE FROM stamps WHERE mark = 'b'")
        sql("DELETE FROM loans WHERE book_id = 11")
        return "Lent."

    def crashes(message):
        run(message)
        raise KeyError
"""
TRIGGERS = {
    "sqlite": """
        ALTER TABLE members ADD photo BLOB;
        CREATE TRIGGER stamp AFTER INSERT ON loans BEGIN INSERT INTO stamps VALUES ('a'); END""",
    "postgres": """
        ALTER TABLE members ADD photo bytea;
        CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO stamps VALUES (''a''); RETURN NEW; END';
        CREATE TRIGGER stamp AFTER INSERT ON loans FOR EACH ROW EXECUTE FUNCTION stamp()""",
}  # fmt: skip


@pytest.mark.parametrize("engine", TRIGGERS)
def test_edited_checks_and_queries_meet_the_state_in_which_a_trial_ended(library, engine):
    if engine == "postgres":
        on_postgres(library)
    world = library.read("orch.yaml")["worlds"]["db"]
    stamps = "CREATE TABLE stamps (mark text); INSERT INTO stamps VALUES ('a'), ('b'), ('b')"
    library.contract(worlds={"db": {**world, "build": [*world["build"], {"sql": stamps}, {"sql": TRIGGERS[engine]}]}})
    library.agents(AGENT, "run", "crashes")
    rename = {"after": "lend_book", "sql": "UPDATE members SET name = 'Renamed' WHERE id = 1"}
    library.scenario(setup=[{"sql": "UPDATE members SET phone = '${now}'"}], others=[rename])
    first = library.do("run", agents=["run", "crashes"])
    assert [trial.verdict for trial in first.trials] == ["failed", "failed"]

    sql = "SELECT name, photo, (SELECT count(*) FROM stamps) AS n FROM members WHERE id = 1"
    result = library.orch("query", sql, "--trial", "lend:run", "--json")
    assert result.json["rows"] == [{"name": "Renamed", "photo": "\\x00ff", "n": 2}], result.stderr

    library.write("trying.py", "raise SystemExit('the agent is not run')")
    checks = [{"query": "SELECT count(*) FROM loans WHERE book_id = 10", "equals": 1}, {"same_as_solution": True}]
    library.scenario(checks=checks, may_change=["members.photo", "stamps", {"deleted": "loans"}])
    again = library.do("regrade", run=first.run)
    assert [trial.verdict for trial in again.trials] == ["passed", "failed"], again.trials[0].reason
    assert (again.source, again.trials[0].checks[0].line > 0, again.exit_status) == ([first.run], True, 1)

    library.scenario(instruction="Something else.")
    assert "never met this task" in library.do("regrade", run=first.run).error


def test_what_cannot_be_asked_again_is_kept_or_unknown(library):
    outcome = {"outcome": "loans", "where": {"book_id": 10}}
    library.scenario(checks=[outcome])
    first = library.do("run")
    library.scenario(checks=[outcome, {**outcome, "where": {"days": 7, "book_id": 10}}, {"judge": "It was polite."}])
    (trial,) = library.do("regrade", run="last").trials
    assert [check.status for check in trial.checks] == ["passed", "passed", "passed", "passed", "unknown"]
    assert trial.outcomes[0] == first.trials[0].outcomes[0] and len(trial.outcomes) == 2


def test_a_check_whose_var_was_edited_does_not_keep_its_result(library):
    checks = [{"outcome": "loans", "where": {"book_id": 10, "days": "${days}"}}]
    library.scenario(vars={"days": 7}, checks=checks)
    assert library.do("run").exit_status == 0
    solution = [{"call": "lend_book", "args": {"book_id": 10, "member_id": 1, "days": 8}}]
    library.scenario(vars={"days": 8}, checks=checks, solution=solution)
    assert [trial.verdict for trial in library.do("regrade", run="last").trials] == ["failed"]


def test_a_time_that_has_passed_since_the_run_is_still_compared(library):
    library.agents("from library.tools import set_phone\nrun = lambda _: set_phone(1, '2001-01-02 09:00:00')", "run")
    call = {"call": "set_phone", "args": {"member_id": 1, "phone": "2001-01-02 10:00:00"}}
    library.scenario(solution=[call], checks=[])
    first = library.do("run")
    file = library.path / ".orch/runs" / first.run / "run.json"
    file.write_text(json.dumps({**json.loads(file.read_text()), "now": "2001-01-01T00:00:00Z"}))
    assert [trial.verdict for trial in library.do("regrade", run=first.run).trials] == ["failed"]


@pytest.mark.parametrize("has_codes", [True, False])
def test_a_trial_whose_worlds_could_not_be_read_stays_unknown(library, has_codes):
    library.scenario(checks=[{"outcome": "loans", "where": {"book_id": 10}}, {"same_as_solution": True}])
    first = library.do("run")
    file = library.path / ".orch/runs" / first.run / "trials.jsonl"
    trial = json.loads(file.read_text())
    trial |= {"verdict": "unknown", "changes": [], "checks": [{**trial["checks"][0], "status": "unknown"}]}
    trial["code"] = "world_unreadable"
    if not has_codes:  # as orch 0.1 stored it
        del trial["code"]
    file.write_text(json.dumps(trial) + "\n")
    assert [trial.verdict for trial in library.do("regrade", run=first.run).trials] == ["unknown"]


def test_a_world_with_no_sql_is_queried_as_it_ended(repo):
    source = """
        SHELF = {"jars": {"a": {"full": True, "tags": ["red"]}, "b": {"full": True, "tags": []}}}

        def empty(jar: str):
            if jar not in list(SHELF["jars"]):
                return {"error": "no such jar"}
            SHELF["jars"][jar]["full"] = False

        def run(message):
            empty("a")
    """
    repo.agents(source, "run")
    repo.contract(worlds={"shelf": {"kind": "in_process", "entry": "trying:SHELF"}}, tools={"empty": "trying:empty"})
    repo.scenario(instruction="Empty b.", solution=[{"call": "empty", "args": {"jar": "b"}}])
    assert repo.do("run").exit_status == 1
    result = repo.orch("query", "SELECT tags FROM jars WHERE NOT full", "--run", "last", "--json")
    assert result.json["rows"] == [{"tags": '["red"]'}], result.stderr
    assert repo.orch("query", "DELETE FROM jars").returncode == 2
