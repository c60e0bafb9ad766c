"""Stored runs: `.orch/runs/NAME/`.

`run.json` is the report without its trials; its `exit_status` is null until the run has ended. `trials.jsonl` gains a
line as each trial ends, so a killed run loses none that had finished.
"""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.plugin.results import Report, Trial
from orchestrator.sandbox.disk import state_folder, write_atomically

FORMAT_VERSION = 1


class RunStore:
    def __init__(self, repo: Path, report: Report) -> None:
        report.run = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"
        self._folder = state_folder(repo) / "runs" / report.run
        self._report = report
        self._write_report(exit_status=None)
        self._trials = (self._folder / "trials.jsonl").open("a", encoding="utf-8")

    def _write_report(self, exit_status: int | None) -> None:
        document = self._report.model_dump(mode="json", exclude={"trials"})
        write_atomically(self._folder / "run.json", json.dumps({**document, "exit_status": exit_status}, indent=1))

    def add(self, trial: Trial) -> None:
        self._trials.write(json.dumps({"version": FORMAT_VERSION, **trial.model_dump(mode="json")}) + "\n")
        self._trials.flush()

    def close(self) -> None:
        self._trials.close()
        self._write_report(self._report.exit_status)
