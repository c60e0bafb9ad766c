"""`orch clean`."""

from dataclasses import asdict
from pathlib import Path

from orchestrator.errors import Exit
from orchestrator.report.screen import Screen
from orchestrator.runs.store import prune
from orchestrator.sandbox.leftovers import Cleaned, remove_environments, sweep_ledgers
from orchestrator.wording import count

from .documents import empty_document
from .session import session


def clean_up(cache: bool, repo: Path, keep_runs: int | None, as_json: bool) -> None:
    with session(as_json, empty_document("clean")) as current:
        cleaned = Cleaned()
        sweep_ledgers(cleaned)
        if cache:
            remove_environments(cleaned)
        if keep_runs is not None:
            cleaned.removed += [f"the run {folder.name}" for folder in prune(repo, keep_runs)]
        current.document = {"version": 1, **asdict(cleaned)}
        current.status = Exit.ERROR if cleaned.failed else Exit.PASSED
        _show(Screen(current.for_people), cleaned)


def _show(screen: Screen, cleaned: Cleaned) -> None:
    for what in cleaned.removed:
        screen.line(("✓ ", "green"), f"removed {what}")
    for what in cleaned.in_use:
        screen.line((f"- kept {what}, which a run is using", "dim"))
    for failure in cleaned.failed:
        screen.line(("✗ ", "red"), f"could not remove {failure['what']}")
        screen.block(failure["why"], 4)
        if failure["ledger"]:
            screen.block(f"The next `orch clean` tries again. To give up on it, delete {failure['ledger']}", 4)
    if not (cleaned.removed or cleaned.failed):
        screen.line("Nothing to remove.")
    if cleaned.live_runs:
        screen.line((f"Left alone: {count(cleaned.live_runs, 'live run')}.", "dim"))
