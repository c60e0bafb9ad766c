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
    removed: list[str] = field(default_factory=list)
    failed: list[dict[str, str]] = field(default_factory=list)
    in_use: list[str] = field(default_factory=list)
    live_runs: int = 0


@contextmanager
def _claimed(path: Path) -> Iterator[bool]:
    """Whether nobody else holds this file's lock. If so, it is ours until the block ends."""
    with ExitStack() as stack:
        try:
            fcntl.flock(stack.enter_context(path.open("rb")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            free = path.exists()  # its run may have ended well since we opened it
        except (BlockingIOError, FileNotFoundError):
            free = False
        yield free


def _describe(entry: Mapping[str, Any]) -> str:
    kind = str(entry["remove"]).rpartition(":")[2].strip("_").removeprefix("remove_").removeprefix("drop_")
    shown = [str(value) for name, value in entry.get("args", {}).items() if "password" not in name]
    return _SECRET.sub("", " ".join([kind.replace("_", " "), *shown]))


def abandoned() -> list[str]:
    found = []
    for path in sorted(ledgers().glob("*.jsonl")):
        with _claimed(path) as dead:
            found += [_describe(entry) for entry in listed(path) if "remove" in entry] if dead else []
    return found


def sweep_ledgers(cleaned: Cleaned) -> None:
    for path in sorted(ledgers().glob("*.jsonl")):
        with _claimed(path) as dead:
            if not dead:
                cleaned.live_runs += path.exists()
                continue
            results = sweep(path)
            cleaned.removed += [_describe(entry) for entry, problem in results if not problem]
            stuck = [(entry, _SECRET.sub("", problem)) for entry, problem in results if problem]
            cleaned.failed += [{"what": _describe(entry), "why": why, "ledger": str(path)} for entry, why in stuck]
            if stuck:
                write_atomically(path, "".join(f"{json.dumps(entry)}\n" for entry, _ in reversed(stuck)))
            else:
                path.unlink()


def _used(folder: Path) -> bool:
    for path in ledgers().glob("*.jsonl"):
        with _claimed(path) as dead, suppress(FileNotFoundError):
            if not dead and any(Path(entry.get("uses", "/")).is_relative_to(folder) for entry in listed(path)):
                return True
    return False


def remove_environments(cleaned: Cleaned) -> None:
    for folder in sorted(path for path in (user_cache() / "environments").glob("*") if path.is_dir()):
        what, lock = f"environment {folder}", folder.with_suffix(".lock")
        lock.touch()  # it stays: were it removed, two runs could each lock a file of their own
        with _claimed(lock) as idle:
            if not idle or _used(folder):
                cleaned.in_use.append(what)
                continue
            try:
                (folder / "ready").unlink(missing_ok=True)  # first, so that half of one is never taken for a whole
                tree.remove(str(folder))
            except OSError as error:
                cleaned.failed.append({"what": what, "why": str(error), "ledger": ""})
            else:
                cleaned.removed.append(what)
