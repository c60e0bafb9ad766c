"""Stored runs: `.orch/runs/NAME/`.

`run.json` is the report without its trials; its `exit_status` is null until the run has ended. `trials.jsonl` gains a
line as each trial ends, so a killed run loses none that had finished. `trajectories.jsonl` gains one for each event.
"""

import json
import os
import re
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from orchestrator.contract.document import shown
from orchestrator.plugin.errors import Exit, InputError
from orchestrator.plugin.results import Report, Trial
from orchestrator.plugin.text import read_text, suggest
from orchestrator.sandbox.disk import state_folder, write_atomically

FORMAT_VERSION = 1


class RunStore:
    def __init__(self, repo: Path, report: Report) -> None:
        now = datetime.now(UTC)
        report.run = f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 4000:02x}{os.urandom(2).hex()}"  # sorts by time
        self._folder = state_folder(repo) / "runs" / report.run
        self._report = report
        self._write_report(exit_status=None)
        self._trials = (self._folder / "trials.jsonl").open("a", encoding="utf-8")
        self._events = (self._folder / "trajectories.jsonl").open("a", encoding="utf-8")
        self._lock = threading.Lock()

    def tell(self, event: dict[str, Any]) -> None:
        with self._lock:
            if not self._events.closed:  # a provider may answer after the run was interrupted
                self._events.write(json.dumps({"version": FORMAT_VERSION, **event}) + "\n")
                self._events.flush()

    def _write_report(self, exit_status: int | None) -> None:
        document = self._report.model_dump(mode="json", exclude={"trials"})
        write_atomically(self._folder / "run.json", json.dumps({**document, "exit_status": exit_status}, indent=1))

    def add(self, trial: Trial) -> None:
        self._trials.write(json.dumps({"version": FORMAT_VERSION, **trial.model_dump(mode="json")}) + "\n")
        self._trials.flush()

    def close(self) -> None:
        self._trials.close()
        with self._lock:
            self._events.close()
        self._write_report(self._report.exit_status)


def find_run(repo: Path, name: str) -> Path:
    """By its folder, a file in that, its name or the start of it, `last`, or `last~N` for the Nth before that."""
    runs = sorted(path.parent for path in (repo / ".orch/runs").glob("*/run.json"))
    if back := re.fullmatch(r"last(?:~(\d+))?", name):
        if int(back[1] or 0) < len(runs):
            return runs[-1 - int(back[1] or 0)]
        raise InputError(
            f"there is no run {name}: {shown(repo / '.orch/runs')} has {len(runs)}. `orch run` stores one."
        )
    if (path := Path(name)).is_file() or (path / "run.json").is_file():
        return path.parent if path.name in ("run.json", "trials.jsonl") else path
    found = [run for run in runs if run.name.startswith(name)]
    if len(found) > 1:
        raise InputError(f"{len(found)} runs start with {name}, such as {found[-1].name}. Give more of the name.")
    if not found:
        raise InputError(f"there is no run {name}. {suggest(name, [run.name for run in runs])}")
    return found[0]


def load_run(path: Path) -> Report:
    """From a run's folder, or from a file with what `orch run --json` printed."""
    file = path if path.is_file() else path / "run.json"
    try:
        document = json.loads(read_text(file))
        if document["version"] > FORMAT_VERSION:
            raise InputError(f"{shown(file)}: a later orch wrote this, in version {document['version']}. Upgrade orch.")
        if path.is_dir():
            file = path / "trials.jsonl"
            # What follows the last line break was being written when the run was killed.
            lines = file.read_bytes().split(b"\n")[:-1] if file.exists() else []
            document["trials"] = [json.loads(line) for line in lines if line.strip()]
        status = document["exit_status"]
        return Report.model_validate({**document, "exit_status": Exit.INTERRUPTED if status is None else status})
    except (ValueError, LookupError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{shown(file)}: not a stored run, or a damaged one ({cause}). Give another.") from None
