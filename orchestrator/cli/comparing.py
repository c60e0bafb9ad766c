"""`orch compare`."""

from pathlib import Path

from orchestrator.errors import Exit
from orchestrator.report.figures import show_comparison
from orchestrator.report.screen import DOUBT, Screen
from orchestrator.runs.comparison import compare_reports
from orchestrator.runs.store import find_run, load_run

from .documents import empty_document
from .session import session


def compare_runs(repo: Path, base: str, other: str, margin: float, as_json: bool) -> None:
    with session(as_json, **empty_document("compare")) as current:
        first, second = (load_run(find_run(repo, name)) for name in (base, other))
        compared, screen = compare_reports(first, second), Screen(current.for_people)
        screen.line((f"  {first.run} → {second.run}", "dim"))
        for comparison in compared.comparisons:
            show_comparison(screen, comparison, counts=True)
            unsettled = any(one.error or one.unknown for one in (comparison.base_counts, comparison.other_counts))
            unsettled |= Exit.INTERRUPTED in (first.exit_status, second.exit_status)
            worse = Exit.AGENT_FAILED if comparison.interval[1] < -margin else Exit.PASSED
            current.status = max(current.status, Exit.ERROR if unsettled else worse)
        if compared.left_out:
            screen.line(DOUBT, f" Left out, not being in both: {'; '.join(compared.left_out[:10])}")
        comparisons = [one.model_dump(mode="json") for one in compared.comparisons]
        found = {"base": first.run, "other": second.run, "comparisons": comparisons, "left_out": compared.left_out}
        current.document = {"version": 1, **found}
