"""An edit during a run, or between a run and its resume or regrade, gives no stale or mixed result."""

import sqlite3
from contextlib import closing

import pytest

from orchestrator.contract import named_files
from orchestrator.formats.input_files import InputFiles
from orchestrator.formats.python_files import files_spelt_in
from orchestrator.project.workspace import Workspace

pytestmark = pytest.mark.usefixtures("canaries_only")

STEPS = """
    import json, pathlib
    from phones import PREFIX

    def set_up(world):
        number = json.loads((pathlib.Path(__file__).parent / "data" / "number.json").read_text())
        world.execute(f"UPDATE members SET phone = '{PREFIX}{number}' WHERE id = 1")
"""
CHECK = """
    import phones

    def holds(world, trial):
        assert world.query("SELECT phone FROM members WHERE id = 1") == [(phones.WANTED,)]
"""
FILES = {
    "fixtures/1.sql": "UPDATE books SET title = 'first' WHERE id = 11",
    "fixtures/members.csv": "id,name\n7,first\n",
    "fixtures/steps.py": STEPS,
    "fixtures/phones.py": "PREFIX = 'first'",
    "fixtures/data/number.json": "1",
    "checks/check.py": CHECK,
    "checks/phones.py": "WANTED = 'first1'",  # a second module of that name
    ".env": "REGION=first",
}


@pytest.fixture
def named(library):
    """The library, with a scenario that names every sort of file. None of them is in the agent's copy."""
    for name, text in FILES.items():
        library.write(name, text)
    library.contract(runtime={"exclude": ["fixtures", "checks", "db"], "env_file": ".env"})
    library.scenario(
        setup=[
            {"file": "../fixtures/*.sql"},
            {"rows": {"members": "../fixtures/members.csv"}},
            {"python": "../fixtures/steps.py:set_up"},
        ],
        checks=[
            {"inserted": "loans"},
            {"python": "../checks/check.py:holds"},
            {
                "query": "SELECT title || name FROM books, members WHERE books.id = 11 AND members.id = 7",
                "equals": "firstfirst",
            },
        ],
    )
    return library


def test_files_that_are_edited_after_a_project_opened_are_still_read_as_they_were(named):
    with named.project() as project:
        scenarios = project.scenarios()
        for name in ("1.sql", "members.csv", "phones.py"):
            named.edit(f"fixtures/{name}", "first", "second")
        named.write("fixtures/2.sql", "DELETE FROM members")
        named.write("checks/check.py", "raise SystemExit")
        report = project.run(scenarios)
        assert [trial.verdict for trial in report.trials] == ["passed"], report.scenarios

        named.write("fixtures/data/number.json", "2")  # which the step opens by itself
        assert "number.json, which steps.py reads, changed" in project.run(scenarios).scenarios[0].detail


def test_a_proof_is_made_again_when_a_module_beside_a_check_changes(named):
    assert named.do("prove").scenarios[0].proof == "proved"
    named.edit("checks/phones.py", "first", "other")
    assert named.do("prove").scenarios[0].proof == "unsolvable"


def test_a_resume_and_a_regrade_refuse_and_name_the_file_that_changed(named):
    named.write("data/fees.json", "{}")
    named.edit("library/store.py", "def ", "FEES = os.path.join('data', 'fees.json')\ndef ")
    assert named.do("run").exit_status == 0
    edited = [name for name in FILES if not name.startswith("checks/")]
    edited += ["db/rows.sql", "library/store.py", "data/fees.json"]
    for name in [*edited, "fixtures/2.sql"]:
        file = named.path / name
        before = file.read_text() if file.exists() else None
        file.write_text(f"{before or ''}\n" + ("MORE=1" if name == ".env" else ""))
        refusals = [named.do("regrade", run="last")]
        if name in ("fixtures/phones.py", "db/rows.sql"):  # each of these starts a sandbox
            refusals.append(named.do("run", resume=True))
        for report in refusals:
            assert (report.exit_status, report.trials) == (2, []) and name in report.error, name
        file.unlink() if before is None else file.write_text(before)

    named.write("checks/phones.py", "WANTED = 'first' + '1'")
    named.write("library/agent.py", "")
    assert "checks/phones.py" in named.do("run", resume=True).error
    assert [trial.verdict for trial in named.do("regrade", run="last").trials] == ["passed"]

    worlds = named.read("orch.yaml")["worlds"]
    worlds["db"]["build"].append({"sql": "DELETE FROM books WHERE id = 12"})
    named.contract(worlds=worlds)
    assert "worlds.db.build" in named.do("regrade", run="last").error


def test_the_gate_runs_again_when_a_file_that_a_tool_requires_changes(repo, monkeypatch):
    monkeypatch.undo()  # all suites
    source = """
        import os, sqlite3
        def first(): return sqlite3.connect(os.environ["DB"]).execute("SELECT * FROM t").fetchall()[0]
    """
    repo.write("tools.py", source)
    repo.write("needed.sql", "INSERT INTO t VALUES (1)")
    repo.contract(
        runtime={"exclude": ["*.sql"]},
        worlds={"db": {"kind": "sqlite", "build": [{"sql": "CREATE TABLE t (a)"}], "env": {"DB": "${path}"}}},
        tools={"first": {"entry": "tools:first", "requires": [{"file": "needed.sql"}], "example": {}}},
    )
    assert repo.do("provision").gate == "passed"
    repo.write("needed.sql", "SELECT 1")
    assert repo.do("provision").gate == "failed"


def test_what_a_script_a_database_or_a_document_includes_counts_as_named(repo):
    repo.write("db/main.sql", "\\ir parts/a.sql\n")
    repo.write("db/parts/a.sql", "\\i 'db/b.sql'\n\\ir ../main.sql\n")
    repo.write("db/b.sql", "")
    repo.write("api/openapi.yaml", "paths: {/a: {$ref: 'paths/a.json#/a'}}")
    repo.write("api/paths/a.json", '{"a": {"$ref": "../types.yaml"}}')
    repo.write("api/types.yaml", "")
    repo.contract(
        worlds={
            "main": {"kind": "postgres", "build": [{"file": "db/main.sql"}]},
            "local": {"kind": "sqlite", "build": [{"file": "app.db"}]},
            "api": {"kind": "http_tool", "openapi": "api/openapi.yaml", "responses": {}},
        }
    )
    with closing(sqlite3.connect(repo.path / "app.db")) as database:
        database.executescript("PRAGMA journal_mode = wal; CREATE TABLE t (a)")
        contract = Workspace(repo.path, None).contract
        found = named_files.digests(contract, named_files.build_files(contract))
    assert set(found) == {
        *("db/main.sql", "db/parts/a.sql", "db/b.sql", "app.db", "app.db-wal"),
        *("api/openapi.yaml", "api/paths/a.json", "api/types.yaml"),
    }


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ('f"prices/{region}.json"', ["eu.json", "us.json"]),
        ('HERE / "prices" / (region + ".json")', ["eu.json", "us.json"]),
        ('os.path.join(HERE, "prices", f"u{letter}.json")', ["us.json"]),
        ('f"{anything}.json"', []),
    ],
)
def test_a_data_file_counts_though_a_part_of_its_path_is_computed(repo, path, expected):
    for name in ("prices/eu.json", "prices/us.json", "report.json"):
        repo.write(name, "{}")
    repo.write("shop.py", f"def price(region): return open({path})")
    found = files_spelt_in(InputFiles(), repo.path / "shop.py", [repo.path])
    assert [file.name for file in found] == expected
