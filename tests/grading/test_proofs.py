import json

import pytest

from orchestrator.plugin import Reporter
from orchestrator.project.pipeline import Plan, execute

LEND = {"call": "lend_book", "args": {"book_id": 10, "member_id": 1, "days": 7}}
REFUSED = {"call": "lend_book", "args": {"book_id": 11, "member_id": 1}}
UNCOMPARED = {"same_as_solution": False}
FALSE = {"state": {"books.count": 99}}
CHECKS = """
import pytest
def writes(world, trial):
    world.drop("books", 10)
async def _awaited(world):
    assert False
def wrapped(world, trial):
    return _awaited(world)
def meddles(world, trial):
    for change in world.changes():
        change.row.clear()
def skips(world, trial):
    pytest.skip()
"""
PROOFS = {
    "plain": ("proved", {}),
    "a refusal": ("proved", {"solution": [{**REFUSED, "expect": "refused"}], "checks": [{"called": "lend_book"}]}),
    "empty": ("vacuous", {"solution": []}),
    "only negative": ("vacuous", {"checks": [{"same_as_solution": False}, {"not_called": "hold"}]}),
    "refused": ("unsolvable", {"solution": [REFUSED]}),
    "not refused": ("unsolvable", {"solution": [{**LEND, "expect": "refused"}]}),
    "a false check": ("unsolvable", {"checks": [FALSE]}),
    "a bad alternative": ("unsolvable", {"alternatives": [[REFUSED]]}),
    "unready before unsolvable": ("not_ready", {"ready": [FALSE], "solution": [REFUSED]}),
    "a bad set-up": ("not_ready", {"setup": [{"sql": "DELETE FROM nowhere"}]}),
    "broken before unready": ("broken", {"ready": [FALSE], "checks": [{"inserted": "lons"}]}),
    "no such column": ("broken", {"checks": [{"state": {"loans.dais": 7}}]}),
    "no such column in where": ("broken", {"checks": [{"deleted": "loans", "where": {"dais": 7}, "count": 0}]}),
    "a query that writes": ("broken", {"checks": [{"query": "DELETE FROM loans", "rows": 0}]}),
    "python that writes": ("broken", {"checks": [{"python": "../checks.py:writes"}]}),
    "python that never runs": ("broken", {"checks": [{"python": "../checks.py:wrapped"}]}),
    "python that raises no Exception": ("broken", {"checks": [{"python": "../checks.py:skips"}]}),
    "an outcome in an ignored table": ("broken", {"checks": [{"outcome": "chat", "count": 0}]}),
    "an outcome in an ignored column": ("broken", {"checks": [{"outcome": "notes", "where": {"extra": 1}}]}),
    "no insert into an ignored table": ("broken", {"checks": [{"inserted": "Chat", "count": 0}]}),
    "a misspelt argument": ("broken", {"checks": [{"not_called": "lend_book", "args": {"bookid": 11}}]}),
    "an age past the calendar": ("broken", {"checks": [{"outcome": "loans", "within": "1s", "as_of": "SELECT 2e12"}]}),
    "may_change of no table": ("broken", {"may_change": ["lons"]}),
    "meddled with": (
        "proved",
        {"checks": [{"python": "../checks.py:meddles"}, {"inserted": "loans", "where": LEND["args"]}]},
    ),
    "loose": ("proved", {"checks": [{"inserted": "loans"}, UNCOMPARED]}),
    "tight": ("proved", {"checks": [{"inserted": "loans", "where": LEND["args"]}, UNCOMPARED]}),
}


@pytest.fixture(scope="module")
def report(stage):
    stage.write("checks.py", CHECKS)
    stage.contract(runtime={"pass_env": ["DESK_KEY"]})
    for name, (_, keys) in PROOFS.items():
        stage.scenario(name, **{"instruction": "lend()", "solution": [LEND], **keys})
    return stage.do("run")


@pytest.mark.parametrize("name", PROOFS)
def test_a_scenario_gets_the_first_proof_state_that_applies(report, name):
    assert {one.name: one.proof for one in report.scenarios}[name] == PROOFS[name][0]


def test_unproved_scenarios_are_blocked_with_exit_3_and_the_rest_run(report):
    assert {trial.scenario for trial in report.trials} == {"plain", "a refusal", "meddled with", "loose", "tight"}
    assert report.exit_status == 3


