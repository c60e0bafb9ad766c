"""The commands that end in a report: provision, prove, run, regrade, merge and report."""

import gc
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestrator.errors import Exit
from orchestrator.plugin.reporters import Reporter
from orchestrator.project.pipeline import Plan, execute, reporting
from orchestrator.records.results import Report
from orchestrator.runs.merge import merge
from orchestrator.runs.store import RunStore, find_run, find_runs, load_run
from orchestrator.sandbox.own_reports import remember_reports

from .documents import empty_document
from .outputs import Outputs
from .session import session

__all__ = ["Outputs", "Plan", "merge_runs", "run_stages", "show_run"]


def _run_and_report(
    command: str,
    outputs: Outputs,
    work: Callable[[Reporter], Report],
    repo: Path,
    inputs: Sequence[str],
    exits_as_the_report: bool = True,
) -> None:
    """Open the reports, do the work, finish the reports and exit.

    `inputs` are the stored runs that the command reads. With `exits_as_the_report=False`, the exit status says only
    whether the reports were written.
    """
    with (
        session(outputs.as_json, empty_document(command)) as current,
        outputs.replacing_stale_on_error(command, inputs),
        ExitStack() as files,
    ):
        files.callback(remember_reports, repo, outputs.paths)  # once they are closed
        reporters = outputs.open(current, files)
        report = work(reporters)
        current.document = None  # the JSON reporter prints the report in its place
        reporters.finish(report)
        if exits_as_the_report:
            current.error = report.error
            current.status = report.exit_status
        if reporters.broken:
            current.status = max(current.status, Exit.ERROR)


def run_stages(plan: Plan, outputs: Outputs) -> None:
    gc.freeze()  # the imports are done, and a long run should not let garbage pile up
    gc.set_threshold(20_000)

    def work(reporter: Reporter) -> Report:
        return execute(replace(plan, outputs=outputs.paths), reporter)

    _run_and_report(plan.command, outputs, work, plan.repo, [plan.run])


def _replay_events(report: Report, reporter: Reporter) -> Report:
    """Tell the reporter of a finished report's stages, as if they were happening now."""
    if report.gate:
        reporter.gated(report)
    if report.scenarios:
        reporter.proved(report)
    for trial in report.trials:
        reporter.trial(trial)
    return report


def show_run(repo: Path, name: str, outputs: Outputs) -> None:
    # The run is read before any output is opened, since an output could be that very file.
    with (
        session(outputs.as_json, empty_document("report"), exits=False),
        outputs.replacing_stale_on_error("report", [name]),
    ):
        report = load_run(find_run(repo, name))
    _run_and_report("report", outputs, partial(_replay_events, report), repo, [name], exits_as_the_report=False)


def merge_runs(repo: Path, names: Sequence[str], min_pass_rate: float | None, outputs: Outputs) -> None:
    with reporting("merge") as (report, stack):
        report.min_pass_rate = min_pass_rate
        shards = []
        for name in names:
            for path in find_runs(repo, name):
                shards.append((str(path), load_run(path)))
        merge(shards, report)

        # The store puts each trial back into the report as it writes it.
        trials = report.trials
        report.trials = []
        store = stack.enter_context(RunStore.create(repo, report))
        store.begin()
        for trial in trials:
            store.add(trial)
    _run_and_report("merge", outputs, partial(_replay_events, report), repo, names)
