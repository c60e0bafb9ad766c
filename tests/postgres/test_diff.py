from collections import Counter
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pg_support import postgres_world
from support import Repo

from orch_kinds.postgres import database
from orchestrator import WorldUnavailable, WorldUsageError
from orchestrator.values import frozen

SCHEMA = """
CREATE EXTENSION citext;
CREATE SCHEMA "Side B";
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE DOMAIN small AS integer CHECK (VALUE < 100);
CREATE TABLE things (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n small, twice integer GENERATED ALWAYS AS (n * 2) STORED,
    moods mood[], doc json, blob bytea, ratio float8, price numeric, day date, span interval, name citext,
    seen timestamptz
);
CREATE TABLE "Side B".log (n integer);
CREATE TABLE parts (id integer, zone integer, n integer, PRIMARY KEY (id, zone)) PARTITION BY LIST (zone);
CREATE TABLE parts_1 PARTITION OF parts FOR VALUES IN (1);
CREATE TABLE parts_2 (n integer, zone integer NOT NULL, id integer NOT NULL);
ALTER TABLE parts ATTACH PARTITION parts_2 FOR VALUES IN (2);
CREATE TABLE elder (n integer);
CREATE TABLE heir (extra text) INHERITS (elder);
CREATE TABLE secrets (id serial PRIMARY KEY, n integer);
CREATE FUNCTION logged() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO "Side B".log VALUES (1); RETURN NEW; END $$;
CREATE TRIGGER logged AFTER INSERT ON things FOR EACH ROW EXECUTE FUNCTION logged();
INSERT INTO things (n, moods, doc, blob, ratio, price, day, span, name, seen) VALUES
    (1, '{calm}', '{"a": 1}', '\\x00ff', 0.1, 1.10, '2026-01-02', '1 mon', 'x', '2026-01-02 03:04:05+00'),
    (2, NULL, NULL, NULL, 'NaN', 'NaN', 'infinity', NULL, NULL, NULL);
INSERT INTO parts VALUES (1, 1, 5), (2, 2, 6);
INSERT INTO heir VALUES (1, 'a,"b"');
INSERT INTO secrets (n) VALUES (1), (2);
ALTER TABLE secrets ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY odd ON secrets USING (id % 2 = 1) WITH CHECK (true);
"""
WRITES = [
    "INSERT INTO things (n) VALUES (3)",
    "UPDATE things SET n = n + 1",
    "UPDATE things SET n = n - 1",
    """UPDATE things SET doc = '{"a": true}'""",
    "UPDATE things SET name = 'X', span = '30 days'",
    "SET extra_float_digits = -10; SET DateStyle = 'SQL, DMY'; UPDATE things SET ratio = ratio + 1e-15",
    "SET TimeZone = 'Asia/Tokyo'; SET bytea_output = escape; DELETE FROM things WHERE id = 1",
    'DELETE FROM "Side B".log WHERE ctid = (SELECT min(ctid) FROM "Side B".log)',
    "UPDATE parts SET zone = 3 - zone",
    "UPDATE elder SET n = n + 1",
    "INSERT INTO secrets (n) VALUES (9)",
    "BEGIN; DELETE FROM parts; ROLLBACK",
    "TRUNCATE parts_1",
    'TRUNCATE "Side B".log; INSERT INTO "Side B".log VALUES (1)',
    "ALTER TABLE things DISABLE TRIGGER USER; UPDATE things SET n = 50; ALTER TABLE things ENABLE TRIGGER USER",
    "ALTER TABLE parts ADD COLUMN IF NOT EXISTS added integer DEFAULT 7",
    "ALTER TYPE mood RENAME VALUE 'calm' TO 'still'",
    "ALTER TABLE parts DETACH PARTITION parts_2",
    "ALTER TABLE heir RENAME TO cousin",
    "DROP TABLE secrets",
    "CREATE TABLE IF NOT EXISTS fresh AS SELECT 1 AS one",
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with postgres_world(Repo(tmp_path_factory.mktemp("awkward")), SCHEMA).project() as project:
        yield project


def entry(table, row):
    return table, frozenset((name, frozen(value)) for name, value in row.items() if value is not None)


def bag(world):
    return Counter(entry(table, row) for table, rows in world.state().items() for row in rows)


@settings(max_examples=20)
@given(st.lists(st.sampled_from(WRITES), max_size=5))
@example(WRITES[:12])
@example(WRITES[12:])
def test_the_journal_gives_what_a_full_scan_does_after_every_write(project, writes):
    with project.lease() as world:
        before = bag(world)
        for sql in writes:
            try:
                world.execute(sql)
            except WorldUsageError as error:  # an earlier write may have taken its table or value away
                assert "does not exist" in str(error) or "partition" in str(error) or "existing enum" in str(error)
            after = bag(world)
            for _ in range(2):  # the second look is answered from the first, which its caller has spoilt
                changes = [change for change in world.changes() if change.table != "_schema"]
                assert Counter(entry(c.table, c.before) for c in changes if c.before) == before - after
                assert Counter(entry(c.table, c.after) for c in changes if c.after) == after - before
                for change in changes:
                    change.row.clear()


def test_state_has_whole_tables_of_every_schema_with_nothing_lost_or_hidden(project):
    with project.lease() as world:
        state = world.state()
    assert {name: len(rows) for name, rows in state.items()} == {
        "things": 2,
        "Side B.log": 2,
        "parts": 2,
        "elder": 0,
        "heir": 1,
        "secrets": 2,
    }
    first, second = state["things"]
    assert [first[name] for name in ("moods", "doc", "blob", "price", "day", "span")] == [
        ["calm"],
        {"a": 1},
        b"\0\xff",
        Decimal("1.10"),
        date(2026, 1, 2),
        "1 mon",
    ]
    assert second["day"] == "infinity"


def test_the_handle_writes_every_type_and_keeps_sequences_ahead(project):
    for _ in range(2):
        with project.lease() as world:
            world.put("things", {"id": 40, "moods": ["cross"], "doc": {"k": [1]}, "day": "2026-05-06", "n": 2.0})
            world.put("things", {"doc": "plain text", "price": 1.5})
            world.change("parts", (1, 1), {"n": None})
            world.drop("secrets", 2)
            added = [change.after for change in world.changes() if change.table == "things"]
            assert [(row["id"], row["doc"], row["twice"]) for row in added] == [
                (40, {"k": [1]}, 4),
                (41, "plain text", None),
            ]
            assert {(c.table, c.op) for c in world.changes()} >= {("parts", "update"), ("secrets", "delete")}


def test_the_journal_leaves_lastval_to_the_agent(project):
    with project.lease() as world:
        world.execute("INSERT INTO things (n) VALUES (1); INSERT INTO elder VALUES (lastval())")
        assert world.state("elder") == [{"n": 3}]


def test_a_script_does_not_wait_for_ever_behind_a_transaction_that_was_left_open(project, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIME", "50ms")
    with project.lease() as world, world._store.database.inspector() as idle:
        idle.execute("SET idle_in_transaction_session_timeout = '2s'; BEGIN; TABLE elder")
        with pytest.raises(WorldUnavailable, match="left a transaction open"):
            world.execute("TRUNCATE elder")
