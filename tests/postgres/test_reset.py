"""Whichever way a database comes to the next lease, it must look like a plain clone."""

import threading
from contextlib import ExitStack, closing, contextmanager, suppress

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pg_support import inventory, postgres_world, team_server
from support import Repo

from orchestrator import WorldUsageError

SCHEMA = """
CREATE TABLE owners (id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text UNIQUE, ratio float8, doc json,
    size integer GENERATED ALWAYS AS (length(name)) STORED);
CREATE TABLE pets (id serial PRIMARY KEY, owner integer REFERENCES owners ON DELETE CASCADE, touched integer DEFAULT 0);
CREATE TABLE log (t text);
CREATE TABLE watched (id integer PRIMARY KEY);
CREATE TABLE parts (id integer, zone integer, PRIMARY KEY (id, zone)) PARTITION BY LIST (zone);
CREATE TABLE parts_1 PARTITION OF parts FOR VALUES IN (1);
CREATE TABLE parts_2 (zone integer NOT NULL, id integer NOT NULL);
ALTER TABLE parts ATTACH PARTITION parts_2 FOR VALUES IN (2);
CREATE TABLE worn AS SELECT generate_series(1, 220) AS n;
UPDATE worn SET n = -n WHERE n < 3;
UPDATE worn SET n = -n WHERE n < 3;
CREATE SEQUENCE tickets CACHE 5;
INSERT INTO owners (name, ratio, doc) VALUES ('a', 0.1, '{"k":  1}'), ('it''s \\ "b"', 'NaN', NULL), ('c', NULL, NULL);
INSERT INTO pets (owner) VALUES (1), (1), (2);
INSERT INTO log VALUES ('x'), ('x'), (NULL);
INSERT INTO parts VALUES (1, 1), (2, 2);
CREATE MATERIALIZED VIEW names AS SELECT name FROM owners;
CREATE UNIQUE INDEX ON names (name);
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.touched = OLD.touched + 1; RETURN NEW; END $$;
CREATE TRIGGER touch BEFORE UPDATE ON pets FOR EACH ROW EXECUTE FUNCTION touch();
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO log VALUES (TG_OP); RETURN NULL; END $$;
CREATE TRIGGER audit AFTER INSERT OR DELETE ON watched FOR EACH ROW EXECUTE FUNCTION audit();
ALTER TABLE watched ENABLE ALWAYS TRIGGER audit;
SELECT lo_from_bytea(4242, 'large');
"""
HARMLESS = [
    "SELECT * FROM worn, owners",
    "SET search_path = nowhere; SELECT pg_advisory_lock(1)",
    "ALTER ROLE CURRENT_USER PASSWORD 'mine'",
]
UNDOABLE = [
    "INSERT INTO owners (name) VALUES ('d'); INSERT INTO pets (owner) VALUES (lastval())",
    "UPDATE owners SET ratio = ratio + 1e-15, name = name || '!', doc = '[]'",
    "DELETE FROM owners WHERE id = 1",
    "INSERT INTO log VALUES ('x'), ('x'), (NULL)",
    "DELETE FROM log WHERE ctid = (SELECT min(ctid) FROM log)",
    "UPDATE parts SET zone = 3 - zone",
    "BEGIN; INSERT INTO log VALUES ('never'); ROLLBACK",
    "BEGIN; UPDATE owners SET ratio = 2",
    "INSERT INTO owners OVERRIDING SYSTEM VALUE VALUES (50, 'c')",
    "SELECT nextval('tickets')",
    "SELECT setval('tickets', 7, false)",
]
TRIGGERING = ["UPDATE pets SET owner = 3"]
LASTING = [
    "INSERT INTO watched VALUES (1)",
    "INSERT INTO log SELECT generate_series(1, 600)",
    "TRUNCATE log",
    "CREATE INDEX ON log (t)",
    "ALTER SEQUENCE tickets INCREMENT 2",
    "UPDATE owners SET name = 'z' WHERE id = 3; REFRESH MATERIALIZED VIEW CONCURRENTLY names",
    "SELECT lo_put(4242, 0, 'L')",
    "VACUUM log",
    "ALTER ROLE CURRENT_USER SET work_mem = '7MB'",
    "ALTER DATABASE {name} SET work_mem = '9MB'",
    "ALTER DATABASE {name} CONNECTION LIMIT 5",
    "COMMENT ON DATABASE {name} IS 'mine'",
]
TABLES = ["owners", "pets", "log", "watched", "parts", "worn", "names"]
REST = [
    "SELECT last_value, is_called, nextval('tickets'), nextval('pets_id_seq'), nextval('owners_id_seq') FROM tickets",
    "SELECT lo_get(4242), current_setting('work_mem'), current_setting('search_path'), pg_try_advisory_lock(1)",
    "SELECT relname, relallvisible FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1",
    "SELECT seqincrement FROM pg_sequence ORDER BY seqrelid",
    "SELECT datconnlimit, shobj_description(oid, 'pg_database') FROM pg_database WHERE datname = current_database()",
]


