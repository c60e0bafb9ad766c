"""`orch compare`."""

from pathlib import Path

from orchestrator.errors import Exit
from orchestrator.records.results import Comparison
from orchestrator.report.figures import show_comparison
from orchestrator.report.screen import DOUBT, Screen
from orchestrator.runs.comparison import compare_reports
from orchestrator.runs.store import find_run, load_run

from .documents import empty_document
from .session import session


def _status_of(comparison: Comparison, margin: float, was_interrupted: bool) -> Exit:
    has_ungraded = any(tally.error or tally.unknown for tally in (comparison.base_counts, comparison.other_counts))
    if has_ungraded or was_interrupted:
        return Exit.ERROR
    _, best_case = comparison.interval
    if best_case < -margin:
        return Exit.AGENT_FAILED
    return Exit.PASSED


def compare_runs(repo: Path, base_name: str, other_name: str, margin: float, as_json: bool) -> None:
    with session(as_json, empty_document("compare")) as current:
        base = load_run(find_run(repo, base_name))
        other = load_run(find_run(repo, other_name))
        compared = compare_reports(base, other)
        was_interrupted = Exit.INTERRUPTED in (base.exit_status, other.exit_status)

        screen = Screen(current.for_people)
        screen.line((f"  {base.run} → {other.run}", "dim"))
        for comparison in compared.comparisons:
            show_comparison(screen, comparison, with_counts=True)
            current.status = max(current.status, _status_of(comparison, margin, was_interrupted))
        if compared.left_out:
            screen.line(DOUBT, f" Left out, not being in both: {'; '.join(compared.left_out[:10])}")
        current.document = {
            "version": 1,
            "base": base.run,
            "other": other.run,
            "comparisons": [comparison.model_dump(mode="json") for comparison in compared.comparisons],
            "left_out": compared.left_out,
        }
