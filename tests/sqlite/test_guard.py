import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from support import FIXTURES, Repo

from orch_kinds.sqlite.inside_guard import Rejected, guarded_read
from orchestrator import WorldQueryRejected

COUNTING = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    repo = Repo(shutil.copytree(FIXTURES / "library", tmp_path_factory.mktemp("guard") / "repo"))
    repo.contract(limits={"query_time": "1s", "query_rows": 100})
    with repo.project() as project, project.lease() as world:
        yield world.read_only()


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("\ufeff-- a note; DROP\nselect id from books;; /* the end", 3),
        ("SELECT 'a;b', title AS [x;y], copies AS `for update` FROM books WHERE title <> 'INSERT INTO'", 3),
        ("SELECT replace(title, 'T', 't') FROM books WHERE title LIKE '%s%'", 3),
        ("SELECT value FROM json_each('[1, 2]')", 2),
        ("SELECT name FROM pragma_table_info('books')", 3),
        ("VALUES (1), (2)", 2),
    ],
)
def test_a_read_is_answered(world, sql, rows):
    assert len(world.query(sql)) == rows


@pytest.mark.parametrize(
    ("sql", "why"),
    [
        ("  -- only a note", "is empty"),
        ("SELECT 1; SELECT 2", "more than one statement"),
        ("/* SELECT */ UPDATE books SET copies = 0", "starts with UPDATE"),
        ("PRAGMA query_only = 0", "starts with PRAGMA"),
        ("WITH one AS (SELECT 1) DELETE FROM loans", "has DELETE in it"),
        ("SELECT * INTO copy FROM books", "creates a table"),
        ("SELECT * FROM pragma_optimize", "more than read"),
        ("SELECT load_extension('x')", "more than read"),
        (COUNTING + "SELECT i FROM n", "more than 100 rows"),
        (COUNTING + "SELECT max(i) FROM n", "more than 1s"),
    ],
)
def test_anything_else_is_rejected_with_the_reason(world, sql, why):
    with pytest.raises(WorldQueryRejected, match=why):
        world.query(sql)
    assert world.changes() == []


@pytest.mark.parametrize("sql", ["DELETE FROM t", "ATTACH ':memory:' AS x", "PRAGMA user_version = 1", "BEGIN"])
def test_the_engine_refuses_a_write_even_if_the_front_lets_it_through(sql):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        connection.execute("CREATE TABLE t AS SELECT 1")
        with pytest.raises(Rejected):
            guarded_read(connection, sql, (), 5, 5)


def test_a_query_whose_every_row_is_slow_is_stopped_within_a_few_of_them():
    rows = []
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        connection.create_function("slow", 1, lambda i: rows.append(time.sleep(0.02)))
        with pytest.raises(Rejected, match="query_time"):
            guarded_read(connection, COUNTING + "SELECT max(slow(i)) FROM n", (), 0.01, 5)
    assert len(rows) < 10
