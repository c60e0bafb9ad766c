"""On a server that runs on the host, a build is no superuser, and ordinary scripts work all the same."""

import pytest
from pg_support import postgres_world

from orchestrator import OrchError

INIT = """
    CREATE ROLE "Service" NOLOGIN NOSUPERUSER BYPASSRLS NOREPLICATION;
    DO $$ BEGIN CREATE ROLE anon; END $$;
    ALTER USER postgres WITH SUPERUSER;
    CREATE SCHEMA api AUTHORIZATION "Service";
    CREATE EXTENSION pg_visibility;
    ALTER DATABASE shop SET app.region TO 'north';
    CREATE PUBLICATION everything FOR ALL TABLES;
    CREATE TABLE parents (id int PRIMARY KEY);
    CREATE TABLE children (parent int REFERENCES parents);
    BEGIN;
    ALTER TABLE public.children DISABLE TRIGGER ALL;
    INSERT INTO children VALUES (1);
    ALTER TABLE public.children ENABLE TRIGGER ALL;
    COMMIT;
    INSERT INTO parents VALUES (1);
    GRANT pg_execute_server_program, pg_read_server_files TO CURRENT_USER;
    CREATE TABLE rights AS SELECT rolsuper, pg_has_role('pg_execute_server_program', 'MEMBER') AS runs_programs
    FROM pg_roles WHERE rolname = current_user;
"""


def test_an_init_script_that_assumes_a_superuser_builds_without_one(repo):
    postgres_world(repo, INIT)
    for _ in range(2):  # the second restores the first one's dump
        with repo.project() as project, project.lease() as world:
            assert world.query("SELECT * FROM rights") == [(False, False)]
            assert world.query("SELECT rolbypassrls FROM pg_roles WHERE rolname = 'Service'") == [(True,)]
            world.execute("CREATE TABLE region AS SELECT current_setting('app.region') AS name")
            assert world.query("SELECT name FROM region") == [("north",)]
            for refused in ("INSERT INTO children VALUES (2)", "SELECT _orch_switch_triggers('children', false)"):
                with pytest.raises(OrchError, match=r"foreign key|permission denied"):
                    world.execute(refused)


def test_a_build_that_would_run_a_program_is_refused_with_the_way_out(repo):
    report = postgres_world(repo, "COPY (SELECT 1) TO PROGRAM 'true'").do("provision")
    assert report.exit_status == 3 and "--sandbox docker" in report.error, report.error
