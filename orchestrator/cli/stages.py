"""The commands that end in a report: provision, prove, run, regrade, merge and report."""

import gc
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from orchestrator.errors import Exit
from orchestrator.plugin.reporters import Reporter
from orchestrator.project.pipeline import Plan, execute, reporting
from orchestrator.records.results import Report
from orchestrator.runs.merge import merge
from orchestrator.runs.store import RunStore, find_run, find_runs, load_run

from .documents import empty_document
from .outputs import Outputs
from .session import session

__all__ = ["Outputs", "Plan", "merge_runs", "run_stages", "show_run"]


def _reported(
    command: str, outputs: Outputs, work: Callable[[Reporter], Report], inputs: Sequence[str], judges: bool = True
) -> None:
    """`inputs` are the runs that it reads. Unless it `judges`, the status says only whether reports were written."""
    with (
        session(outputs.as_json, **empty_document(command)) as current,
        outputs.never_stale(command, inputs),
        ExitStack() as files,
    ):
        chorus = outputs.open(current, files)
        report = work(chorus)
        current.document = None
        chorus.finish(report)
        status = report.exit_status if judges else Exit.PASSED
        current.error, current.status = report.error * judges, max(status, Exit.ERROR if chorus.broken else 0)


def run_stages(plan: Plan, outputs: Outputs) -> None:
    gc.freeze()  # the imports are done, and a long run should not let garbage pile up
    gc.set_threshold(20_000)
    _reported(
        plan.command, outputs, lambda reporter: execute(replace(plan, outputs=outputs.paths), reporter), [plan.run]
    )


def _retold(report: Report, reporter: Reporter) -> Report:
    if report.gate:
        reporter.gated(report)
    if report.scenarios:
        reporter.proved(report)
    for trial in report.trials:
        reporter.trial(trial)
    return report


def show_run(repo: Path, name: str, outputs: Outputs) -> None:
    # Read before any output is opened, which could be that very file.
    with session(outputs.as_json, exits=False, **empty_document("report")), outputs.never_stale("report", [name]):
        report = load_run(find_run(repo, name))
    _reported("report", outputs, lambda reporter: _retold(report, reporter), [name], judges=False)


def merge_runs(repo: Path, names: Sequence[str], min_pass_rate: float | None, outputs: Outputs) -> None:
    with reporting("merge") as (report, stack):
        report.min_pass_rate = min_pass_rate
        shards = [(str(path), load_run(path)) for name in names for path in find_runs(repo, name)]
        merge(shards, report)
        trials, report.trials = report.trials, []
        store = stack.enter_context(RunStore.create(repo, report))
        store.begin()
        for trial in trials:
            store.add(trial)
    _reported("merge", outputs, lambda reporter: _retold(report, reporter), names)
