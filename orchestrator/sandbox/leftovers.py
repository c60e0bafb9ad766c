"""What outlived both its run and its janitor, and the cached environments. `janitor.py` explains the ledgers."""

import fcntl
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.worker import tree

from .disk import user_cache, write_atomically
from .janitor import ledgers, listed, sweep

_SECRET = re.compile(r"(?<=://)[^/\s]*@|password\s*=\s*('[^']*'|[^\s&]+)", re.IGNORECASE)


@dataclass
class Cleaned:
    """What `orch clean` did, and what it had to leave."""

    removed: list[str] = field(default_factory=list)
    failed: list[dict[str, str]] = field(default_factory=list)
    in_use: list[str] = field(default_factory=list)
    live_runs: int = 0


@contextmanager
def _claimed(path: Path) -> Iterator[bool]:
    """Try to take a file's lock until the block ends. Yield False if someone else holds it, or the file is gone."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            free = path.exists()  # its run may have ended well since we opened it
        except (BlockingIOError, FileNotFoundError):
            free = False
        yield free


def _without_secrets(text: str) -> str:
    return _SECRET.sub("", text)


def _describe(entry: Mapping[str, Any]) -> str:
    """Name a ledger's entry after its removing function and arguments, as in "folder /tmp/orch-1a2b"."""
    function = str(entry["remove"]).rpartition(":")[2]
    kind = function.strip("_").removeprefix("remove_").removeprefix("drop_").replace("_", " ")
    arguments = [str(value) for name, value in entry.get("args", {}).items() if "password" not in name]
    return _without_secrets(" ".join([kind, *arguments]))


def abandoned() -> list[str]:
    """Describe what dead runs have left behind, without removing it."""
    found = []
    for path in sorted(ledgers().glob("*.jsonl")):
        with _claimed(path) as run_is_dead:
            if run_is_dead:
                found += [_describe(entry) for entry in listed(path) if "remove" in entry]
    return found


def sweep_ledgers(cleaned: Cleaned) -> None:
    """Remove what dead runs have left behind, and count the runs that are still alive."""
    for path in sorted(ledgers().glob("*.jsonl")):
        with _claimed(path) as run_is_dead:
            if run_is_dead:
                _sweep_ledger(path, cleaned)
            elif path.exists():
                cleaned.live_runs += 1


def _sweep_ledger(path: Path, cleaned: Cleaned) -> None:
    """Sweep one ledger, and keep in it only what could not be removed."""
    remaining = []
    for entry, problem in sweep(path):
        if problem:
            remaining.append(entry)
            cleaned.failed.append({"what": _describe(entry), "why": _without_secrets(problem), "ledger": str(path)})
        else:
            cleaned.removed.append(_describe(entry))
    if remaining:
        oldest_first = reversed(remaining)
        write_atomically(path, "".join(f"{json.dumps(entry)}\n" for entry in oldest_first))
    else:
        path.unlink()


def _is_used_by_a_run(folder: Path) -> bool:
    for path in ledgers().glob("*.jsonl"):
        with _claimed(path) as run_is_dead, suppress(FileNotFoundError):
            if run_is_dead:
                continue
            used = [Path(entry["uses"]) for entry in listed(path) if "uses" in entry]
            if any(used_path.is_relative_to(folder) for used_path in used):
                return True
    return False


def remove_environments(cleaned: Cleaned) -> None:
    """Remove the cached environments that no run is building or using."""
    for folder in sorted((user_cache() / "environments").glob("*")):
        if folder.is_dir():
            _remove_environment(folder, cleaned)


def _remove_environment(folder: Path, cleaned: Cleaned) -> None:
    what = f"environment {folder}"
    lock = folder.with_suffix(".lock")
    lock.touch()  # it stays: were it removed, two runs could each lock a file of their own
    with _claimed(lock) as idle:
        if not idle or _is_used_by_a_run(folder):
            cleaned.in_use.append(what)
            return
        try:
            # The marker goes first, so that half an environment is never taken for a whole one.
            (folder / "ready").unlink(missing_ok=True)
            tree.remove(str(folder))
        except OSError as error:
            cleaned.failed.append({"what": what, "why": str(error), "ledger": ""})
        else:
            cleaned.removed.append(what)
