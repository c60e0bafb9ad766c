"""One write to a SQLite world, with its diff and reset: orch's way and the plain way, with no sandbox round either."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from orch_kinds.sqlite import inside

from .plain import timed
from .workload import SCHEMA


def _write(path: str) -> None:
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        db.execute("UPDATE accounts SET cents = 750 WHERE id = 7")


def _read(path: str) -> set[object]:
    with closing(sqlite3.connect(path)) as db:
        return set(db.execute("SELECT * FROM accounts"))


def plain_and_ours(folder: Path, rows: int) -> tuple[float, float]:
    """Seconds for each. The plain way copies the file and reads the whole table, having read the baseline before."""
    baseline, copy, live = (f"{folder}/{name}-{rows}" for name in ("baseline", "copy", "live"))
    with closing(sqlite3.connect(baseline)) as db:
        db.executescript(SCHEMA.format(rows=rows))
    before, path = _read(baseline), f"{live}/db"
    inside.trust(path, baseline)

    def plain() -> None:
        Path(copy).unlink(missing_ok=True)
        shutil.copyfile(baseline, copy)
        _write(copy)
        assert len(_read(copy) - before) == 1

    def ours() -> None:
        inside.restore(path, baseline, live)
        _write(path)
        assert len(inside.changes(path, baseline, "")[1][0]["after"]) == 1

    return timed(plain, 3), timed(ours, 21)
