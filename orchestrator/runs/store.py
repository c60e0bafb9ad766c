"""Stored runs: `.orch/runs/NAME/`.

`run.json` is the report without its trials; its `exit_status` is null until the run has ended. `trials.jsonl` gains a
line as each trial ends, so a killed run loses none that had finished. `trajectories.jsonl` gains one for each event.
Whoever writes a run holds a lock on its `trials.jsonl`.
"""

import fcntl
import json
import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from orchestrator.contract.document import shown
from orchestrator.errors import Exit, InputError
from orchestrator.formats.text import read_text
from orchestrator.records.results import Report, Trial
from orchestrator.sandbox.disk import append_line, state_folder, write_atomically
from orchestrator.wording import suggest
from orchestrator.worker import tree

from .passes import Passes
from .summary import conclude

FORMAT_VERSION = 1
_RUN, _TRIALS, _EVENTS = "run.json", "trials.jsonl", "trajectories.jsonl"


def _whole_lines(path: Path) -> Iterator[bytes]:
    """What follows the last line break was being written when the run was killed."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        yield from (line for line in file if line.endswith(b"\n") and line.strip())


class RunStore:
    def __init__(self, folder: Path, report: Report) -> None:
        self.report, self._folder = report, folder
        self._trials = (folder / _TRIALS).open("ab", buffering=0)
        fcntl.flock(self._trials, fcntl.LOCK_EX)
        self._trials.truncate((folder / _TRIALS).read_bytes().rfind(b"\n") + 1)
        self._forget_unfinished()
        self._events = (folder / _EVENTS).open("ab", buffering=0)
        self._lock = threading.Lock()
        self._begun, self._passes = False, Passes()
        self._failure: OSError | None = None

    @classmethod
    def create(cls, repo: Path, report: Report) -> Self:
        now = datetime.now(UTC)
        report.run = f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 4000:02x}{os.urandom(2).hex()}"  # sorts by time
        (folder := state_folder(repo) / "runs" / report.run).mkdir(parents=True)
        return cls(folder, report)

    def _forget_unfinished(self) -> None:
        """Those trials run again, and each has one trajectory."""
        done, kept = {trial.key for trial in self.report.trials}, []
        for line in _whole_lines(self._folder / _EVENTS):
            with suppress(ValueError, LookupError):
                event = json.loads(line)
                kept += [line.decode()] if (event["scenario"], event["agent"], event["number"]) in done else []
        write_atomically(self._folder / _EVENTS, "".join(kept))

    def begin(self) -> None:
        self._begun = True
        self._write_report(exit_status=None)

    def _write_report(self, exit_status: int | None) -> None:
        document = self.report.model_dump(mode="json", exclude={"trials"})
        write_atomically(self._folder / _RUN, json.dumps({**document, "exit_status": exit_status}, indent=1))

    def tell(self, event: dict[str, Any]) -> None:
        """This runs within the agent's calls, so a failure waits for `add`: here, it would be taken for the agent's."""
        with self._lock:
            try:
                if not self._events.closed:  # a provider may answer after the run was interrupted
                    append_line(self._events, {"version": FORMAT_VERSION, **event})
            except OSError as error:
                self._failure = error

    def add(self, trial: Trial, whole: bool = True) -> None:
        """Unless it is wanted `whole`, the report keeps only what the statistics need of a trial that passed."""
        append_line(self._trials, {"version": FORMAT_VERSION, **trial.model_dump(mode="json")})
        self.report.trials.append(trial if whole or trial.verdict != "passed" else self._passes.counted(trial))
        if self._failure:
            raise self._failure

    def close(self) -> None:
        with self._trials, self._lock, self._events:
            if self._begun:
                # A fault in orch leaves no status, and a part of a run must not be stored as a pass.
                broke_off = not self.report.exit_status and len(self.report.trials) < self.report.planned
                self._write_report(None if broke_off else self.report.exit_status)


def stored_runs(repo: Path) -> list[Path]:
    """The oldest first."""
    return sorted(path.parent for path in (repo / ".orch/runs").glob(f"*/{_RUN}"))


def is_live(folder: Path) -> bool:
    try:
        with (folder / _TRIALS).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def prune(repo: Path, keep: int) -> list[Path]:
    """Remove all but the newest, and any that are being written."""
    old = [folder for folder in stored_runs(repo)[: -keep or None] if not is_live(folder)]
    for folder in old:
        tree.remove(str(folder))
    return old


def find_run(repo: Path, name: str) -> Path:
    """By its folder, a file in that, its name or the start of it, `last`, or `last~N` for the Nth before that."""
    runs = stored_runs(repo)
    if back := re.fullmatch(r"last(?:~(\d+))?", name):
        if int(back[1] or 0) < len(runs):
            return runs[-1 - int(back[1] or 0)]
        raise InputError(
            f"there is no run {name}: {shown(repo / '.orch/runs')} has {len(runs)}. `orch run` stores one."
        )
    if (path := Path(name)).is_file() or (path / _RUN).is_file():
        return path.parent if path.name in (_RUN, _TRIALS) and (path.parent / _TRIALS).exists() else path
    found = [run for run in runs if run.name.startswith(name)]
    if len(found) > 1:
        raise InputError(f"{len(found)} runs start with {name}, such as {found[-1].name}. Give more of the name.")
    if not found:
        raise InputError(f"there is no run {name}. {suggest(name, [run.name for run in runs])}")
    return found[0]


def find_runs(repo: Path, name: str) -> list[Path]:
    """As `find_run`, but a folder of runs, such as one of downloaded artifacts, stands for all that are in it."""
    if not (folder := Path(name)).is_dir():
        return [find_run(repo, name)]
    inside = sorted(path.parent for path in folder.rglob(_RUN) if path.with_name(_TRIALS).exists())
    if not (inside := inside or sorted(filter(_is_printed_run, folder.rglob("*.json")))):
        raise InputError(f"{name} holds no stored run, and no file with what `orch run --json` printed.")
    return inside


def _is_printed_run(file: Path) -> bool:
    try:
        return {"plan", "trials"}.issubset(json.loads(read_text(file)).keys())
    except (InputError, ValueError, AttributeError):
        return False


def _versioned(text: str | bytes, file: Path) -> Any:
    document = json.loads(text)
    if document["version"] > FORMAT_VERSION:
        raise InputError(f"{shown(file)}: a later orch wrote this, in version {document['version']}. Upgrade orch.")
    return document


def load_run(path: Path, trials: bool = True) -> Report:
    """From a run's folder, or from a file with what `orch run --json` printed."""
    file = path if path.is_file() else path / _RUN
    try:
        document = _versioned(read_text(file), file)
        killed = document["exit_status"] is None
        report = Report.model_validate({**document, **({"exit_status": 0, "error": "interrupted"} if killed else {})})
        if path.is_dir() and trials:
            file = path / _TRIALS
            report.trials = [Trial.model_validate(_versioned(line, file)) for line in _whole_lines(file)]
        if report.trials:
            status = report.exit_status
            conclude(report, report.plan.agents if report.plan else list(report.agents))
            report.exit_status = status
    except (ValueError, LookupError, TypeError) as error:
        cause = " ".join(str(error).splitlines()[:3])[:200]
        raise InputError(f"{shown(file)}: not a stored run, or a damaged one ({cause}). Give another.") from None
    report.exit_status = Exit.INTERRUPTED if killed else report.exit_status
    return report
