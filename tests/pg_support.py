"""Postgres for tests: worlds from a script, the library on Postgres, and a server that is somebody else's."""

import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg
from support import processes_with, require, wait_until

from orch_kinds.postgres.servers import _binaries
from orchestrator.sandbox.janitor import Janitor
from orchestrator.sandbox.servers import server_folder

STORE = """
import os

import psycopg


def sql(statement, *values):
    with psycopg.connect(os.environ["LIBRARY_DB"], row_factory=psycopg.rows.dict_row) as connection:
        cursor = connection.execute(statement.replace("?", "%s"), values or None)
        return cursor.fetchall() if cursor.description else []
"""


def binaries():
    require(_binaries("initdb"), "PostgreSQL's server")
    return _binaries("initdb")


def postgres_world(repo, script, **options):
    binaries()
    repo.write("world.sql", script)
    repo.contract(worlds={"db": {"kind": "postgres", "build": [{"file": "world.sql"}], **options}})
    return repo


def on_postgres(library, **options):
    """The library, with one more tool, `sql`, for contracts that name it."""
    binaries()
    library.write("library/store.py", STORE)
    build = [{"file": "db/postgres.sql"}, {"file": "db/rows.sql"}]
    library.contract(worlds={"db": {"kind": "postgres", "build": build, "env": {"LIBRARY_DB": "${url}"}, **options}})
    return library


@contextmanager
def team_server():
    """Over TCP, with TLS and passwords. Gives the superuser's URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with closing(Janitor()) as janitor, server_folder(janitor) as folder:
        data, secret = folder.path / "data", folder.path / "secret"
        secret.write_text("boss-secret")
        folder.run([f"{binaries()}/initdb", "-N", "-D", data, "-U", "boss", "-A", "scram-sha-256", "--pwfile", secret])
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", data / "server.key"]
        folder.run(["openssl", "req", "-x509", *key, "-subj", "/CN=localhost", "-out", data / "server.crt"])
        folder.start([f"{binaries()}/postgres", "-D", data, "-F", "-l", "-k", "", "-h", "127.0.0.1", "-p", str(port)])
        ready = [binaries() / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
        assert wait_until(lambda: subprocess.run(ready, check=False).returncode == 0)
        yield f"postgresql://boss:boss-secret@127.0.0.1:{port}/postgres"


def inventory(url):
    with psycopg.connect(url) as connection:
        return connection.execute(
            "SELECT datname, datacl::text FROM pg_database UNION SELECT rolname, '' FROM pg_roles ORDER BY 1"
        ).fetchall()


def _sleeping_backend():
    """The backend that is in `pg_sleep`, on the server that this process has started."""
    children = " ".join(path.read_text() for path in Path("/proc/self/task").glob("*/children")).split()
    for server in set(map(int, children)) & set(processes_with("restart_after_crash")):
        with suppress(OSError, psycopg.OperationalError):
            folder = Path(f"/proc/{server}/cwd").resolve(strict=True).parent
            with psycopg.connect(host=str(folder), port=5432, user="orch", dbname="postgres") as connection:
                return connection.execute("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'").fetchone()
    return None


@contextmanager
def crash_during_sleep():
    """Within this block, orch's own server crashes as soon as a statement calls `pg_sleep`."""

    def crash():
        assert wait_until(_sleeping_backend, 120)
        os.kill(_sleeping_backend()[0], signal.SIGKILL)

    with ThreadPoolExecutor() as pool:
        crashed = pool.submit(crash)
        yield
        crashed.result()
