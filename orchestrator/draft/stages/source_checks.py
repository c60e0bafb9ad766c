"""Check what a model says about the repo: each agent is loaded, and each name and value is looked for in the source."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.agents.choose import unreachable
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.wording import show

from ..repo_files import RepoFiles

_KEYWORDS = {"type", "enum", "format", "pattern", "minimum", "maximum", "items", "description"}


def agent_problem(testbed: SandboxTestbed, name: str, files: RepoFiles) -> str:
    """Return why an agent cannot be reached, or nothing if it can."""
    agent = testbed.contract.file.agents[name]
    if agent.command and not _names_own_code(agent.command.preview, files):
        return "its command names no file or module of the repo"
    if agent.http and not _is_in_source(_last_fixed_part(agent.http), files):
        return f"the source has no route like {agent.http}"
    with testbed.lease() as lease:
        return unreachable(lease, agent)


def argument_problems(tool: str, arguments: Mapping[str, Any], files: RepoFiles) -> Iterator[str]:
    """Yield what is made up in a tool's `arguments`. Loading the tool has already checked their names and types."""
    for name, keywords in arguments.items():
        if not keywords:
            continue
        place = f"tools.{tool}.arguments.{name}"
        unknown = set(keywords) - _KEYWORDS
        if unknown:
            yield f"{place}: {', '.join(sorted(unknown))} is not one of {', '.join(sorted(_KEYWORDS))}"
        elif not _is_in_source(name, files):
            yield f"{place}: the source never names it"
        else:
            invented = [value for value in keywords.get("enum") or () if not _is_in_source(str(value), files)]
            if invented:
                yield f"{place}: the source nowhere has {show(invented)}"


def _is_in_source(text: str, files: RepoFiles) -> bool:
    """Return whether the source has the text, in this very letter case."""
    return any(text in line for line in files.hits(text))


def _names_own_code(command: str, files: RepoFiles) -> bool:
    """The user's command may be any script, so this asks less than is asked of a command that a model writes."""
    words = re.findall(r"[\w./-]+", command)
    return any(files.has_file(word) or files.has_module(word) for word in words)


def _last_fixed_part(route: str) -> str:
    """Return `chat` for `POST /api/chat/{id}`. The source may put the rest together from prefixes."""
    without_variables = re.sub(r"\{.*?\}", "", route).strip("/")
    return re.split("[/ ]", without_variables)[-1]
