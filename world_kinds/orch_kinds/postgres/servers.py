"""Where a server comes from: `ORCH_POSTGRES_URL`, a container, or the installed binaries."""

import glob
import os
import re
import secrets
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict

from orchestrator.plugin import Container, Host, Server, ServerFolder, WorldUnavailable

from .segments import remove_segment

ADMIN = "orch"
_START_TIME = 120.0
_DATA = "/orch/data"  # in a container. The default has moved between versions.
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
    "max_wal_senders": "200",
    "max_replication_slots": "100",
}
_FLAGS = [part for name, value in _SETTINGS.items() for part in ("-c", f"{name}={value}")]
_STANDBY_FLAGS = [*_FLAGS, "-c", "max_wal_size=64MB"]
_BACKUP = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest", "--no-password"]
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
    follow: "Callable[[str], AbstractContextManager[Source]] | None" = None
    """Starts a standby that streams from this replication slot. Only orch's own servers have it."""
    is_contained: bool = False
    """Whether it runs in a container of orch's, where a superuser reaches nothing of the host's."""


def _binaries(program: str) -> Path | None:
    """Return the folder with this program: the one on PATH, or else the newest that is installed."""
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
    """Wait until the server answers at the address that the worlds use.

    No other will do: an image's first server listens on a socket only, and then restarts.
    """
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
def _server_folder(host: Host) -> Iterator[tuple[ServerFolder, str]]:
    """Make a server's folder, and the data folder within it.

    If initdb made the data folder, a failure would remove it, and the key of its memory segment with it.
    """
    with host.server_folder() as folder:
        data, owner = folder.path / "data", folder.path.stat()
        data.mkdir(mode=0o700)
        os.chown(data, owner.st_uid, owner.st_gid)
        with host.own(remove_segment, data=str(data)):
            yield folder, str(data)


@contextmanager
def installed_source(host: Host) -> Iterator[Source]:
    """Start the installed server. It listens only on a private socket, so it needs no password and takes no port."""
    binaries = _server_binaries()
    with _server_folder(host) as (folder, data):
        folder.run([str(binaries / "initdb"), "--pgdata", data, "--username", ADMIN, "--auth", "trust", *_INITDB])
        source = _start_installed(folder, _FLAGS)
        yield replace(source, follow=partial(_installed_standby, host, folder.path))


def _start_installed(folder: ServerFolder, flags: Sequence[str]) -> Source:
    server, path = str(_server_binaries() / "postgres"), str(folder.path)
    process = folder.start([server, "-D", f"{path}/data", "-k", path, "-h", "", "-p", "5432", *flags], clock=True)
    params = {"host": path, "port": "5432", "user": ADMIN, "dbname": "postgres", "sslmode": "disable"}
    return _wait(Source(params, _run_installed, process))


@contextmanager
def _installed_standby(host: Host, primary: Path, slot: str) -> Iterator[Source]:
    backup = _server_binaries() / "pg_basebackup"
    if not backup.exists():
        raise WorldUnavailable(
            f"a replica needs {backup}. Install PostgreSQL's client programs, or use --sandbox docker"
        )
    with _server_folder(host) as (folder, data):
        origin = ["--host", str(primary), "--port", "5432", "--username", ADMIN, "--slot", slot]
        folder.run([str(backup), "--pgdata", data, *origin, *_BACKUP])
        yield _start_installed(folder, _STANDBY_FLAGS)


@contextmanager
def container_source(host: Host, image: str) -> Iterator[Source]:
    password = secrets.token_hex(16)
    env = {
        "POSTGRES_USER": ADMIN,
        "POSTGRES_PASSWORD": password,
        "POSTGRES_DB": "postgres",
        "POSTGRES_INITDB_ARGS": " ".join(_INITDB),
        "PGDATA": _DATA,
    }
    with host.container(
        image, port=5432, env=env, command=["postgres", *_FLAGS], scratch=["/orch"], clock=True
    ) as container:
        source = _reach(container, password)
        yield replace(source, follow=partial(_container_standby, host, image, container, source.params))


def _reach(container: Container, password: str) -> Source:
    def run_tool(argv: Sequence[str], params: dict[str, str], stdin: Path | None, stdout: Path) -> str:
        inside = _libpq_env({**params, "host": "127.0.0.1", "port": "5432"})
        return container.run(argv, inside, stdin, stdout)

    address, port = container.address
    params = {"host": address, "port": str(port), "user": ADMIN, "password": password, "dbname": "postgres"}
    return _wait(
        Source({**params, "sslmode": "disable", "connect_timeout": "5"}, run_tool, container, is_contained=True)
    )


@contextmanager
def _container_standby(
    host: Host, image: str, primary: Container, params: dict[str, str], slot: str
) -> Iterator[Source]:
    """Start a standby in a second container, which reaches the first over the engine's bridge."""
    rule, rules = f"host replication {ADMIN} all md5", f"{_DATA}/pg_hba.conf"  # md5 takes a SCRAM password too
    allow = f"grep -qx '{rule}' {rules} || echo '{rule}' >> {rules}"
    problem = primary.run(["sh", "-c", allow], {}, None, Path(os.devnull))
    if problem:
        raise WorldUnavailable(f"the server of {image} cannot be opened to a replica: {problem}")
    with psycopg.connect(**params) as admin:  # type: ignore[arg-type]
        address = admin.execute("SELECT host(inet_server_addr()), pg_reload_conf()").fetchall()[0][0]
    origin = ["--host", address, "--username", ADMIN, "--slot", slot]
    backup = shlex.join(["pg_basebackup", "--pgdata", _DATA, *origin, *_BACKUP])
    script = f"{backup} && exec docker-entrypoint.sh postgres {shlex.join(_STANDBY_FLAGS)}"
    env = {"PGDATA": _DATA, "PGPASSWORD": params["password"], "PGCONNECT_TIMEOUT": "5"}
    with ExitStack() as stack:
        try:
            starting = host.container(
                image, port=5432, env=env, command=["sh", "-c", script], scratch=["/orch"], clock=True
            )
            source = _reach(stack.enter_context(starting), params["password"])
        except WorldUnavailable as error:
            raise WorldUnavailable(
                f"{error}\nA replica needs an image that is laid out like the official one, and containers that can "
                "reach each other on the default bridge. Without those, use:  --sandbox local"
            ) from None
        yield source


def describe_installed() -> str:
    """Return the version and the path of the installed server."""
    server = _server_binaries() / "postgres"
    version = subprocess.run([server, "--version"], capture_output=True, text=True, check=False).stdout.strip()
    return f"{version} at {server}"
