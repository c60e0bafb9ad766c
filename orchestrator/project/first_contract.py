"""The contract that `orch provision` writes for a repo that has none."""

from datetime import UTC, datetime
from pathlib import Path

from orchestrator.contract.document import shown
from orchestrator.contract.load import FILE_NAMES, contract_path
from orchestrator.discover import discover
from orchestrator.discover.findings import Draft
from orchestrator.discover.flow.source import RepoSource
from orchestrator.discover.writing import render
from orchestrator.errors import InputError
from orchestrator.plugin.reporters import Reporter
from orchestrator.registry import installed
from orchestrator.wording import count

from .build_failures import invalid_python
from .dependency_dates import date_dependencies
from .pinned_python import fit_python


def nothing_found(repo: Path, draft: Draft) -> InputError:
    """Return the error for a repo in which no tool was found, with every reason that discovery has."""
    lines = [f"no tool was found in {shown(repo.resolve())}."]
    for question in draft.questions:
        if question.where:
            lines.append(f"  {question.where}: {question.question}")
        else:
            lines.append(f"  {question.question}")
    unreadable = RepoSource(repo.resolve(), ()).unreadable
    if unreadable:
        where = next(iter(unreadable))
        lines.append(invalid_python(where, unreadable[where]))
    lines.append("If the agent is in another folder, give that as --repo. Otherwise name its tools in orch.yaml:")
    lines.append("    version: 1\n    tools: {NAME: MODULE:FUNCTION}")
    return InputError("\n".join(lines))


def discovered(repo: Path, reporter: Reporter) -> Draft:
    """Return the contract that the source implies, with the Python and the versions that its dependencies need."""
    reporter.progress("reading the source", 0, 0)
    draft = discover(repo.resolve(), installed())
    for question in draft.questions:
        if question.is_fatal:
            raise InputError(f"{shown(repo.resolve())}: {question.question}")
    date_dependencies(repo, draft)
    fit_python(repo, draft)
    return draft


def take_out_clock(repo: Path, draft: Draft) -> bool:
    """Rewrite a first contract without its `clock`. Return False if somebody has edited it meanwhile."""
    file = repo / FILE_NAMES[0]
    if file.read_text("utf-8") != render(draft):
        return False
    del draft.contract["clock"]
    file.write_text(render(draft), "utf-8")
    return True


def write_first_contract(repo: Path, reporter: Reporter) -> Draft | None:
    """Write orch.yaml from the source and return its draft, or return None if the repo has a contract already."""
    if any((repo / name).exists() or (repo / name).is_symlink() for name in FILE_NAMES):
        return None
    contract_path(repo)  # This refuses Orch.yaml, which a new contract would hide.
    draft = discovered(repo, reporter)
    if not draft.get("tools"):
        raise nothing_found(repo, draft)
    # On the hour, so that no trial runs past midnight.
    draft.put(("clock",), f"{datetime.now(UTC):%Y-%m-%dT%H}:00:00Z", "every run takes place at this time")
    text = render(draft)
    try:
        with (repo / FILE_NAMES[0]).open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:  # Another run was quicker.
        return None
    worlds = count(len(draft.get("worlds")), "world")
    tools = count(len(draft.get("tools")), "tool")
    agents = count(len(draft.get("agents")), "agent")
    reporter.note(f"Wrote {shown(repo.resolve() / FILE_NAMES[0])} from the source: {worlds}, {tools}, {agents}.")
    return draft
