"""Background work that outlasted the wait for it, such as a reminder that is set for tomorrow.

What it will write is in nobody's changes, so equal changes say nothing about it. It is the same work only if the same
calls started it.
"""

from collections import Counter
from collections.abc import Hashable

from orchestrator.contract.load import Contract
from orchestrator.records.json_paths import without
from orchestrator.values import frozen, jsonable

from .run import Run


def doubt_about_unfinished_work(contract: Contract, solution: Run, run: Run) -> str:
    """Return why the run's unfinished work may not be the solution's, or nothing if it is."""
    for owner in (solution, run):
        for work in owner.unfinished:
            tools = {work.tool} if work.tool else _tools_that_may_write(contract, owner)
            if any(_calls(contract, solution, tool) != _calls(contract, run, tool) for tool in tools):
                return (
                    f"background work was still going on ({work.what}), and the agent's calls of "
                    f"{', '.join(sorted(tools))} are not the solution's, so it may write something else.\n"
                    "Shorten its delay with a setting under runtime.env, or wait longer:  limits: {tool_time: 2m}"
                )
    return ""


def _tools_that_may_write(contract: Contract, run: Run) -> set[str]:
    readers = {name for name, tool in contract.file.tools.items() if tool.writes is False}
    return {call.tool for call in run.trial.calls} - readers


def _calls(contract: Contract, run: Run, tool: str) -> Counter[Hashable]:
    entry = contract.file.tools.get(tool)
    free_text = [tuple(path.split(".")) for path in entry.free_text] if entry else []
    arguments: Counter[Hashable] = Counter()
    for call in run.trial.calls:
        if call.tool == tool and call.code != "not_run" and (call.tool_status or call.status) != "refused":
            arguments[frozen(without(jsonable(call.args), free_text))] += 1
    return arguments
