"""A run's folder on a worker, which goes however the run ends."""

import fcntl
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from orchestrator.sandbox.janitor import Janitor
from orchestrator.worker import tree


def remove(path: str) -> None:
    """Remove a run's folder, once the testbed's own janitor has finished.

    That janitor keeps its ledger in this folder, and holds the ledger's lock until it has swept.
    """
    for ledger in Path(path).glob("cache/ledgers/*.jsonl"):
        with suppress(FileNotFoundError), ledger.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
    tree.remove(path)


@contextmanager
def run_folder() -> Iterator[Path]:
    """Make the run's folder, and have this process keep its cache in it."""
    folder = Path(tempfile.gettempdir()).resolve() / f"orch-run-{uuid.uuid4().hex[:12]}"
    with closing(Janitor()) as janitor, janitor.own(remove, path=str(folder)):
        folder.mkdir(0o700)
        os.environ["ORCH_CACHE_DIR"] = str(folder / "cache")  # a cached environment holds a copy of the repo
        yield folder
