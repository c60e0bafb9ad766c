"""Removes what orch made, even if orch is killed.

No handler runs on SIGKILL, and a container or a database server outlives the process that started it. So cleaning up
cannot be left to that process. Each resource goes into a ledger on disk before it is made, with the name of the
function that removes it, and is struck out once it has been removed.

A shell waits on a pipe from the core, which costs far less than a second Python in every run. The kernel closes the
pipe however the core ends. If the ledger is still there by then, the shell runs this module to sweep it. The core and
the shell both hold the ledger's lock, so an unlocked ledger is one whose run and janitor are both gone, and
`orch clean` may sweep it.

A later orch may sweep an earlier one's ledger, so a removing function has to keep its module, name and parameters.
"""

import fcntl
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from orchestrator.worker import tree

from .disk import append_line, user_cache

_WAIT_THEN_SWEEP = 'read line; test -e "$1" && exec "$0" -P -m orchestrator.sandbox.janitor "$1"'


class _Ledger:
    """A new, locked ledger, and the shell that sweeps it once this process lets go of it."""

    def __init__(self) -> None:
        self.path = ledgers() / f"{uuid.uuid4().hex}.jsonl"
        # It gets its real name only once it is locked, or `orch clean` could take it for a dead run's.
        unlisted = self.path.with_suffix(".new")
        self._file = unlisted.open("ab", buffering=0)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        unlisted.rename(self.path)
        self._sweeper = subprocess.Popen(
            ["/bin/sh", "-c", _WAIT_THEN_SWEEP, sys.executable, self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            pass_fds=[self._file.fileno()],
            start_new_session=True,
        )

    def append(self, entry: dict[str, Any]) -> None:
        append_line(self._file, entry)

    def close(self) -> None:
        """Close the shell's pipe, and wait for its sweep if there is one."""
        with suppress(subprocess.TimeoutExpired):
            self._sweeper.communicate(timeout=30)
        self._file.close()


class Janitor:
    """Keeps one run's ledger. It starts nothing until the first resource is recorded."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ledger: _Ledger | None = None
        self._owned: set[str] = set()

    @contextmanager
    def own(self, remove: Callable[..., None], **args: Any) -> Iterator[None]:
        """Record a resource that the block will make. `remove(**args)` is called when the block or the run ends."""
        entry_id = uuid.uuid4().hex
        function = f"{remove.__module__}:{remove.__qualname__}"
        self._write({"version": 1, "id": entry_id, "remove": function, "args": args})
        self._owned.add(entry_id)
        try:
            yield
        finally:
            with suppress(Exception):  # the resource then stays in the ledger, for the sweep
                remove(**args)
                self._write({"version": 1, "id": entry_id})
                self._owned.discard(entry_id)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Make a temporary folder that only this user can open."""
        path = Path(tempfile.gettempdir()).resolve() / f"orch-{uuid.uuid4().hex[:12]}"
        with self.own(remove_folder, path=str(path)):
            path.mkdir(0o700)
            yield path

    def using(self, path: str) -> None:
        """Record that the run uses this path, so that `orch clean --cache` spares it for as long as the run lives."""
        self._write({"version": 1, "id": uuid.uuid4().hex, "uses": path})

    def _write(self, entry: dict[str, Any]) -> None:
        with self._lock:
            if self._ledger is None:
                self._ledger = _Ledger()
            self._ledger.append(entry)

    def close(self) -> None:
        with self._lock:
            ledger = self._ledger
            if ledger is None:
                return
            self._ledger = None
            if not self._owned:
                ledger.path.unlink(missing_ok=True)
            ledger.close()


def ledgers() -> Path:
    """Return the folder that holds the ledgers of all this user's runs."""
    folder = user_cache() / "ledgers"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def listed(path: Path) -> list[dict[str, Any]]:
    """Return the latest entry for each resource in a ledger, with the newest resource first."""
    entries: dict[str, dict[str, Any]] = {}
    for line in path.read_bytes().splitlines():
        with suppress(ValueError, KeyError, TypeError):  # a line cut short was never acted on
            entry = json.loads(line)
            entries[entry["id"]] = entry
    return list(reversed(entries.values()))


def sweep(path: Path) -> list[tuple[dict[str, Any], str]]:
    """Remove what a ledger still lists. Return each entry with its error, which is empty if the removal worked."""
    results = []
    for entry in listed(path):
        if "remove" not in entry:
            continue
        try:
            remove = pkgutil.resolve_name(entry["remove"])
            remove(**entry["args"])
        except Exception as error:
            results.append((entry, str(error) or type(error).__name__))
        else:
            results.append((entry, ""))
    return results


def remove_folder(path: str) -> None:
    tree.remove(path)


def _main(path: Path) -> None:
    # Twice: what the core asked for as it died may come into being only after the first pass.
    sweep(path)
    time.sleep(1)
    if not any(problem for _, problem in sweep(path)):
        os.unlink(path)


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
