"""Holds what a model says of the repo against the repo: each entrypoint is loaded, and each value looked for."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.agents.choose import unreachable
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.wording import show

from ..files import Files

_KEYWORDS = {"type", "enum", "format", "pattern", "minimum", "maximum", "items", "description"}


def _is_written(files: Files, text: object) -> bool:
    return any(str(text) in line for line in files.hits(str(text)))


def _names_own_code(command: str, files: Files) -> bool:
    """The user's command may be any script, so this asks less than is asked of one that a model writes."""
    return any(files.has_file(word) or files.has_module(word) for word in re.findall(r"[\w./-]+", command))


def agent_problem(testbed: SandboxTestbed, name: str, files: Files) -> str:
    agent = testbed.contract.file.agents[name]
    if agent.command and not _names_own_code(agent.command.preview, files):
        return "its command names no file or module of the repo"
    last = re.sub(r"\{.*?\}", "", agent.http or "").strip("/").rpartition("/")[2].rpartition(" ")[2]
    if agent.http and not _is_written(files, last):
        return f"the source has no route like {agent.http}"
    with testbed.lease() as lease:
        return unreachable(lease, agent)


def argument_problems(tool: str, arguments: Mapping[str, Any], files: Files) -> Iterator[str]:
    """The core has already held the names and the types against the tool's own."""
    for name, facts in arguments.items():
        place = f"tools.{tool}.arguments.{name}"
        if facts and (stray := set(facts) - _KEYWORDS):
            yield f"{place}: {', '.join(sorted(stray))} is not one of {', '.join(sorted(_KEYWORDS))}"
        elif facts and not _is_written(files, name):
            yield f"{place}: the source never names it"
        elif facts and (invented := [one for one in facts.get("enum") or () if not _is_written(files, one)]):
            yield f"{place}: the source nowhere has {show(invented)}"
