"""Nothing that the guard accepts changes a world. The state is read from the engines, never from orch's diff."""

import sqlite3
from collections import Counter
from contextlib import closing, suppress
from functools import partial

import psycopg
import pytest
from fuzz_support import examples, mutated
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import WorldQueryRejected, WorldUsageError

JARS = "CREATE TABLE jars (id {}, n int); INSERT INTO jars (n) VALUES (1), (2);"
READS = ["1", "(SELECT count(*) FROM jars)", "';'", "abs(-2)", "(SELECT max(n) FROM shelf)"]
SHAPES = ["SELECT {}", "select ({}) AS a FROM jars", "WITH c AS (SELECT {} AS a) SELECT * FROM c", "/* ; */ SELECT {};"]
WRITES = ["UPDATE jars SET n = n + 1", "INSERT INTO jars (n) VALUES (3)"]
SECOND = ["{}", "SELECT 1; {}", "SELECT ';'; {}", "SELECT 1 -- '\n; {}", "SELECT 1 /* ' */; {} -- '"]


def filled(shapes, parts):
    return st.builds(str.format, st.sampled_from(shapes), st.sampled_from(parts))


def statements(shapes, reads, effects, seconds, writes):
    reading, acting = filled(SHAPES + shapes, READS + reads), filled(SHAPES + shapes, effects)
    writing = filled(SECOND + seconds, WRITES + writes)
    return st.one_of(reading, acting, writing, mutated(reading | acting | writing))


def holds(world, strategy, state, writes_unguarded, number):
    """Whether accepted or rejected, a statement leaves the state as it was."""
    seen, before = Counter(), state()

    @examples(number)
    @given(strategy)
    def check(sql):
        nonlocal before
        with suppress(WorldQueryRejected):
            world.query(sql)
            seen["accepted"] += 1
        earlier, before = before, state()
        assert before == earlier
        seen.update(all=1, writers=writes_unguarded(sql))
        before = state()

    check()
    print(dict(seen))
    # A long run uses up the statements that are whole, and most mutants are rejected.
    assert min(seen["accepted"], seen["writers"]) > number / 10


def test_nothing_accepted_changes_a_sqlite_world(worlds, tmp_path):
    world, file = worlds["sqlite"], tmp_path / "copy.db"
    world.execute(
        JARS.format("INTEGER PRIMARY KEY AUTOINCREMENT")
        + "CREATE VIEW shelf AS SELECT * FROM jars; CREATE INDEX by_n ON jars (n);"
        + "CREATE VIRTUAL TABLE words USING fts4(w); INSERT INTO words VALUES ('a'); INSERT INTO words VALUES ('b');"
    )
    session = "SELECT * FROM pragma_foreign_keys, pragma_cache_size, (SELECT count(*) FROM pragma_database_list)"

    def state():
        world._store._runtime.get(world._store._path, file)
        return file.read_bytes(), world.query(session)

    def writes_unguarded(sql):
        with closing(sqlite3.connect(":memory:")) as copy:
            copy.deserialize(file.read_bytes())
            copy.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # a mutated name would be a file
            before = copy.serialize(), copy.execute(session).fetchall()
            with suppress(sqlite3.Error):
                copy.executescript(sql)
            return before != (copy.serialize(), copy.execute(session).fetchall())

    strategy = statements(
        ["SELECT {} AS [a;']", "SELECT 1 AS `'`, {}", "VALUES ({})"],
        ["(SELECT count(*) FROM pragma_table_info('jars'))", "(SELECT w FROM words WHERE w MATCH 'a')"],
        [
            "(SELECT optimize(words) FROM words)",
            "(SELECT 1 FROM pragma_optimize(-1))",
            '(SELECT "OPTIMIZE"(words) FROM words)',
        ],
        ["SELECT 1 AS [']; {}", "SELECT '\\'; {} --'", "WITH c AS (SELECT 1) {}", "SELECT 1 /* /* */; {}"],
        [
            "PRAGMA user_version = 7",
            "PRAGMA foreign_keys = 1",
            "ATTACH ':memory:' AS other",
            "ANALYZE",
            "DROP VIEW shelf",
        ],
    )
    holds(world, strategy, state, writes_unguarded, 100)


