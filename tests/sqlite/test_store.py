import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Repo

import orchestrator

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE "a ""b" (id INTEGER PRIMARY KEY AUTOINCREMENT, n, half GENERATED ALWAYS AS (n / 2));
CREATE TABLE log (n);
CREATE TABLE names (k TEXT PRIMARY KEY COLLATE NOCASE, n TEXT COLLATE NOCASE) WITHOUT ROWID;
CREATE VIRTUAL TABLE texts USING fts5(n);
CREATE VIRTUAL TABLE boxes USING rtree(id, low, high);
CREATE TRIGGER logged AFTER INSERT ON "a ""b" BEGIN INSERT INTO log VALUES (';'); INSERT INTO log VALUES (';'); END;
INSERT INTO "a ""b" (n) VALUES (4), (zeroblob(9000));
INSERT INTO names VALUES ('k', 'x');
INSERT INTO texts VALUES ('one'), ('two');
INSERT INTO boxes VALUES (1, 0, 1);
"""
WRITES = [
    'INSERT INTO "a ""b" (n) VALUES (?)',
    'UPDATE "a ""b" SET n = ? WHERE id = 2',
    'DELETE FROM "a ""b" WHERE n IS NOT ? AND id > 1',
    "INSERT INTO log VALUES (?)",
    "DELETE FROM log WHERE rowid = (SELECT min(rowid) FROM log WHERE n IS NOT ?)",
    "UPDATE names SET n = ?",
    "INSERT OR REPLACE INTO names VALUES ('K', ?)",
    "UPDATE texts SET n = ? WHERE rowid = 1",
]
VALUES = st.sampled_from([None, 4, 2.5, "x", "X", "é", b"\0\xff", float("inf"), 2**63 - 1])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("awkward"))
    repo.contract(worlds={"db": {"kind": "sqlite", "build": [{"sql": SCHEMA}]}})
    with repo.project() as project:
        yield project


def bag(state):
    return Counter((table, *row.items()) for table, rows in state.items() for row in rows)


def test_state_has_the_users_tables_and_no_shadow_tables(project):
    with project.lease() as world:
        assert set(world.state()) == {'a "b', "log", "names", "texts", "boxes"}
        assert world.query("SELECT n FROM texts WHERE texts MATCH 'two'") == [["two"]]
        assert world.query("SELECT id FROM boxes WHERE low < 1") == [[1]]


@given(st.lists(st.tuples(st.sampled_from(WRITES), VALUES), max_size=5))
def test_the_changes_lead_from_the_baseline_to_the_state(project, writes):
    with project.lease() as world:
        before = bag(world.state())
        for sql, value in writes:
            world.execute(sql, [value])
            world.changes()  # so that a stale answer would be remembered
        after, changes = bag(world.state()), world.changes()
    assert Counter((c.table, *c.before.items()) for c in changes if c.before) == before - after
    assert Counter((c.table, *c.after.items()) for c in changes if c.after) == after - before


def test_a_reset_restores_rows_counters_and_schema(project):
    seen = []
    for _ in range(2):
        with project.lease() as world:
            world.put('a "b', {"n": 8})
            seen.append((world.state(), world.query("SELECT * FROM sqlite_master")))
            world.execute("DROP TRIGGER logged; DROP TABLE texts; CREATE TABLE extra AS SELECT 1 AS one; VACUUM")
            assert {(c.table, c.op) for c in world.changes()} >= {("texts", "delete"), ("extra", "insert")}
    assert seen[0] == seen[1]
    assert seen[1][0]['a "b'][-1] == {"id": 3, "n": 8, "half": 4}


def test_a_new_column_changes_only_the_rows_in_which_it_has_a_value(project):
    with project.lease() as world:
        world.execute("ALTER TABLE names ADD COLUMN note")
        assert [change.table for change in world.changes()] == ["_schema"]
        world.execute("UPDATE names SET note = 1")
        assert [change.columns for change in world.changes() if change.table == "names"] == [["note"]]


def test_what_a_tool_never_committed_is_no_change(library):
    library.write(
        "careless.py",
        """
        import os, sqlite3

        def forget():
            connection = sqlite3.connect(os.environ["LIBRARY_DB"])
            connection.execute("PRAGMA cache_size = 1")  # so that it spills into the file
            connection.executemany("INSERT INTO members (name) VALUES (?)", [["x" * 999]] * 999)
            os._exit(1)
        """,
    )
    library.contract(tools={"forget": "careless:forget"})
    with library.project() as project, project.lease() as world:
        assert world.call("forget").status == "crashed"
        assert (world.changes(), world.count("members")) == ([], 2)


def test_a_database_file_is_loaded_with_its_log_and_left_alone(repo):
    repo.contract(worlds={"db": {"kind": "sqlite", "build": [{"file": "data.db*"}]}})
    with closing(sqlite3.connect(repo.path / "data.db", isolation_level=None)) as live:
        live.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (a); INSERT INTO t VALUES (1)")
        with repo.project() as project, project.lease() as world:
            assert world.state() == {"t": [{"a": 1}]}
            world.execute("DELETE FROM t")
        assert live.execute("SELECT a FROM t").fetchall() == [(1,)]


def test_a_mistake_in_a_script_names_its_file_and_line(library):
    library.edit("db/rows.sql", "INTO loans", "INTO loan")
    message = r"orch.yaml:7: .*rows.sql: line 3: no such table: loan. Did you mean loans"
    with pytest.raises(orchestrator.OrchError, match=message), library.project():
        pass
