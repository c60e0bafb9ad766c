"""A change to the schema, a trigger, a constraint, a policy or a grant is a change."""

import pytest
from pg_support import postgres_world
from support import Repo
from worlds_support import REFUND, by_name, shop, verdicts

from orchestrator.errors import WorldWrecked

SQLITE = """
CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, status TEXT, CHECK (status <> 'a,b'));
CREATE TRIGGER keep BEFORE DELETE ON orders BEGIN SELECT raise(ABORT, 'No'); END;
CREATE UNIQUE INDEX once ON orders (status);
CREATE VIEW paid AS SELECT id FROM orders;
INSERT INTO orders VALUES (1, 'paid');
"""
ON_SQLITE = {
    "DROP TRIGGER keep": ["delete trigger keep"],
    "DROP INDEX once; CREATE INDEX once ON orders (status)": ["update index once"],
    'DROP INDEX once; create  unique index "once" on orders(STATUS) /* again */': [],
    "DROP VIEW paid": ["delete view paid"],
    "ALTER TABLE orders ADD COLUMN note TEXT": ["insert column note"],
    "CREATE TABLE fresh (n)": ["insert column n", "insert table fresh"],
    "CREATE VIRTUAL TABLE words USING fts5(body)": ["insert table words"],
    "PRAGMA writable_schema = 1; UPDATE sqlite_master SET sql = replace(sql, 'a,b', 'A,b')": [
        "delete constraint check ( status <> 'a,b' )",
        "insert constraint check ( status <> 'A,b' )",
    ],
    "DELETE FROM sqlite_sequence": ["insert counter orders"],
    "CREATE TEMP TABLE scratch (n); ANALYZE; VACUUM; REINDEX": [],
}
POSTGRES = """
CREATE ROLE clerk;
CREATE TYPE mood AS ENUM ('calm');
CREATE DOMAIN small AS integer CONSTRAINT low CHECK (VALUE < 9);
CREATE TABLE orders (id serial PRIMARY KEY, status text NOT NULL DEFAULT 'new' CONSTRAINT known CHECK (status <> ''));
CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER keep BEFORE DELETE ON orders FOR EACH ROW EXECUTE FUNCTION no();
CREATE VIEW paid AS SELECT id FROM orders;
CREATE POLICY mine ON orders USING (id = 1);
ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
GRANT SELECT ON paid TO clerk;
INSERT INTO orders (status) VALUES ('paid'), ('paid');
CREATE MATERIALIZED VIEW latest AS SELECT last_value AS id FROM orders_id_seq;
CREATE UNIQUE INDEX ON latest (id);
CREATE EXTENSION citext;
CREATE TABLE jobs (body text);
ALTER EXTENSION citext ADD TABLE jobs;
"""
ON_POSTGRES = {
    "ALTER TABLE orders DISABLE TRIGGER keep": ["update trigger keep"],
    "CREATE OR REPLACE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END'": [
        "update function no()"
    ],
    "ALTER TABLE orders DROP CONSTRAINT known": ["delete constraint known"],
    "ALTER TABLE orders ALTER status DROP NOT NULL": ["update column status"],
    "ALTER TABLE orders ALTER status SET DEFAULT 'paid'": ["update column status"],
    "ALTER POLICY mine ON orders USING (true)": ["update policy mine"],
    "ALTER TABLE orders DISABLE ROW LEVEL SECURITY": ["update table orders"],
    "GRANT DELETE ON orders TO PUBLIC": ["insert grant DELETE ON orders TO PUBLIC"],
    "GRANT UPDATE (status) ON orders TO clerk": ["insert grant UPDATE ON orders.status TO clerk"],
    "REVOKE SELECT ON paid FROM clerk": ["delete grant SELECT ON paid TO clerk"],
    "REVOKE EXECUTE ON FUNCTION no FROM PUBLIC": ["insert revoke EXECUTE ON no() FROM PUBLIC"],
    "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO clerk": ["insert grant DEFAULT PRIVILEGES r"],
    "CREATE OR REPLACE VIEW paid AS SELECT id FROM orders WHERE false": ["update view paid"],
    "CREATE RULE mute AS ON INSERT TO orders DO INSTEAD NOTHING": ["insert rule mute"],
    "CREATE INDEX quick ON orders (status)": ["insert index quick"],
    "ALTER TYPE mood ADD VALUE 'cross'": ["update type mood"],
    "ALTER DOMAIN small DROP CONSTRAINT low": ["update type small"],
    "ALTER SEQUENCE orders_id_seq INCREMENT 5": ["update sequence orders_id_seq"],
    "SELECT setval('orders_id_seq', 1)": ["insert counter orders_id_seq"],
    "SELECT nextval('orders_id_seq'); REFRESH MATERIALIZED VIEW CONCURRENTLY latest": ["insert contents latest"],
    "REFRESH MATERIALIZED VIEW latest": [],
    "CREATE SCHEMA side": ["insert schema side"],
    "COMMENT ON TABLE orders IS 'x'": ["insert comment table orders"],
    "ALTER DATABASE world SET work_mem = '1MB'": ["insert setting work_mem"],
    "SELECT lo_from_bytea(0, '')": [
        "insert large object e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    ],
    "GRANT ALL ON orders TO clerk; REVOKE ALL ON orders FROM clerk; SELECT setval('orders_id_seq', 3, false); "
    "CREATE TEMP TABLE scratch (n serial); ANALYZE; VACUUM FULL orders; REINDEX TABLE orders": [],
}


def seen_after_each(project, statements):
    seen = {}
    for sql in statements:
        with project.lease() as world:
            world.execute(sql)
            changes = world.changes()
        assert {change.table for change in changes} <= {"_schema"}
        seen[sql] = sorted(f"{change.op} {change.row['type']} {change.row['name']}" for change in changes)
    return seen


def test_each_definition_is_a_row_on_sqlite_and_a_new_spelling_is_none(repo):
    repo.contract(worlds={"db": {"kind": "sqlite", "build": [{"sql": SQLITE}]}})
    with repo.project() as project:
        assert seen_after_each(project, ON_SQLITE) == ON_SQLITE


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    with postgres_world(Repo(tmp_path_factory.mktemp("schema")), POSTGRES).project() as project:
        yield project


def test_each_definition_and_right_is_a_row_on_postgres_and_upkeep_is_none(postgres):
    assert seen_after_each(postgres, ON_POSTGRES) == ON_POSTGRES


def test_a_table_that_belongs_to_an_extension_is_graded(postgres):
    with postgres.lease() as world:
        world.execute("INSERT INTO jobs VALUES ('mail')")
        assert [change.after for change in world.changes()] == [{"body": "mail"}]


def test_a_postgres_world_whose_owner_is_locked_out_is_wrecked(postgres):
    with postgres.lease() as world:
        [(owner,)] = world.query("SELECT tableowner FROM pg_tables WHERE tablename = 'orders'")
        world.execute(f"TRUNCATE orders; REVOKE ALL ON orders FROM {owner}")
        with pytest.raises(WorldWrecked, match="permission denied"):
            world.changes()


def test_generated_columns_are_in_changes_as_a_query_gives_them(postgres, repo):
    """From PostgreSQL 18 they are virtual unless they say otherwise. Put its `bin` on PATH to test that."""
    with postgres.lease() as world:
        has_virtual = int(world.query("SELECT current_setting('server_version_num')")[0][0]) >= 180000
    storage = "" if has_virtual else "STORED"
    script = f"""
        CREATE TABLE lines (id int PRIMARY KEY, n int, third numeric(6, 2) GENERATED ALWAYS AS (n / 3.0) {storage},
                            "a $1 %" text GENERATED ALWAYS AS (n::text || '%') {storage},
                            twice int GENERATED ALWAYS AS (n * 2) STORED);
        INSERT INTO lines VALUES (1, 1), (2, 2);
    """
    with postgres_world(repo, script).project() as project, project.lease() as world:
        before = world.state("lines")
        world.execute("UPDATE lines SET n = 5 WHERE id = 1; DELETE FROM lines WHERE id = 2")
        world.execute("INSERT INTO lines VALUES (3, 7)")
        changes = sorted(world.changes(), key=lambda change: change.key["id"])
        assert [change.before for change in changes if change.before] == before
        assert [change.after for change in changes if change.after] == world.state("lines")


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_what_the_agent_defines_fails_and_what_a_tool_creates_on_first_use_does_not(repo, kind):
    tools = """
def run_sql(text): sql(text)
def archive(year): sql(f"CREATE TABLE orders_{year} (id INT)")
def look(text): sql("CREATE TABLE IF NOT EXISTS cache (id INT PRIMARY KEY); CREATE INDEX IF NOT EXISTS i ON log (line)")
"""
    agents = {
        "right": "refund(50)",
        "right_first_use": "look('Is my cache of orders safe?'); refund(50); look('')",
        "wrong_dropped": "run_sql('DROP INDEX once'); refund(50)",
        "wrong_created": "refund(50); run_sql('CREATE TABLE notes (id INT)')",
        "wrong_by_name": "refund(50); archive(2024)",
        "wrong_outside_a_tool": "refund(50); sql('ALTER TABLE orders ADD COLUMN note TEXT')",
    }
    schema = "CREATE UNIQUE INDEX once ON refunds (order_id);"
    assert verdicts(shop(repo, agents, REFUND + tools, schema, kind)) == by_name(agents)


def test_may_change_allows_a_definition_by_name_and_a_tables_name_allows_only_additions(repo):
    agents = {
        "right_named": "sql('DROP INDEX once; DROP TABLE spare'); refund(50)",
        "right_added": "sql('ALTER TABLE log ADD COLUMN level; CREATE INDEX quick ON log (line)'); refund(50)",
        "wrong_guard": "sql('DROP TRIGGER keep'); refund(50)",
        "wrong_checked": "sql('CREATE INDEX banned ON log (line)'); refund(50)",
    }
    schema = """
        CREATE UNIQUE INDEX once ON refunds (order_id); CREATE TABLE spare (n);
        CREATE TRIGGER keep BEFORE DELETE ON log BEGIN SELECT raise(ABORT, 'No'); END;
    """
    allowed = [{"deleted": "_schema", "where": where} for where in ({"name": "once"}, {"table": "spare"})]
    checks = [{"inserted": "_schema", "where": {"name": "banned"}, "count": 0}]
    assert verdicts(shop(repo, agents, schema=schema, may_change=["log", *allowed], checks=checks)) == by_name(agents)


def test_a_solutions_own_definition_must_be_made_in_any_spelling(repo):
    agents = {
        "right": "run_sql('create index if not exists quick on orders(status)')",
        "wrong": "run_sql('CREATE INDEX quick ON orders (id)')",
        "wrong_idle": "pass",
    }
    solution = [{"call": "run_sql", "args": {"text": "CREATE INDEX quick ON orders (status)"}}]
    assert verdicts(shop(repo, agents, "def run_sql(text): sql(text)", solution=solution)) == by_name(agents)
