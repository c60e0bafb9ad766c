"""Servers that are installed on this machine, run from a private folder that the janitor knows of."""

import os
import pwd
import signal
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.errors import WorldUnavailable
from orchestrator.worker import tree

from .janitor import Janitor

_LONGEST_FOLDER = 60  # a Unix socket's whole path may have about 100 bytes
_LOG_LINES = 15


@dataclass(frozen=True)
class ServerProcess:
    process: subprocess.Popen[bytes]
    log_file: Path

    def alive(self) -> bool:
        return self.process.poll() is None

    def log(self) -> str:
        with suppress(OSError), self.log_file.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 8000))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-_LOG_LINES:])
        return ""


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.started: list[ServerProcess] = []
        self._user: dict[str, Any] = {}
        path.mkdir(mode=0o700)
        if os.geteuid() == 0:  # database servers refuse to run as root, and should
            nobody = pwd.getpwnam("nobody")
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def start(self, argv: Sequence[str]) -> ServerProcess:
        log_file = self.path / f"{len(self.started)}.log"
        env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(self.path), "LC_ALL": "C"}
        try:
            with log_file.open("wb") as log:
                streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                process = subprocess.Popen(
                    argv, cwd=self.path, env=env, start_new_session=True, **streams, **self._user
                )
        except PermissionError as error:
            raise WorldUnavailable(
                f"{argv[0]} cannot be run ({error.strerror}). When orch is root, servers run as the user nobody, who "
                f"has to be able to reach both it and {self.path.parent}."
            ) from None
        self.started.append(ServerProcess(process, log_file))
        return self.started[-1]

    def run(self, argv: Sequence[str]) -> None:
        command = self.start(argv)
        if status := command.process.wait():
            raise WorldUnavailable(f"{argv[0]} ended with status {status}:\n{command.log()}")


def _working_in(path: str) -> list[int]:
    """Found by their folder and not by a stored id, which may since have become another process's."""
    if not os.path.isdir("/proc/self"):
        listing = subprocess.run(["lsof", "-t", "-a", "-d", "cwd", "+D", path], capture_output=True, check=False)
        return [int(pid) for pid in listing.stdout.split()]
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if f"{os.readlink(f'/proc/{pid}/cwd')}/".startswith(f"{path}/") or _was_started_for(pid, path):
                found.append(int(pid))
    return found


def _was_started_for(pid: str, path: str) -> bool:
    return f"HOME={path}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes()


def remove_server(path: str) -> None:
    # SIGQUIT first: it lets Postgres give back its shared memory, which SIGKILL would leak.
    for number, patience in ((signal.SIGQUIT, 2), (signal.SIGKILL, 5)):
        end = time.monotonic() + patience
        told: set[int] = set()
        while (pids := _working_in(path)) and time.monotonic() < end:
            for pid in set(pids) - told:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
            told.update(pids)
            time.sleep(0.005)
    tree.remove(path)


@contextmanager
def server_folder(janitor: Janitor) -> Iterator[Folder]:
    home = Path(tempfile.gettempdir()).resolve()
    closed_to_nobody = os.geteuid() == 0 and any(not part.stat().st_mode & 0o001 for part in (home, *home.parents))
    if closed_to_nobody or len(os.fsencode(home)) > _LONGEST_FOLDER:
        home = Path("/tmp").resolve()
    path = home / f"orch-{uuid.uuid4().hex[:12]}"
    folder = None
    try:
        with janitor.own(remove_server, path=str(path)):
            folder = Folder(path)
            yield folder
    finally:
        for server in folder.started if folder else ():
            server.process.poll()
