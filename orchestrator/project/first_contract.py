"""The contract that `orch provision` writes for a repo that has none."""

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
    reasons = "".join(f"\n  {one.where + ': ' if one.where else ''}{one.question}" for one in draft.questions)
    for where, problem in list(RepoSource(repo.resolve(), ()).unreadable.items())[:1]:
        reasons += f"\n{invalid_python(where, problem)}"
    return InputError(
        f"no tool was found in {shown(repo.resolve())}.{reasons}\n"
        "If the agent is in another folder, give that as --repo. Otherwise name its tools in orch.yaml:\n"
        "    version: 1\n    tools: {NAME: MODULE:FUNCTION}"
    )


def discovered(repo: Path, reporter: Reporter) -> Draft:
    """What the source says, with the Python and the versions that it needs."""
    reporter.progress("reading the source", 0, 0)
    draft = discover(repo.resolve(), installed())
    for question in draft.questions:
        if question.is_fatal:
            raise InputError(f"{shown(repo.resolve())}: {question.question}")
    date_dependencies(repo, draft)
    fit_python(repo, draft)
    return draft


def write_first_contract(repo: Path, reporter: Reporter) -> Draft | None:
    """Gives what it wrote, or None if there is a contract already."""
    if any((repo / name).exists() or (repo / name).is_symlink() for name in FILE_NAMES):
        return None
    contract_path(repo)  # refuses Orch.yaml, which a new contract would hide
    draft = discovered(repo, reporter)
    if not draft.get("tools"):
        raise nothing_found(repo, draft)
    text = render(draft)
    try:
        with (repo / FILE_NAMES[0]).open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:  # another run was quicker
        return None
    found = ", ".join(count(len(draft.get(f"{noun}s")), noun) for noun in ("world", "tool", "agent"))
    reporter.note(f"Wrote {shown(repo.resolve() / FILE_NAMES[0])} from the source: {found}.")
    return draft
