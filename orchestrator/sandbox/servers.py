"""Servers that are installed on this machine, run from a private folder that the janitor knows of."""

import os
import pwd
import signal
import stat
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from orchestrator.errors import WorldUnavailable
from orchestrator.worker import tree
from orchestrator.worker.clock import LIBRARY, OFFSET

from .clock import local_library, offset_file, preloading
from .janitor import Janitor

_LONGEST_FOLDER = 60  # a Unix socket's whole path may have about 100 bytes
_LOG_LINES = 15
_LOG_BYTES = 8000


@dataclass(frozen=True)
class ServerProcess:
    """A program that was started in a server folder."""

    process: subprocess.Popen[bytes]
    log_file: Path

    def set_clock(self, offset: timedelta) -> None:
        (self.log_file.parent / OFFSET).write_bytes(offset_file(offset))

    def alive(self) -> bool:
        return self.process.poll() is None

    def log(self) -> str:
        """Return the last lines of the program's output."""
        with suppress(OSError), self.log_file.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - _LOG_BYTES))
            lines = file.read().decode(errors="replace").splitlines()
            return "\n".join(lines[-_LOG_LINES:])
        return ""


class Folder:
    """The plugin API's `ServerFolder`: a private folder, and the programs that run in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.started: list[ServerProcess] = []
        self._user: dict[str, Any] = {}
        path.mkdir(mode=0o700)
        if os.geteuid() == 0:  # database servers refuse to run as root, and should
            nobody = pwd.getpwnam("nobody")
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def _install_clock(self, library: bytes) -> None:
        """The server's user may be unable to reach orch's own files, so it gets a copy."""
        for name, content in ((LIBRARY, library), (OFFSET, offset_file(timedelta()))):
            if not (self.path / name).exists():
                (self.path / name).write_bytes(content)
                (self.path / name).chmod(0o755)

    def start(self, argv: Sequence[str], *, clock: bool = False) -> ServerProcess:
        log_file = self.path / f"{len(self.started)}.log"
        env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(self.path), "LC_ALL": "C"}
        library = local_library() if clock else None
        if library:
            self._install_clock(library)
            env = preloading(str(self.path), env)
        try:
            with log_file.open("wb") as log:
                process = subprocess.Popen(
                    argv,
                    cwd=self.path,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    **self._user,
                )
        except PermissionError as error:
            raise WorldUnavailable(
                f"{argv[0]} cannot be run ({error.strerror}). When orch is root, servers run as the user nobody, who "
                f"has to be able to reach both it and {self.path.parent}."
            ) from None
        server = ServerProcess(process, log_file)
        self.started.append(server)
        return server

    def run(self, argv: Sequence[str]) -> None:
        command = self.start(argv)
        status = command.process.wait()
        if status != 0:
            raise WorldUnavailable(f"{argv[0]} ended with status {status}:\n{command.log()}")


def _processes_in(path: str) -> list[int]:
    """Find the processes of a server folder. A stored id would not do, as another process may have it by now."""
    if not os.path.isdir("/proc/self"):
        listing = subprocess.run(["lsof", "-t", "-a", "-d", "cwd", "+D", path], capture_output=True, check=False)
        return [int(pid) for pid in listing.stdout.split()]
    found = []
    for pid in os.listdir("/proc"):
        if not pid.isdigit():
            continue
        with suppress(OSError):
            cwd = os.readlink(f"/proc/{pid}/cwd")
            if cwd == path or cwd.startswith(f"{path}/") or _was_started_for(pid, path):
                found.append(int(pid))
    return found


def _was_started_for(pid: str, path: str) -> bool:
    return f"HOME={path}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes()


def _signal_until_gone(path: str, signal_number: int, seconds: float) -> None:
    """Send each process of the folder the signal once, until none is left or the time is up."""
    deadline = time.monotonic() + seconds
    signalled: set[int] = set()
    while time.monotonic() < deadline:
        running = set(_processes_in(path))
        if not running:
            return
        for pid in running - signalled:
            with suppress(ProcessLookupError):
                os.kill(pid, signal_number)
        signalled |= running
        time.sleep(0.005)


def remove_server(path: str) -> None:
    """End the processes of a server folder and remove it. Ledgers hold this function's name."""
    # SIGQUIT first: it lets Postgres give back its shared memory, which SIGKILL would leak.
    _signal_until_gone(path, signal.SIGQUIT, seconds=2)
    _signal_until_gone(path, signal.SIGKILL, seconds=5)
    tree.remove(path)


def _parent_folder() -> Path:
    """Return the temporary folder, or /tmp if a server could not use that one."""
    temporary = Path(tempfile.gettempdir()).resolve()
    too_long = len(os.fsencode(temporary)) > _LONGEST_FOLDER
    runs_as_nobody = os.geteuid() == 0
    if too_long or (runs_as_nobody and not _everyone_can_enter(temporary)):
        return Path("/tmp").resolve()
    return temporary


def _everyone_can_enter(folder: Path) -> bool:
    return all(part.stat().st_mode & stat.S_IXOTH for part in (folder, *folder.parents))


@contextmanager
def server_folder(janitor: Janitor) -> Iterator[Folder]:
    """Make a folder to run servers in. Leaving the block ends them and removes it."""
    path = _parent_folder() / f"orch-{uuid.uuid4().hex[:12]}"
    folder = None
    try:
        with janitor.own(remove_server, path=str(path)):
            folder = Folder(path)
            yield folder
    finally:
        if folder is not None:
            for server in folder.started:
                server.process.poll()  # reaps it, so that no zombie stays