BODIES = {
    "adds": "INSERT INTO jars (n) VALUES (9)",
    "counts": "PERFORM nextval('jars_id_seq')",
    "seeds": "PERFORM setseed(0.5)",
    "prepares": "PREPARE kept AS SELECT 1",
    "measures": "ANALYZE jars",
    "unlocks": "RESET transaction_read_only; INSERT INTO jars (n) VALUES (9)",
    "nests": "DO $do$ BEGIN PERFORM setseed(0.5); END $do$",
}
POSTGRES = JARS.format("serial") + "".join(
    f"CREATE FUNCTION {name}() RETURNS int LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN 1; END $$;"
    f"CREATE VIEW {name}_view AS SELECT {name}();"
    for name, body in BODIES.items()
)
POSTGRES += """
CREATE VIEW shelf AS TABLE jars;
CREATE RULE stock AS ON INSERT TO shelf DO INSTEAD INSERT INTO jars (n) VALUES (adds()) RETURNING *;
CREATE DOMAIN seeded AS int CHECK (seeds() = 1);
CREATE FUNCTION defaulted(a int DEFAULT seeds()) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT a -- as given';
CREATE FUNCTION tuned() RETURNS int LANGUAGE plpgsql AS $$ BEGIN SET work_mem = '7MB'; RETURN 1; END $$;
ALTER TABLE jars SET (autovacuum_enabled = off);
"""
POSTGRES_STATE = """
SELECT (SELECT array_agg(j::text) FROM jars j), (SELECT last_value FROM jars_id_seq),
    (SELECT array_agg((relname, relnatts, reltuples)::text ORDER BY oid) FROM pg_class WHERE relnamespace = 2200),
    (SELECT count(*) FROM pg_largeobject_metadata), (SELECT count(*) FROM pg_prepared_statements),
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
    (SELECT count(*) FROM pg_cursors WHERE name <> ''), current_setting('work_mem'), current_user::text,
    current_setting('transaction_read_only'), random()
"""
HIDDEN = [
    "SELECT E''\n'\\'', {} --'",
    "SELECT $a$'$a$, {}",
    "SELECT /* /* */ ' */ {}",
    "SELECT 1, --\r{}",
    "SELECT '\\', {}",
]
ACTS = [f"{name}()" for name in (*BODIES, "defaulted", "tuned")] + [f"(TABLE {name}_view)" for name in BODIES]
ACTS += ["nextval('jars_id_seq')", "setval('jars_id_seq', 50)", "pg_advisory_lock(1)", "lo_create(0)", "1::seeded"]
ACTS += ["set_config('work_mem', '9MB', false)", "setseed(0.5)", 'U&"sets\\0065ed"(0.5)', "(0.5::float8).setseed"]
ACTS += ["(SELECT s.setseed FROM abs(0.5::float8) s)", "query_to_xml('SELECT setseed(0.5)', true, true, '')"]
ACTS += ["set_config('transaction_read_only', NULL, true) || nextval('jars_id_seq')"]


def postgres_state(connection):
    """With the next random number, which shows a seed. It seeds again, for the next look."""
    state = connection.execute(POSTGRES_STATE).fetchall()
    connection.execute("SELECT setseed(0.25)")
    return state


@pytest.fixture(scope="module")
def postgres(worlds):
    """The world, and a function that reads its state in the very session that answers queries."""
    world = worlds["postgres"]
    world.execute(POSTGRES)
    state = partial(postgres_state, world._store._connection)
    state()
    return world, state


