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


def print_discovery(repo: Path, as_json: bool) -> None:
    with session(as_json, **empty_document("discover")) as current:
        draft = discover(repo.resolve(), installed())
        existing = next((repo / name for name in FILE_NAMES if (repo / name).is_file()), None)
        written = read_yaml(existing) if existing else None
        drifted = list(drift(written, draft)) if isinstance(written, dict) else []
        current.document = {**empty_document("discover"), **document(draft), "drift": drifted}
        if not draft.get("tools") and not existing:
            raise nothing_found(repo, draft)
        if not as_json:
            # As comments, so that what is printed is still a contract.
            screen = Screen(current.output)
            screen.block(render(draft).rstrip(), 0)
            if existing:
                verdict = "has drifted from the source:" if drifted else "agrees with the source."
                screen.block(
                    "\n".join(["", f"# {existing.name} {verdict}", *(f"#   {line}" for line in drifted)]), 0, "yellow"
                )