@pytest.fixture(scope="module", params=["clone", "journal", "journal without superuser"])
def mode(request):
    return request.param


@pytest.fixture(scope="module")
def project(mode, tmp_path_factory):
    repo = postgres_world(Repo(tmp_path_factory.mktemp("reset")), SCHEMA, reset=mode.split()[0])
    others = set(threading.enumerate())  # a project that other tests share may be open
    with ExitStack() as stack:
        if shared := "superuser" in mode:
            team = stack.enter_context(team_server())
            with psycopg.connect(team, autocommit=True) as boss:
                boss.execute("CREATE ROLE ci LOGIN PASSWORD 'ci-secret' CREATEDB CREATEROLE")
            stack.enter_context(pytest.MonkeyPatch.context()).setenv("ORCH_POSTGRES_URL", team.replace("boss", "ci"))
            before = inventory(team)
        with repo.project() as project:
            yield project
        assert not shared or inventory(team) == before
    assert not [thread for thread in set(threading.enumerate()) - others if thread.name.startswith("postgres")]


@pytest.fixture(scope="module")
def plain(project, mode):
    with project.lease() as world:
        clone = store(world)._frozen.clone()
    return picture(clone, mode)


def store(world):
    return world._lease.stores["db"]


def picture(database, mode):
    """By default, also where each row lies, and where the next would."""
    with database.server.connect(database.name, database.name) as session:
        seen = [session.execute(sql).fetchall() for sql in REST]
        if mode == "clone":
            session.execute("INSERT INTO log VALUES ('next'); INSERT INTO worn VALUES (0); UPDATE owners SET ratio = 1")
        place = "ctid::text" if mode == "clone" else "0"
        return seen + [
            session.execute(f"SELECT {place}, ROW(r.*)::text FROM {t} r ORDER BY 2").fetchall() for t in TABLES
        ]


@contextmanager
def lease_after(project, writes):
    """The next lease, and whether it has the same database. The first one's sessions are left open."""
    with ExitStack() as sessions:
        with project.lease() as world:
            used = store(world).database
            session = sessions.enter_context(closing(used.server.connect(used.name, used.name)))
            for sql in writes:
                with suppress(psycopg.errors.IntegrityError):
                    session.execute(sql.replace("{name}", used.name))
        with project.lease() as world:
            assert world.changes() == []
            yield store(world).database, store(world).database == used


def test_a_database_is_used_again_exactly_when_that_is_sound(project, mode, plain):
    kept = HARMLESS + UNDOABLE * (mode != "clone") + TRIGGERING * (mode == "journal")
    for sql in HARMLESS + UNDOABLE + TRIGGERING + (LASTING[::4] if mode == "journal" else LASTING):
        with lease_after(project, [sql]) as (database, reused):
            assert picture(database, mode) == plain, sql
            assert reused == (sql in kept), sql


@settings(max_examples=8)
@given(st.lists(st.sampled_from(HARMLESS[::2] + UNDOABLE[:7] + UNDOABLE[8:] + TRIGGERING), min_size=2, max_size=6))
def test_after_any_writes_the_next_lease_is_like_a_plain_clone(project, mode, plain, writes):
    with lease_after(project, writes) as (database, _):
        assert picture(database, mode) == plain


def test_the_baseline_has_no_gaps_where_the_build_left_dead_rows(project):
    with project.lease() as world:
        assert world.query("SELECT max(ctid)::text FROM worn") == [("(0,220)",)]


def test_an_ended_lease_cannot_reach_the_next_ones_database(project):
    with project.lease() as world:
        old = store(world)
    with project.lease() as world:
        assert store(world).database == old.database
        assert store(world).password != old.password
        for reach in (lambda: old.delete("log", {}), lambda: old.execute("DELETE FROM log", ())):
            with pytest.raises(WorldUsageError, match="has ended"):
                reach()


def test_the_canarys_mark_is_undone_like_any_write(project, mode):
    with project.lease() as world:
        first, state = store(world), repr(world.state())
        first.mark("token")
        world.drop("pets", 1)
        assert first.marks() == ["token"]
    with project.lease() as world:
        assert (store(world).marks(), repr(world.state())) == ([], state)
        assert (store(world).database == first.database) == (mode != "clone")
