"""Removes what orch made, even if orch is killed.

Each resource goes into a ledger before it is made, and is struck out once it has been removed. A shell waits on a
pipe from the core; when the pipe closes and the ledger is still there, it runs this module to sweep it. Both hold
the ledger's lock, so an unlocked ledger is one whose run and janitor are both gone.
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
from typing import IO, Any

from orchestrator.worker import tree

from .disk import append_line, user_cache

_WAIT_THEN_SWEEP = 'read line; test -e "$1" && exec "$0" -P -m orchestrator.sandbox.janitor "$1"'


class Janitor:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watch: tuple[Path, IO[bytes], subprocess.Popen[bytes]] | None = None
        self._owned: set[str] = set()

    @contextmanager
    def own(self, remove: Callable[..., None], **args: Any) -> Iterator[None]:
        name = uuid.uuid4().hex
        self._write({"version": 1, "id": name, "remove": f"{remove.__module__}:{remove.__qualname__}", "args": args})
        self._owned.add(name)
        try:
            yield
        finally:
            with suppress(Exception):  # it then stays in the ledger, for the sweep
                remove(**args)
                self._write({"version": 1, "id": name})
                self._owned.discard(name)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """A new temporary folder that only this user can open."""
        path = Path(tempfile.gettempdir()).resolve() / f"orch-{uuid.uuid4().hex[:12]}"
        with self.own(remove_folder, path=str(path)):
            path.mkdir(0o700)
            yield path

    def using(self, path: str) -> None:
        """`orch clean --cache` spares what holds this path for as long as the run lives."""
        self._write({"version": 1, "id": uuid.uuid4().hex, "uses": path})

    def _write(self, entry: dict[str, Any]) -> None:
        with self._lock:
            self._watch = self._watch or _start_watch()
            append_line(self._watch[1], entry)

    def close(self) -> None:
        with self._lock:
            if self._watch:
                (path, ledger, process), self._watch = self._watch, None
                if not self._owned:
                    path.unlink(missing_ok=True)
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=30)
                ledger.close()


def ledgers() -> Path:
    folder = user_cache() / "ledgers"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def _start_watch() -> tuple[Path, IO[bytes], subprocess.Popen[bytes]]:
    path = ledgers() / f"{uuid.uuid4().hex}.jsonl"
    ledger = path.with_suffix(".new").open("ab", buffering=0)
    fcntl.flock(ledger, fcntl.LOCK_EX)
    path.with_suffix(".new").rename(path)
    process = subprocess.Popen(
        ["/bin/sh", "-c", _WAIT_THEN_SWEEP, sys.executable, path],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        pass_fds=[ledger.fileno()],
        start_new_session=True,
    )
    return path, ledger, process


def listed(path: Path) -> list[dict[str, Any]]:
    """The last word on each thing in a ledger, newest first."""
    entries: dict[str, dict[str, Any]] = {}
    for line in path.read_bytes().splitlines():
        with suppress(ValueError, KeyError, TypeError):  # a line cut short was never acted on
            entry = json.loads(line)
            entries[entry["id"]] = entry
    return list(reversed(entries.values()))


def sweep(path: Path) -> list[tuple[dict[str, Any], str]]:
    """Remove what a ledger still lists. Gives each entry with why it did not go, or with nothing if it did."""
    results = []
    for entry in (entry for entry in listed(path) if "remove" in entry):
        try:
            pkgutil.resolve_name(entry["remove"])(**entry["args"])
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