def test_surviving_mutants_are_listed_and_block_only_under_strict(stage, report):
    (weak,) = (one for one in report.scenarios if one.weak)
    assert (weak.name, len(weak.weak)) == ("loose", 3)
    assert "a wrong value in lend_book: days=6 for 7" in weak.weak
    strict = stage.do("prove", names=["loose", "tight"], strict=True)
    assert ([one.proof for one in strict.scenarios], strict.exit_status) == (["weak", "proved"], 3)


def test_each_trial_is_stored_with_a_version_as_it_ends(stage, report):
    seen = []

    class Watcher(Reporter):
        def __init__(self):
            pass

        def trial(self, trial):
            (folder,) = set((stage.path / ".orch/runs").iterdir()) - earlier
            lines = (folder / "trials.jsonl").read_text().splitlines()
            status = json.loads((folder / "run.json").read_text())["exit_status"]
            seen.append(([json.loads(line)["version"] for line in lines], status))

    earlier = set((stage.path / ".orch/runs").iterdir())
    ended = execute(Plan("run", stage.path, names=["plain"], trials=2), Watcher())
    assert seen == [([1], None), ([1, 1], None)]
    assert json.loads((stage.path / ".orch/runs" / ended.run / "run.json").read_text())["exit_status"] == 0


def test_no_part_of_a_passed_variable_is_stored(stage, report, monkeypatch):
    monkeypatch.setenv("DESK_KEY", "made-up-" + "0123456789" * 12)
    leaks = "reply = key = os.environ['DESK_KEY']; print(key); set_phone(1, key)"
    leaks += "; sql('INSERT INTO spare VALUES (?)', key.encode())"
    stage.scenario("leaks", instruction=leaks, solution=[LEND])
    ended = stage.do("run", names=["leaks"])
    stored = (stage.path / ".orch/runs" / ended.run / "trials.jsonl").read_text()
    assert (ended.trials[0].reply, ended.exit_status) == ("<DESK_KEY>", 1)
    assert "made-up-" not in stored
    assert b"made-up-".hex() not in stored


def test_a_solution_gets_the_passed_variables_of_its_trials_but_no_models_key(library, monkeypatch):
    monkeypatch.setenv("DESK_PHONE", "555-0199")
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    tool = """
        import os
        from library.store import sql

        def stamp():
            assert os.environ["OPENAI_API_KEY"] == "orch-placeholder"
            sql("UPDATE members SET phone = ? WHERE id = 2", os.environ["DESK_PHONE"])
    """
    library.write("stamps.py", tool)
    library.contract(tools={"stamp": "stamps:stamp"}, runtime={"pass_env": ["DESK_PHONE", "OPENAI_API_KEY"]})
    library.agents("import stamps\n\ndef run(message):\n    stamps.stamp()\n    return 'done'\n", "run")
    library.scenario(solution=[{"call": "stamp"}])
    (trial,) = library.do("run").trials
    assert (trial.verdict, trial.changes[0].after.get("phone")) == ("passed", "<DESK_PHONE>"), trial.reason


@pytest.mark.parametrize(("ignored", "weak"), [("loans.days", ["days=6 for 7"]), ("loans.lent_at", [])])
def test_a_wrong_number_that_lands_in_an_ignored_column_makes_a_scenario_weak(library, ignored, weak):
    library.contract(worlds={"db": {**library.read("orch.yaml")["worlds"]["db"], "ignore": [ignored]}})
    library.scenario(solution=[LEND])
    assert [one.partition(": ")[2] for one in library.do("prove").scenarios[0].weak] == weak


def test_a_mutant_takes_another_choice_of_an_optional_argument(library):
    tool = """
        from typing import Literal
        from library.store import sql

        def label(kind: Literal["home", "work"] | None = None):
            if kind not in ("home", "work"):
                raise ValueError("no such kind")
            sql(f"UPDATE members SET phone = '{kind}' WHERE id = 2")
            return "done"
    """
    library.write("labels.py", tool)
    library.contract(tools={"label": "labels:label"})
    library.scenario(
        solution=[{"call": "label", "args": {"kind": "home"}}], checks=[{"updated": "members"}, UNCOMPARED]
    )
    assert library.do("prove").scenarios[0].weak == ['a wrong value in label: kind="work" for "home"']