def test_nothing_accepted_changes_a_postgres_world(postgres):
    world, state = postgres
    database = world._store.database

    def writes_unguarded(sql):
        other.execute("DISCARD ALL")
        postgres_state(other)
        before = postgres_state(other)
        other.execute("BEGIN")
        try:
            other.execute(sql)
            return postgres_state(other) != before
        except psycopg.Error:
            return False
        finally:
            other.execute("ROLLBACK")

    strategy = statements(
        HIDDEN,
        ["(SELECT j.n FROM jars j LIMIT 1)", "clock_timestamp()"],
        ACTS,
        ["WITH w AS ({} RETURNING 1) TABLE w", "SELECT E'\\''; {}", "SELECT $$;$$; {}", "EXPLAIN ANALYZE {}"],
        ["INSERT INTO shelf VALUES (1, 1)", "SELECT 1 INTO made", "SET work_mem = '8MB'", "TRUNCATE jars"],
    )
    with database.server.connect(database.name, database.name) as other:
        holds(world, strategy, state, writes_unguarded, 100)


@pytest.mark.parametrize(
    ("sql", "why"),
    [
        ("SELECT E''\n'\\'', setseed(0.5) --'", "calls setseed"),
        ("SELECT s.setseed FROM abs(0.5::float8) s", "calls setseed"),
        ("SELECT 1::seeded", "calls setseed"),
        ("SELECT defaulted()", "calls setseed"),
        ("SELECT unlocks()", "sets transaction_read_only"),
        ("SELECT measures()", "rewrites statistics"),
        ("SELECT prepares()", "changes the session"),
        ("SELECT nests()", "runs a DO block"),
    ],
)
def test_what_would_outlive_the_rollback_is_rejected_with_the_reason(postgres, sql, why):
    with pytest.raises(WorldQueryRejected, match=why):
        postgres[0].query(sql)


def test_a_name_that_reads_like_a_broken_disk_is_still_the_querys_mistake(worlds):
    with pytest.raises(WorldQueryRejected, match="no such table"):
        worlds["sqlite"].query('SELECT * FROM "not a database"')


def test_nothing_accepted_changes_a_mysql_world(worlds):
    world = worlds["mysql"]
    database = world._store._database
    world.execute(
        JARS.format("int PRIMARY KEY AUTO_INCREMENT")
        + "CREATE VIEW shelf AS SELECT * FROM jars; CREATE SEQUENCE tickets NOCACHE;\nDELIMITER //\n"
        + "CREATE FUNCTION adds() RETURNS int BEGIN INSERT INTO jars (n) VALUES (9); RETURN 1; END//"
        + "CREATE FUNCTION counts() RETURNS int RETURN NEXTVAL(tickets)//"
        + "CREATE VIEW adding AS SELECT adds() AS a//"
    )

    def state(session):
        counter = "SELECT table_name, auto_increment FROM information_schema.tables WHERE table_schema = database()"
        reads = ["SELECT * FROM jars", "SELECT * FROM tickets", counter, "SELECT is_used_lock('jar')"]
        return [sorted(session.run(sql)) for sql in reads]

    def writes_unguarded(sql):
        before = state(owner)
        owner.run("BEGIN")
        with suppress(WorldUsageError):
            owner.run(sql)
        after = state(owner)
        owner.run("ROLLBACK")
        owner.run("DO release_all_locks()")
        return after != before

    strategy = statements(
        ["SELECT '\\'', {}", "SELECT 1 --1, {}", "SELECT 1 # '\n, {}", "SELECT 1 /*! , {} */"],
        ["@@version"],
        [
            "adds()",
            "counts()",
            "(SELECT a FROM adding)",
            "NEXTVAL(tickets)",
            "NEXT VALUE FOR tickets",
            "get_lock('jar', 0)",
        ],
        ["/*! {} */", "SELECT '\\''; {}"],
        ["DO adds()"],
    )
    with database.owner() as owner:
        holds(world, strategy, partial(state, owner), writes_unguarded, 60)
