import re

import pytest
from pg_support import binaries, crash_during_sleep, postgres_world

from orch_kinds.postgres.scripts import statements
from orchestrator import OrchError

DUMP = """\\restrict abc
DROP DATABASE IF EXISTS prod;
CREATE DATABASE prod OWNER boss;
\\connect prod
\\set ON_ERROR_STOP on
SET a_setting_from_the_future = 0;
SELECT pg_catalog.set_config('search_path', '', false);
CREATE ROLE clerk LOGIN SUPERUSER;
CREATE SCHEMA app;
ALTER DATABASE prod SET search_path TO app, public;
CREATE TABLE app.notes (id serial PRIMARY KEY, body text, made timestamptz DEFAULT clock_timestamp());
ALTER TABLE app.notes OWNER TO boss;
BEGIN;
GRANT ALL ON app.notes TO nobody_here;
GRANT USAGE ON SCHEMA app TO clerk;
GRANT SELECT ON app.notes TO clerk;
COMMIT;
COPY app.notes (id, body) FROM stdin;
2\tit's; \\\\. -- no comment
1\t\\N
\\.
\\ir more.sql
"""


def test_a_script_is_cut_where_psql_would_cut_it():
    text = "SELECT ';';;\n-- ;\nCREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2);\n\\c db\nDO $$ ; $$"
    assert [(one.line, one.text[:11]) for one in statements(text)] == [
        (1, "SELECT ';';"),
        (3, "CREATE RULE"),
        (4, "\\c db"),
        (5, "DO $$ ; $$"),
    ]


def test_a_production_dump_builds_and_a_later_run_reuses_it_exactly(repo):
    postgres_world(repo, DUMP.replace("\n", "\r\n").encode("utf-8-sig"))
    repo.write("more.sql", "CREATE UNLOGGED TABLE app.more AS SELECT random() AS r;")
    seen = []
    for _ in range(2):
        with repo.project() as project, project.lease() as world:
            seen.append((world.state(), world.query("SELECT id, body FROM notes")))
            world.execute("SET ROLE clerk; SELECT * FROM notes")
            with pytest.raises(OrchError, match=r"superuser|permission denied|privileges"):
                world.execute("SET ROLE clerk; COPY notes TO PROGRAM 'true'")
    assert seen[0] == seen[1]
    assert seen[0][1] == [(2, "it's; \\. -- no comment"), (1, None)]

    repo.write("more.sql", "CREATE TABLE app.other ();")
    with repo.project() as project, project.lease() as world:
        assert set(world.state()) == {"app.notes", "app.other"}


def test_a_command_builds_through_the_gateway_and_its_archive_loads(repo):
    script = "CREATE TABLE t AS SELECT 1 AS a"
    steps = [{"run": f'{binaries()}/psql "${{url}}" -c "{script}"'}]
    steps += [{"run": f'{binaries()}/pg_dump -Fc "${{url}}" | od -An -v -tx1 | tr -d " \\n" > archive.hex'}]
    steps += [
        {"entry": "export:read", "save": "archive"},
        {"sql": "CREATE TABLE archive AS SELECT '${archive}' AS hex"},
    ]
    repo.write("export.py", "def read():\n    return open('archive.hex').read()\n")
    repo.contract(worlds={"db": {"kind": "postgres", "build": steps}})
    with repo.project() as project, project.lease() as world:
        archive = bytes.fromhex(world.state("archive")[0]["hex"])
    with postgres_world(repo, archive).project() as project, project.lease() as world:
        assert world.state() == {"t": [{"a": 1}]}


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TABLE t (a int);\n\nINSERT INTO t VALUES ('x');", r"world.sql: line 3: invalid input syntax"),
        ("SELECT 1;\n\\copy t FROM 'x.csv'", r"line 2: \\copy is a command of psql's"),
    ],
)
def test_a_seed_that_fails_is_reported_with_its_cause(repo, script, message):
    report = postgres_world(repo, script).do("provision")
    assert report.exit_status == 3
    assert re.search(message, report.error)


def test_a_seed_under_which_the_server_crashes_is_reported_with_the_servers_log(repo):
    postgres_world(repo, "SELECT pg_sleep(120)")
    with crash_during_sleep():
        report = repo.do("provision")
    assert report.exit_status == 3
    assert re.search(r"(?s)world.sql.*server has died.*signal 9", report.error)


def test_a_refused_insert_of_many_rows_logs_nothing(repo, caplog):
    postgres_world(repo, "CREATE TABLE notes (id int PRIMARY KEY)")
    rows = [{"id": number} for number in (1, *range(1, 500))]
    with repo.project() as project, project.lease() as world:
        for size in (2, 10, 500) * 5:
            with pytest.raises(OrchError, match="duplicate key"):
                world._store.insert("notes", rows[:size])
        assert world.count("notes") == 0
    assert caplog.text == ""


def test_rows_that_leave_their_keys_out_follow_those_that_a_seed_gave_by_hand(repo):
    postgres_world(repo, "CREATE TABLE notes (id serial PRIMARY KEY, body text); INSERT INTO notes VALUES (1, 'a');")
    steps = [{"file": "world.sql"}, {"rows": {"notes": [{"body": "b"}]}}]
    repo.contract(worlds={"db": {"kind": "postgres", "build": steps}})
    with repo.project() as project, project.lease() as world:
        assert world.state("notes") == [{"id": 1, "body": "a"}, {"id": 2, "body": "b"}]
