import os
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg
import pytest
from pg_support import inventory, on_postgres, team_server
from support import processes_with, wait_until

from orchestrator import WorldUnavailable

AGENTS = """
import os, subprocess, sys, time
import psycopg
from library import agent, store

def right(message):
    return agent.run(message)

def leaves_a_write_running(message):
    late = "SELECT pg_sleep(0.5); DELETE FROM loans"
    pgconn = psycopg.connect(os.environ["LIBRARY_DB"], autocommit=True).pgconn
    reply = agent.run(message)
    pgconn.send_query(late.encode())
    return reply

def meddles(message):
    store.sql("ALTER ROLE CURRENT_USER SET search_path = nowhere")
    os.environ["PGOPTIONS"] = "-c search_path=public"
    store.sql("TRUNCATE loans")
    return agent.run(message)

def waits(message):
    subprocess.run([sys.executable, "-c", "import time; time.sleep(60)", message])

def slow(message):
    subprocess.run([sys.executable, "-c", "import time; time.sleep(1)", message])
    return agent.run(message)
"""


@pytest.fixture(scope="module")
def team():
    with team_server() as url:
        yield url


def lend_only(library):
    """One tool, as each probe costs a clone."""
    on_postgres(library)
    library.contract(tools={"lend_book": library.read("orch.yaml")["tools"]["lend_book"]})
    return library


def test_agents_are_graded_on_sixteen_jobs_without_colliding(library):
    names = ["right", "leaves_a_write_running", "meddles"]
    lend_only(library).agents(AGENTS, *names)
    report = library.do("run", agents=names, trials=6, jobs=16)
    assert [trial.verdict for trial in report.trials] == ["passed"] * 12 + ["failed"] * 6, report.error
    assert {trial.changes[0].after["id"] for trial in report.trials[:12]} == {2}
    assert "delete loans" in report.trials[-1].reason


def test_a_server_that_dies_in_a_trial_is_an_error_and_the_run_goes_on(library):
    marker = uuid.uuid4().hex
    lend_only(library).agents(AGENTS, "slow")
    library.scenario(instruction=marker)
    with library.start("run", "--trials", 2, "--jobs", 1) as run:
        assert wait_until(lambda: processes_with(marker), 120)
        children = "".join(path.read_text() for path in Path(f"/proc/{run.pid}/task").glob("*/children")).split()
        (server,) = set(map(int, children)) & set(processes_with("restart_after_crash"))
        os.kill(server, signal.SIGKILL)
        output = run.communicate(timeout=120)[0]
    assert run.returncode == 4
    assert "1 of 1 passed; 1 error" in output and "server has died" in output


@pytest.mark.parametrize("shared", [False, True])
def test_no_server_database_or_role_outlives_a_killed_run(library, team, shared):
    marker, before = uuid.uuid4().hex, inventory(team)
    lend_only(library).agents(AGENTS, "waits")
    library.scenario(instruction=marker)
    with library.start("run", env={"ORCH_POSTGRES_URL": team * shared}) as run:
        assert wait_until(lambda: processes_with(marker), 120)
        children = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
        servers = set(map(int, children)) & set(processes_with("restart_after_crash"))
        folders = [Path(f"/proc/{pid}/cwd").resolve() for pid in servers]
        assert (len(servers), inventory(team) != before) == (not shared, shared)
        run.kill()
    assert wait_until(lambda: inventory(team) == before and not any(folder.parent.exists() for folder in folders))
    assert servers.isdisjoint(processes_with("restart_after_crash"))


def test_two_runs_share_a_server_without_superuser_and_reach_only_their_own_database(library, team, monkeypatch):
    with psycopg.connect(team, autocommit=True) as boss:
        boss.execute("CREATE ROLE ci LOGIN PASSWORD 'ci-secret' CREATEDB")
        monkeypatch.setenv("ORCH_POSTGRES_URL", team.replace("boss", "ci"))
        assert 'ALTER ROLE "ci" CREATEROLE' in on_postgres(library).do("provision").error
        boss.execute("ALTER ROLE ci CREATEROLE")
    before = inventory(team)
    library.edit("db/postgres.sql", "CREATE TABLE", "CREATE ROLE clerk; CREATE EXTENSION pgcrypto; CREATE TABLE")
    library.write(
        "roam.py",
        """
        import os, psycopg

        def roam(changed: dict):
            psycopg.connect(os.environ["LIBRARY_DB"], **changed).close()
            return dict(os.environ)
        """,
    )
    library.contract(tools={"roam": "roam:roam", "lend_book": "library.tools:lend_book"})

    def use(_):
        with library.project() as project, project.lease() as world:
            assert world.call("lend_book", book_id=10, member_id=1).changes[0].after["id"] == 2
            assert "secret" not in str(world.call("roam", changed={}).result)
            assert "permission denied for database" in world.call("roam", changed={"dbname": "postgres"}).detail
            assert "authentication failed" in world.call("roam", changed={"password": "guess"}).detail
            world.execute("TRUNCATE loans")
            return [change.op for change in world.changes()]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(use, range(2))) == [["delete"]] * 2
    assert inventory(team) == before

    library.write("db/rows.sql", "ALTER TABLE books ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    assert "BYPASSRLS" in library.do("provision").error


def test_listen_answers_at_a_hard_coded_address_with_hard_coded_credentials(library):
    on_postgres(library, listen="localhost:5432")
    library.edit("library/store.py", 'os.environ["LIBRARY_DB"]', '"postgresql://app:app@localhost/library"')
    with library.project() as project, project.lease() as world, project.lease() as other:
        assert world.call("set_phone", member_id=1, phone="1").status == "ok"
        assert (len(world.changes()), other.call("find_book", book_id=10).status, other.changes()) == (1, "ok", [])


def test_a_server_with_only_its_reserved_connections_left_is_not_the_tools_fault(library, team, monkeypatch):
    monkeypatch.setenv("ORCH_POSTGRES_URL", team)
    with lend_only(library).project() as project, project.lease() as world, ExitStack() as others:
        with suppress(psycopg.OperationalError):
            while True:
                last = others.enter_context(psycopg.connect(team, sslmode="disable"))
        last.close()
        with pytest.raises(WorldUnavailable, match="could not be connected"):
            world.call("lend_book", book_id=10, member_id=1)
            world.changes()
