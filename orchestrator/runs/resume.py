"""`--resume`: finds the run to go on with, and refuses if its trials and the new ones would not be alike."""

from contextlib import suppress

from orchestrator.errors import InputError
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.lease.testbed import Testbed
from orchestrator.records.results import Report
from orchestrator.wording import count, show

from .store import RunStore, is_live, load_run, stored_runs

_NAMES = {
    "deployment": "the agent's URL",
    "contract": "orch.yaml",
    "scenarios": "the scenarios",
    "files": "the repo",
    "recordings": "the recordings",
}


def _options(report: Report) -> dict[str, object]:
    return {**(report.plan.model_dump() if report.plan else {}), "model": report.model}


def _touched_since(testbed: SandboxTestbed, earlier: Report) -> str:
    names, since = [], earlier.started.timestamp() if earlier.started else 0
    for name in testbed.repo_archive.names:
        with suppress(OSError):
            path = testbed.contract.repo / name
            names += [name] if path.is_file() and path.stat().st_mtime > since else []
    return f" (newer files: {', '.join(names[:5])})" if names else ""


def _refusal(earlier: Report, why: str) -> InputError:
    return InputError(f"the run {earlier.run} cannot be resumed: {why}. To start afresh, leave out --resume.")


def resume(testbed: Testbed, report: Report) -> RunStore | None:
    """The report takes over the run's name and trials."""
    heads = []
    for path in reversed(stored_runs(testbed.contract.repo)):
        with suppress(InputError):
            heads += [(path, head)] if (head := load_run(path, trials=False)).command == "run" else []
    folder = next((path for path, head in heads if _options(head) == _options(report)), None)
    if folder is None:
        if (
            heads
            and len((last := load_run(heads[0][0])).trials) < last.planned
            and not (report.plan and report.plan.shard)
        ):
            then, now = _options(last), _options(report)
            key = next(key for key in now if then.get(key) != now[key])
            raise _refusal(last, f"it had {key} {show(then.get(key))}, and this command has {show(now[key])}")
        testbed.reporter.note("There is no run to resume, so this one starts from the beginning.")
        return None
    if is_live(folder):
        raise _refusal(load_run(folder, trials=False), "it is still running")
    earlier = load_run(folder)
    if changed := [key for key in _NAMES if earlier.inputs.get(key) != report.inputs.get(key)]:
        newer = _touched_since(testbed, earlier) if "files" in changed and isinstance(testbed, SandboxTestbed) else ""
        raise _refusal(earlier, f"{' and '.join(map(_NAMES.__getitem__, changed))} changed since{newer}")
    report.run, report.started, report.trials = earlier.run, earlier.started, earlier.trials
    testbed.reporter.note(
        f"Resuming {report.run}, which has {len(report.trials):,} of {count(earlier.planned, 'trial')}."
    )
    return RunStore(folder, report)
