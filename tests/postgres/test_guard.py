import pytest
from pg_support import postgres_world
from support import Repo

from orch_kinds.postgres import reading
from orchestrator import WorldQueryRejected

SCHEMA = """
CREATE TABLE cards (id serial PRIMARY KEY, face text, doc jsonb);
INSERT INTO cards (face, doc) VALUES ('100%', '{"k": 1}'), ('two', '{}');
CREATE FUNCTION plain_count() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN RETURN (SELECT count(*) FROM cards); END $$;
CREATE FUNCTION wipe() RETURNS void LANGUAGE sql SECURITY DEFINER AS 'DELETE FROM cards';
CREATE FUNCTION grab(a int, b int) RETURNS bool LANGUAGE sql IMMUTABLE AS 'SELECT pg_try_advisory_lock(a, b)';
CREATE FUNCTION held(c cards) RETURNS bool LANGUAGE sql STABLE
    BEGIN ATOMIC SELECT CASE WHEN true THEN grab(1, 1) END; END;
CREATE FUNCTION built() RETURNS int LANGUAGE plpgsql STABLE AS $$ BEGIN EXECUTE 'SELECT 1'; RETURN 1; END $$;
CREATE OPERATOR <<>> (LEFTARG = int, RIGHTARG = int, FUNCTION = grab);
CREATE VIEW inner_view AS SELECT set_config('TimeZone', 'UTC', false);
CREATE VIEW outer_view AS TABLE inner_view;
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    repo = postgres_world(Repo(tmp_path_factory.mktemp("guard")), SCHEMA)
    repo.contract(limits={"query_time": "1s", "query_rows": 600})
    with repo.project() as project, project.lease() as world:
        yield world.read_only()


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("TABLE cards", 2),
        ("SELECT id FROM cards WHERE face LIKE '%0%' AND doc ? 'k'", 1),
        ("/* a /* b */ ; */ SELECT $x$;$x$, E'\\';', random(), clock_timestamp(), plain_count() AS nextval;", 1),
        ("SELECT * FROM generate_series(1, 600)", 600),
    ],
)
def test_a_read_is_answered(world, sql, rows):
    assert len(world.query(sql)) == rows


def test_a_read_takes_numbered_parameters_as_a_role_with_no_special_rights(world):
    assert world.query("SELECT face FROM cards WHERE id = $1 AND face <> $2", [1, "'"])[0]["face"] == "100%"
    assert world.query("SELECT rolsuper, rolcreatedb FROM pg_roles WHERE rolname = current_user") == [(False, False)]


@pytest.mark.parametrize(
    ("sql", "why"),
    [
        ("COMMIT; TRUNCATE cards", "more than one statement"),
        ("SET ROLE NONE", "starts with SET"),
        ("WITH d AS (DELETE FROM cards RETURNING 1) SELECT * FROM d", "has DELETE in it"),
        ("SELECT * FROM cards FOR NO KEY UPDATE", "lock rows"),
        ("SELECT pg_catalog.\"nextval\" /**/ ('cards_id_seq')", "calls nextval"),
        ("SELECT pg_current_xact_id()", "calls pg_current_xact_id"),
        ("SELECT c.held FROM cards c", "the function grab calls pg_try_advisory_lock"),
        ("SELECT 1 <<>> 2", "the function grab"),
        ("SELECT built()", "builds SQL as it runs"),
        ("TABLE outer_view", "the view inner_view calls set_config"),
        ("SELECT wipe()", "read-only transaction"),
        ("SELECT * FROM card", "does not exist"),
        ("SELECT * FROM generate_series(1, 601)", "more than 600 rows"),
        ("SELECT pg_sleep(30)", "more than 1s"),
    ],
)
def test_anything_else_is_rejected_with_the_reason(world, sql, why):
    with pytest.raises(WorldQueryRejected, match=why):
        world.query(sql)
    assert world.changes() == []
    assert world.query("SELECT * FROM pg_locks WHERE locktype = 'advisory'") == []


def test_an_answer_of_any_type_is_given_up_as_soon_as_it_is_too_large(world, monkeypatch):
    monkeypatch.setattr(reading, "MAX_ANSWER", 1_000_000)
    for value in ("repeat('x', 50000)", "ARRAY[repeat('x', 50000)]", "json_build_object('k', repeat('x', 50000))"):
        with pytest.raises(WorldQueryRejected, match="larger than 1 MB"):  # the fortieth row would be an error
            world.query(f"SELECT {value}, 1 / (40 - n) FROM generate_series(1, 40) AS n")
