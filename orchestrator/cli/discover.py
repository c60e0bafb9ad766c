"""`orch discover`."""

from pathlib import Path

from orchestrator.contract.document import read_yaml
from orchestrator.contract.load import FILE_NAMES
from orchestrator.discover import discover
from orchestrator.discover.drift import drift
from orchestrator.discover.writing import document, render
from orchestrator.project.first_contract import nothing_found
from orchestrator.registry import installed
from orchestrator.report.screen import Screen

from .documents import empty_document
from .session import session


def _existing_contract(repo: Path) -> Path | None:
    for name in FILE_NAMES:
        if (repo / name).is_file():
            return repo / name
    return None


def _drift_comments(contract: Path, drifted: list[str]) -> str:
    """Describe the drift in YAML comments, so that what is printed is still a contract."""
    if not drifted:
        return f"# {contract.name} agrees with the source."
    lines = [f"# {contract.name} has drifted from the source:"]
    lines += [f"#   {line}" for line in drifted]
    return "\n".join(lines)


def print_discovery(repo: Path, as_json: bool) -> None:
    with session(as_json, empty_document("discover")) as current:
        draft = discover(repo.resolve(), installed())
        existing = _existing_contract(repo)
        drifted: list[str] = []
        if existing:
            written = read_yaml(existing)
            if isinstance(written, dict):
                drifted = list(drift(written, draft))
        current.document = {**empty_document("discover"), **document(draft), "drift": drifted}
        if not draft.get("tools") and not existing:
            raise nothing_found(repo, draft)
        if as_json:
            return

        screen = Screen(current.output)
        screen.block(render(draft).rstrip(), 0)
        if existing:
            screen.line()
            screen.block(_drift_comments(existing, drifted), 0, "yellow")
