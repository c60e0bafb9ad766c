"""Doubts a check on calls where the agent may have reached a service without being recorded.

A change outside every call is not enough for that, as services work in the background and agents keep logs. The
world's kind also has to know a way around its proxy. Only what a stored trial has is used, so a regrade agrees.
"""

from collections.abc import Sequence

from orchestrator.contract.load import Contract
from orchestrator.plugin.checks import Check
from orchestrator.records.data import Call, Change
from orchestrator.records.results import CheckResult, Trial
from orchestrator.values import jsonable

from .comparison.sides import row_name

_UPGRADE = """{call} switched to another protocol, such as WebSocket, in which calls are not recorded
Have the agent use plain HTTP requests, or check the rows in place of the calls."""


def doubt_about_calls(contract: Contract, check: Check, result: CheckResult, trial: Trial) -> str:
    """Return why calls that were not recorded could overturn a check's result, if they could."""
    if not _rests_on_every_call(check, result):
        return ""
    for world in contract.file.worlds:
        if any(_may_serve(contract, world, tool) for tool in check.tools()):
            doubt = _sign_of_unrecorded_calls(contract, world, trial)
            if doubt:
                return doubt
    return ""


def _rests_on_every_call(check: Check, result: CheckResult) -> bool:
    """Further calls cannot take back one that was seen, though they may have come before it."""
    if check.reads_world:  # the rows settle it, whichever way they were written
        return False
    is_about_order = len(check.tools()) > 1
    if result.status == "failed":
        return result.code != "forbidden" or is_about_order
    needs_only_one_call = check.key == "called" and getattr(check, "count", None) is None and not is_about_order
    return result.status == "passed" and not needs_only_one_call


def _may_serve(contract: Contract, world: str, tool: str) -> bool:
    """A tool that the contract does not list may be any service's."""
    if tool in contract.file.tools:
        return contract.file.tools[tool].world == world
    return contract.file.worlds[world].kind.serves_tools


def _sign_of_unrecorded_calls(contract: Contract, world: str, trial: Trial) -> str:
    calls = [call for call in trial.calls if _may_serve(contract, world, call.tool)]
    for call in calls:
        if call.code == "upgraded":
            return _UPGRADE.format(call=call)

    entry = contract.file.worlds[world]
    agent = contract.file.agents.get(trial.agent)
    is_own_program = bool(agent and (agent.command or agent.http))
    bypass = entry.kind.bypass(entry.options, may_have_own_copy=is_own_program and not calls)
    if not bypass:
        return ""
    reached = _with_those_behind(contract, world)
    for change in trial.changes:
        if change.world in reached and not _may_be_made_by(trial.calls, change):
            return f"calls to {world} may have gone unrecorded, as no call made this change: {change}\n{bypass}"
    return ""


def _with_those_behind(contract: Contract, world: str) -> set[str]:
    reached = {world}
    for used in contract.uses[world]:
        reached |= _with_those_behind(contract, used)
    return reached


def _may_be_made_by(calls: Sequence[Call], change: Change) -> bool:
    def values_left_by(other: Change) -> object:
        return jsonable([(other.after or {}).get(column) for column in change.columns])

    for call in calls:
        if call.changes is None:  # the worlds could not be read around it
            return True
        for made in call.changes:
            if row_name(made) == row_name(change) and values_left_by(made) == values_left_by(change):
                return True
    return False
