"""Where one run takes place: its own folders, its own label, and all the processes that descend from it."""

import ctypes
import os
import shutil
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from orchestrator.sandbox.disk import locked
from orchestrator.worker import reaper

from .shared_server import objects_on, remove_objects
from .workload import Setup, write_repo

_CLONE_NEWNS, _CLONE_NEWIPC = 0x20000, 0x8000000
_DISK = 256 << 20


def isolate() -> bool:
    """Call this once in a process that has one run at a time. Return whether it has namespaces of its own."""
    reaper.adopt_orphans()
    if ctypes.CDLL(None).unshare(_CLONE_NEWNS | _CLONE_NEWIPC):
        return False
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    return True


def descendants(pid: int) -> list[psutil.Process]:
    """psutil's own way reads every process on the machine, which is too slow to catch a worker."""
    found = []
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):
                for child in map(int, listing.read_text().split()):
                    with suppress(psutil.Error):
                        process = psutil.Process(child)
                        if process.ppid() == pid:  # or the id has passed to another
                            found += [process, *descendants(child)]
    return found


def docker(*args: str) -> list[str]:
    return subprocess.run(["docker", *args], capture_output=True, text=True, check=True).stdout.split()


class RunEnvironment:
    def __init__(self, folder: Path, setup: Setup, server: str, isolated: bool) -> None:
        self.folder, self.setup, self._server, self._isolated = folder, setup, server, isolated
        self.repo, self.temp, self.cache = folder / "repo", folder / "tmp", folder / "cache"
        self.label = f"orch.chaos.{uuid.uuid4().hex}"
        self.env = {name: value for name, value in os.environ.items() if name != "ORCH_POSTGRES_URL"}
        self.env |= {"TMPDIR": str(self.temp), "ORCH_CACHE_DIR": str(self.cache)}
        if setup.shared:
            self.env["ORCH_POSTGRES_URL"] = server
        self._earlier = set(self._segments())
        self.temp.mkdir()
        write_repo(self.repo, setup)

    def fill_disk(self) -> None:
        assert self.folder.is_mount(), "only the environment's own tmpfs is ever filled"
        with (self.folder / "filler").open("ab", buffering=0) as filler, suppress(OSError):
            with suppress(OSError):
                os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(self.folder).free - (1 << 20))
            while filler.write(bytes(1 << 16)):
                pass

    def free_disk(self) -> None:
        (self.folder / "filler").unlink(missing_ok=True)

    def containers(self, *flags: str) -> list[str]:
        return docker("ps", "-q", "--filter", f"label={self.label}", *flags) if self.setup.sandbox == "docker" else []

    def _segments(self) -> list[str]:
        lines = Path("/proc/sysvipc/shm").read_text().splitlines()[1:] if self._isolated else []
        return [line.split()[1] for line in lines]

    def _processes(self) -> list[str]:
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        return [process.name() for process in descendants(os.getpid())]

    def leftovers(self, patience: float = 60) -> list[str]:
        """Once orch has ended. The janitor has `patience` seconds."""
        end = time.monotonic() + patience
        while True:
            with suppress(psutil.NoSuchProcess):
                processes = self._processes()
                if not processes or time.monotonic() > end:
                    break
            time.sleep(0.05)
        found = {
            "process": processes,
            "container": self.containers("--all"),
            "database or role": objects_on(self._server) if self.setup.shared else [],
            "temporary file": [path.name for path in self.temp.iterdir()],
            "ledger": [path.name for path in self.cache.glob("ledgers/*")],
            "shared memory segment": [segment for segment in self._segments() if segment not in self._earlier],
        }
        return [f"{what} {name}" for what, names in found.items() for name in names]

    def clear(self) -> None:
        reaper.kill_children()
        containers = self.containers("--all")
        if containers:
            docker("rm", "--force", "--volumes", *containers)
        if self.setup.shared:
            remove_objects(self._server)


@contextmanager
def open_environment(
    home: Path, setup: Setup, server: str = "", isolated: bool = False, small: bool = False
) -> Iterator[RunEnvironment]:
    """A `small` one is on a tmpfs, which needs `isolate`."""
    with ExitStack() as stack:
        if setup.shared:  # one at a time, so that whatever is on the server is this run's
            stack.enter_context(locked(home / "server.lock"))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=home)))
        folder.chmod(0o755)  # under root, Postgres runs as nobody
        if small:
            assert isolated
            subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_DISK},mode=755", "chaos", folder], check=True)
            stack.callback(lambda: subprocess.run(["umount", "--lazy", folder], check=True))
        made = RunEnvironment(folder, setup, server, isolated)
        stack.callback(made.clear)
        yield made
