"""`--resume`: finds the run to go on with, and refuses if its trials and the new ones would not be alike."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.contract.clock import RunClock, clock_of_run
from orchestrator.errors import InputError
from orchestrator.lease.testbed import Testbed
from orchestrator.records.notes import PublicNote
from orchestrator.records.results import Report
from orchestrator.wording import count, show

from .store import RunStore, is_live, load_run, stored_runs

_INPUT_NAMES = {
    "deployment": "the agent's URL",
    "contract": "orch.yaml",
    "scenarios": "the scenarios",
    "files": "the repo",
    "recordings": "the recordings",
}


def clock_to_resume(repo: Path, report: Report) -> RunClock | None:
    """Return the time of the run that `resume` will open. One that ran on real time goes on at the real time."""
    for run in _earlier_runs(repo).values():
        if _options(run) == _options(report):
            return clock_of_run(run) if run.built else None
    return None


def resume(testbed: Testbed, report: Report) -> RunStore | None:
    """Open the newest run that had this command's options, if there is one. The report takes its name and trials."""
    earlier_runs = _earlier_runs(testbed.contract.repo)
    alike = [folder for folder, run in earlier_runs.items() if _options(run) == _options(report)]
    if not alike:
        is_shard = report.plan and report.plan.shard
        if earlier_runs and not is_shard:
            _refuse_if_unfinished(load_run(next(iter(earlier_runs))), report)
        testbed.reporter.note("There is no run to resume, so this one starts from the beginning.")
        return None

    folder = alike[0]
    if is_live(folder):
        raise _refusal(earlier_runs[folder], "it is still running")
    earlier = load_run(folder)
    _require_same_inputs(testbed, earlier, report)
    report.run = earlier.run
    report.started = earlier.started
    report.trials = earlier.trials
    testbed.reporter.note(
        PublicNote(f"Resuming {report.run}, which has {len(report.trials):,} of {count(earlier.planned, 'trial')}.")
    )
    return RunStore(folder, report)


def _earlier_runs(repo: Path) -> dict[Path, Report]:
    """Return those of `orch run` that can be read, newest first and without their trials."""
    runs = {}
    for folder in reversed(stored_runs(repo)):
        with suppress(InputError):
            run = load_run(folder, trials=False)
            if run.command == "run":
                runs[folder] = run
    return runs


def _options(report: Report) -> dict[str, object]:
    plan = report.plan.model_dump() if report.plan else {}
    return {**plan, "model": report.model}


def _refuse_if_unfinished(last: Report, report: Report) -> None:
    """The user most likely meant that run, and gave other options by mistake."""
    if len(last.trials) >= last.planned:
        return
    then = _options(last)
    for key, value in _options(report).items():
        if then.get(key) != value:
            raise _refusal(last, f"it had {key} {show(then.get(key))}, and this command has {show(value)}")


def _require_same_inputs(testbed: Testbed, earlier: Report, report: Report) -> None:
    changed = [key for key in _INPUT_NAMES if earlier.inputs.get(key) != report.inputs.get(key)]
    files = changed_files(earlier.files, report.files) if earlier.files else []
    if not changed and not files:
        return
    why = f"{' and '.join(_INPUT_NAMES[key] for key in changed) or 'its files'} changed since"
    if files:
        why += f" ({', '.join(files[:5])})"
    newer = _files_newer_than(earlier, testbed) if "files" in changed and not files else []
    if newer:
        why += f" (newer files: {', '.join(newer[:5])})"
    raise _refusal(earlier, why)


def changed_files(then: Mapping[str, Mapping[str, str]], now: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Return the names of what was edited, added or removed between two reports' `files`."""
    changed: set[str] = set()
    for group in {*then, *now}:
        differing = set(then.get(group, {}).items()) ^ set(now.get(group, {}).items())
        changed.update(name for name, _ in differing)
    return sorted(changed)


def _files_newer_than(run: Report, testbed: Testbed) -> list[str]:
    since = run.started.timestamp() if run.started else 0
    newer = []
    for name in testbed.agents_files():
        path = testbed.contract.repo / name
        with suppress(OSError):
            if path.is_file() and path.stat().st_mtime > since:
                newer.append(name)
    return newer


def _refusal(earlier: Report, why: str) -> InputError:
    return InputError(f"the run {earlier.run} cannot be resumed: {why}. To start afresh, leave out --resume.")
