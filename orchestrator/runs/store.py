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
from orchestrator.sandbox.disk import append_line, state_folder, state_path, write_atomically
from orchestrator.wording import suggest
from orchestrator.worker import tree

from .migration import report_with_codes, trial_with_codes
from .passes import Passes
from .summary import conclude

FORMAT_VERSION = 1
_RUN = "run.json"
_TRIALS = "trials.jsonl"
_EVENTS = "trajectories.jsonl"


class RunStore:
    """Writes one run. It is a context manager, which stores the report as it then stands when it is left."""

    def __init__(self, folder: Path, report: Report) -> None:
        self.report = report
        self._folder = folder
        self._trials = (folder / _TRIALS).open("ab", buffering=0)
        fcntl.flock(self._trials, fcntl.LOCK_EX)
        end_of_last_whole_line = (folder / _TRIALS).read_bytes().rfind(b"\n") + 1
        self._trials.truncate(end_of_last_whole_line)
        self._forget_unfinished_trials()
        self._events = (folder / _EVENTS).open("ab", buffering=0)
        self._lock = threading.Lock()
        self._passes = Passes()
        self._has_begun = False
        self._failure: OSError | None = None

    @classmethod
    def create(cls, repo: Path, report: Report) -> Self:
        """Start a new run, and give the report its name. Names sort by time."""
        now = datetime.now(UTC)
        report.run = f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 4000:02x}{os.urandom(2).hex()}"
        folder = state_folder(repo) / "runs" / report.run
        folder.mkdir(parents=True)
        return cls(folder, report)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        # A fault in orch leaves the report without a status, and such a run must not be stored as a pass.
        status = None if error_type else self.report.exit_status
        with self._trials, self._lock, self._events:
            if self._has_begun:
                self._write_report(status)

    def begin(self) -> None:
        self._has_begun = True
        self._write_report(exit_status=None)

    def tell(self, event: dict[str, Any]) -> None:
        """Store an event. This runs within the agent's calls, so a failure is kept for `add` to raise."""
        with self._lock:
            try:
                if not self._events.closed:  # a provider may answer after the run was interrupted
                    append_line(self._events, {"version": FORMAT_VERSION, **event})
            except OSError as error:
                self._failure = error

    def add(self, trial: Trial, whole: bool = True) -> None:
        """Store a trial. Unless it is wanted `whole`, the report keeps only what the statistics need of a pass."""
        append_line(self._trials, {"version": FORMAT_VERSION, **trial.model_dump(mode="json")})
        if trial.verdict == "passed" and not whole:
            trial = self._passes.counted(trial)
        self.report.trials.append(trial)
        if self._failure:
            raise self._failure

    def _forget_unfinished_trials(self) -> None:
        """Drop their events, since they run again and each trial has one trajectory."""
        finished = {trial.key for trial in self.report.trials}
        kept = []
        for line in _whole_lines(self._folder / _EVENTS):
            with suppress(ValueError, LookupError):
                event = json.loads(line)
                if (event["scenario"], event["agent"], event["number"]) in finished:
                    kept.append(line.decode())
        write_atomically(self._folder / _EVENTS, "".join(kept))

    def _write_report(self, exit_status: int | None) -> None:
        document = self.report.model_dump(mode="json", exclude={"trials"})
        write_atomically(self._folder / _RUN, json.dumps({**document, "exit_status": exit_status}, indent=1))


def stored_runs(repo: Path) -> list[Path]:
    """Return their folders, the oldest first."""
    files = [path for folder in {repo / ".orch", state_path(repo)} for path in folder.glob(f"runs/*/{_RUN}")]
    return sorted((path.parent for path in files), key=lambda folder: folder.name)


def is_live(folder: Path) -> bool:
    """Whether a process is writing this run."""
    try:
        with (folder / _TRIALS).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def prune(repo: Path, keep: int) -> list[Path]:
    """Remove all runs but the newest few and those that are being written. Return the folders that were removed."""
    runs = stored_runs(repo)
    older = runs[:-keep] if keep else runs
    removed = [folder for folder in older if not is_live(folder)]
    for folder in removed:
        tree.remove(str(folder))
    return removed


def find_run(repo: Path, name: str) -> Path:
    """Find a run by its folder, a file in that, its name or the start of it, `last`, or `last~N` for an earlier one."""
    runs = stored_runs(repo)
    last = re.fullmatch(r"last(?:~(\d+))?", name)
    if last:
        back = int(last[1] or 0)
        if back >= len(runs):
            folder = shown(state_path(repo) / "runs")
            raise InputError(f"there is no run {name}: {folder} has {len(runs)}. `orch run` stores one.")
        return runs[-1 - back]

    path = Path(name)
    if path.is_file() or (path / _RUN).is_file():
        is_inside_a_run = path.name in (_RUN, _TRIALS) and (path.parent / _TRIALS).exists()
        return path.parent if is_inside_a_run else path

    found = [run for run in runs if run.name.startswith(name)]
    if len(found) > 1:
        raise InputError(f"{len(found)} runs start with {name}, such as {found[-1].name}. Give more of the name.")
    if not found:
        raise InputError(f"there is no run {name}. {suggest(name, [run.name for run in runs])}")
    return found[0]


def find_runs(repo: Path, name: str) -> list[Path]:
    """As `find_run`, but a folder of runs, such as one of downloaded artifacts, stands for all that are in it."""
    folder = Path(name)
    if not folder.is_dir():
        return [find_run(repo, name)]
    stored = sorted(path.parent for path in folder.rglob(_RUN) if path.with_name(_TRIALS).exists())
    if stored:
        return stored
    printed = sorted(file for file in folder.rglob("*.json") if _is_printed_run(file))
    if not printed:
        raise InputError(f"{name} holds no stored run, and no file with what `orch run --json` printed.")
    return printed


def load_run(path: Path, trials: bool = True) -> Report:
    """Read a run's folder, or a file with what `orch run --json` printed."""
    file = path if path.is_file() else path / _RUN
    try:
        document = report_with_codes(_versioned(read_text(file), file))
        if document["exit_status"] is None:  # it was killed
            document |= {"exit_status": Exit.INTERRUPTED, "error": "interrupted"}
        report = Report.model_validate(document)
        if path.is_dir() and trials:
            file = path / _TRIALS
            lines = _whole_lines(file)
            report.trials = [Trial.model_validate(trial_with_codes(_versioned(line, file))) for line in lines]
        if report.trials:
            conclude(report, report.plan.agents if report.plan else list(report.agents))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = " ".join(str(error).splitlines()[:3])[:200]
        raise InputError(f"{shown(file)}: not a stored run, or a damaged one ({cause}). Give another.") from None
    return report


def _whole_lines(path: Path) -> Iterator[bytes]:
    """What follows the last line break was being written when the run was killed, and is left out."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        yield from (line for line in file if line.endswith(b"\n") and line.strip())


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
