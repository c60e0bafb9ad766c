"""Real dumps load to the rows that were dumped. A damaged one loads whole, or says what is wrong."""

import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress

import pytest
from fuzz_support import MARKS, TEXT, examples, mutated
from hypothesis import given
from hypothesis import strategies as st
from pg_support import binaries
from psycopg.conninfo import make_conninfo
from support import require

from orchestrator import WorldUsageError

ROWS = st.lists(
    st.tuples(st.none() | TEXT, st.none() | st.binary(max_size=4), st.integers(-9, 2**62)), min_size=4, max_size=20
)
FIXED = [("it's; -- a", b"\0", 1), ("\\.\n\\! x", None, 2), (None, b"", 3)]
TABLES = ("t", "u")


def sqlite_dump(_, folder, rows):
    require(shutil.which("sqlite3"), "the sqlite3 command")
    (file := folder / "source.db").unlink(missing_ok=True)
    with closing(sqlite3.connect(file)) as db, db:
        for table in TABLES:
            db.execute(f"CREATE TABLE {table} (a text, b blob, n int)")
            db.executemany(f"INSERT INTO {table} VALUES (?, ?, ?)", rows)
        db.execute("CREATE TRIGGER kept AFTER DELETE ON t BEGIN SELECT CASE 1 WHEN 1 THEN ';' END; SELECT 2; END")
    return subprocess.check_output(["sqlite3", file, ".dump"]).decode()


def postgres_dump(world, _, rows, *options):
    clear(world)
    for table in TABLES:
        world.execute(f"CREATE TABLE {table} (a text, b bytea, n bigint)")
        world._store.insert(table, [dict(zip("abn", row, strict=True)) for row in rows])
    database = world._store.database
    source = make_conninfo(**{**database.server.params, "dbname": database.name})
    return subprocess.check_output([binaries() / "pg_dump", "-t", "t", "-t", "u", *options, source]).decode()


FORMS = {
    "sqlite": ("sqlite", sqlite_dump),
    "copy": ("postgres", postgres_dump),
    "insert": ("postgres", lambda *args: postgres_dump(*args, "--inserts")),
}


def clear(world):
    world.execute("DROP TABLE IF EXISTS t; DROP TABLE IF EXISTS u")


def load(world, folder, dump):
    clear(world)
    (folder / "dump.sql").write_bytes(dump.encode())
    world._store.load(folder / "dump.sql")


def rows_of(world):
    return [[tuple(row) for row in world.query(f"SELECT * FROM {table}")] for table in TABLES]


@pytest.fixture(scope="module", params=FORMS)
def form(request, worlds, tmp_path_factory):
    """A world, a folder, a function that dumps rows, and its dump of `FIXED`."""
    (kind, dump), folder = FORMS[request.param], tmp_path_factory.mktemp("dumps")
    return worlds[kind], folder, lambda rows: dump(worlds[kind], folder, rows), dump(worlds[kind], folder, FIXED)


@examples(4)
@given(ROWS)
def test_a_dump_loads_to_the_rows_that_were_dumped(form, rows):
    world, folder, dump, _ = form
    load(world, folder, dump(rows))
    assert rows_of(world) == [rows, rows]


@examples(15)
@given(st.data())
def test_a_cut_dump_is_an_error_unless_nothing_is_lost(form, data):
    world, folder, _, whole = form
    with suppress(WorldUsageError):
        load(world, folder, whole[: data.draw(st.sampled_from(range(whole.index("CREATE"), len(whole))))])
        assert rows_of(world) == [FIXED, FIXED]


@examples(15)
@given(st.data())
def test_a_damaged_dump_loads_or_names_its_line_and_runs_no_command(form, data):
    world, folder, _, whole = form
    commands = [f"\n{command} {folder}/ran\n" for command in ("\\! touch", "\\o", "\\g", ".shell touch", ".output")]
    try:
        load(world, folder, data.draw(mutated(st.just(whole), MARKS + commands * 3)))
    except WorldUsageError as error:
        assert str(error).startswith(("line ", "this dump is cut short"))
    assert not (folder / "ran").exists()


OPENING, CLOSING = "-- PostgreSQL database dump\n", "-- PostgreSQL database dump complete\n"


@pytest.mark.parametrize(
    ("kind", "script", "why"),
    [
        ("postgres", f"{OPENING}SELECT 1;\n", "cut short"),
        ("postgres", f"{OPENING}CREATE TABLE t (a text);\nCOPY t FROM stdin;\none\n{CLOSING}", "do not end"),
        ("postgres", "SELECT 1;\n/* never closed\nCREATE TABLE t ();", "line 2: unterminated"),
        ("postgres", "\\i dump.sql\n", "includes itself"),
        ("postgres", f"\\i {'x' * 300}\n", "there is no file"),
        ("sqlite", "PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\nCREATE TABLE t (a);\n", "cut short"),
        ("sqlite", "PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\nROLLBACK; -- due to errors\n", "cut short"),
        ("mysql", "-- MySQL dump 10.13\nSELECT 1;\n", "cut short"),
    ],
    ids=range(8),
)
def test_a_script_that_would_load_in_part_is_an_error(worlds, tmp_path, kind, script, why):
    with pytest.raises(WorldUsageError, match=why):
        load(worlds[kind], tmp_path, script)


@pytest.mark.parametrize(("encoding", "bom"), [("SQL_ASCII", ""), ("LATIN1", "\ufeff")])
def test_the_encoding_that_a_dump_names_does_not_change_its_text(worlds, tmp_path, encoding, bom):
    dump = f"{bom}SET client_encoding = '{encoding}'; CREATE TABLE t AS SELECT 'é🍵' AS a;"
    load(worlds["postgres"], tmp_path, dump)
    assert worlds["postgres"].query("TABLE t") == [("é🍵",)]


def test_a_column_called_owner_can_be_renamed(worlds, tmp_path):
    script = "CREATE TABLE t AS SELECT 1 AS owner; ALTER TABLE t RENAME owner TO keeper; ALTER TABLE t OWNER TO boss"
    load(worlds["postgres"], tmp_path, script)
    assert worlds["postgres"].query("SELECT keeper FROM t") == [(1,)]
