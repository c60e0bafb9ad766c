"""Where a server comes from: `ORCH_POSTGRES_URL`, a container, or the installed binaries."""

import glob
import os
import re
import secrets
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict

from orchestrator.plugin import Host, Server, WorldUnavailable

ADMIN = "orch"
_START_TIME = 120.0
_INITDB = ["--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"]
# Nothing here has to survive a crash. A crash ends the server, as recovery would empty the journals unnoticed.
_SETTINGS = {
    "fsync": "off",
    "synchronous_commit": "off",
    "full_page_writes": "off",
    "autovacuum": "off",
    "restart_after_crash": "off",
    "max_connections": "1000",
    "shared_buffers": "32MB",
    "dynamic_shared_memory_type": "mmap",
    "timezone": "UTC",
    "log_checkpoints": "off",
    "jit": "off",
}
_FLAGS = [part for name, value in _SETTINGS.items() for part in ("-c", f"{name}={value}")]
_PLACES = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
)

RunTool = Callable[[Sequence[str], dict[str, str], Path | None, Path], str]
"""Runs pg_dump or pg_restore with connection parameters, an input and an output. Gives what went wrong, if anything."""


@dataclass(frozen=True)
class Source:
    params: dict[str, str]
    """How to connect as the administrator."""
    run_tool: RunTool
    process: Server | None = None
    """None for a server that is somebody else's."""


def _binaries(program: str) -> Path | None:
    """The folder with this program: the one on PATH, else the newest that is installed."""
    installed = [path for place in _PLACES for path in glob.glob(f"{place}/{program}")]
    newest = max(installed, key=lambda path: [int(number) for number in re.findall(r"\d+", path)], default=None)
    found = shutil.which(program) or newest
    return Path(found).resolve().parent if found else None


def _libpq_env(params: dict[str, str]) -> dict[str, str]:
    names = {"dbname": "PGDATABASE", "application_name": "PGAPPNAME"}
    return {names.get(key, f"PG{key.upper()}"): value for key, value in params.items()}


def _run_installed(argv: Sequence[str], params: dict[str, str], stdin: Path | None, stdout: Path) -> str:
    # Debian's pg_dump on PATH is a wrapper that has to be called by that name.
    beside_server = (_binaries("initdb") or Path("/")) / argv[0]
    program = str(beside_server) if beside_server.exists() else shutil.which(argv[0])
    if not program:
        return f"{argv[0]} is not installed"
    with open(stdin or os.devnull, "rb") as source, stdout.open("wb") as target:
        env = {**os.environ, **_libpq_env(params)}
        done = subprocess.run([program, *argv[1:]], stdin=source, stdout=target, stderr=subprocess.PIPE, env=env)
    return (done.stderr.decode(errors="replace").strip() or f"status {done.returncode}") if done.returncode else ""


def _shared_params() -> dict[str, str]:
    url = re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", os.environ["ORCH_POSTGRES_URL"].strip())
    try:
        params = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except psycopg.Error:  # its message would repeat the password
        raise WorldUnavailable(
            "ORCH_POSTGRES_URL is not of the form postgresql://user:password@host:port/database"
        ) from None
    return {"connect_timeout": "10", **params}


def shared_source() -> Source:
    return Source(_shared_params(), _run_installed)


def _wait(source: Source) -> Source:
    """Over the worlds' own address: an image's first server listens on a socket only, and then restarts."""
    assert source.process
    end = time.monotonic() + _START_TIME
    while True:
        try:
            psycopg.connect(**source.params).close()  # type: ignore[arg-type]
        except psycopg.OperationalError as error:
            if not source.process.alive() or time.monotonic() > end:
                raise WorldUnavailable(f"the Postgres server did not start: {error}\n{source.process.log()}") from None
            time.sleep(0.02)
        else:
            return source


def _server_binaries() -> Path:
    folder = _binaries("initdb")
    if not folder or not (folder / "postgres").exists():
        raise WorldUnavailable(
            "a postgres world needs a server, and none is installed. Do one of:\n"
            "    install it, such as with:  apt install postgresql\n"
            "    use a container:           --sandbox docker\n"
            "    name one that is running:  ORCH_POSTGRES_URL=postgresql://user:password@host/postgres"
        )
    return folder


@contextmanager
def installed_source(host: Host) -> Iterator[Source]:
    """It listens only on a socket in a private folder, so it needs no password and takes no port."""
    binaries = _server_binaries()
    with host.server_folder() as folder:
        data = str(folder.path / "data")
        folder.run([str(binaries / "initdb"), "--pgdata", data, "--username", ADMIN, "--auth", "trust", *_INITDB])
        process = folder.start(
            [str(binaries / "postgres"), "-D", data, "-k", str(folder.path), "-h", "", "-p", "5432", *_FLAGS]
        )
        params = {"host": str(folder.path), "port": "5432", "user": ADMIN, "dbname": "postgres", "sslmode": "disable"}
        yield _wait(Source(params, _run_installed, process))


@contextmanager
def container_source(host: Host, image: str) -> Iterator[Source]:
    password = secrets.token_hex(16)
    env = {
        "POSTGRES_USER": ADMIN,
        "POSTGRES_PASSWORD": password,
        "POSTGRES_DB": "postgres",
        "POSTGRES_INITDB_ARGS": " ".join(_INITDB),
        "PGDATA": "/orch/data",  # its default has moved between versions
    }
    with host.container(image, port=5432, env=env, command=["postgres", *_FLAGS], scratch=["/orch"]) as container:

        def run_tool(argv: Sequence[str], params: dict[str, str], stdin: Path | None, stdout: Path) -> str:
            inside = _libpq_env({**params, "host": "127.0.0.1", "port": "5432"})
            return container.run(argv, inside, stdin, stdout)

        address, port = container.address
        params = {"host": address, "port": str(port), "user": ADMIN, "password": password, "dbname": "postgres"}
        yield _wait(Source({**params, "sslmode": "disable", "connect_timeout": "5"}, run_tool, container))


def describe_source() -> str:
    """For `orch doctor`: the server that the local sandbox would use."""
    if not os.environ.get("ORCH_POSTGRES_URL"):
        server = _server_binaries() / "postgres"
        version = subprocess.run([server, "--version"], capture_output=True, text=True, check=False).stdout.strip()
        return f"{version} at {server}"
    from .cluster import check_rights, connect

    with connect(_shared_params()) as connection:
        check_rights(connection)
        return f"PostgreSQL {connection.info.server_version // 10000} at ORCH_POSTGRES_URL"
