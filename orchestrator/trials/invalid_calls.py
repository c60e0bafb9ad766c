"""Counts an agent's calls to tools that do not exist, and those whose arguments do not fit."""

from orchestrator.formats.json_schema import misfits
from orchestrator.lease.lease import Lease
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.models.gateway import Gateway
from orchestrator.records.results import Trial


def count_slips(testbed: SandboxTestbed, lease: Lease, gateway: Gateway, trial: Trial) -> None:
    """A call that succeeded was good enough, and one that met a fault is not the agent's doing."""
    garbled = [turn.calls[0].args for turn, _ in gateway.offered if turn.fault and turn.calls]
    for call in trial.calls:
        if call.status != "ok" and not call.fault and call.args not in garbled:
            if lease.tools.unknown(call.tool):
                trial.unknown_tools += 1
            elif misfits(call.args, testbed.toolbox.found.get(call.tool, {}).get("schema") or {}):
                trial.malformed_arguments += 1
    # A framework turns most of these away before they reach a tool, so only the gateway sees them.
    made = [(call, prompt.tools) for turn, prompt in gateway.offered if not turn.fault for call in turn.calls]
    unknown = sum(call.tool not in tools for call, tools in made)
    wrong = sum(
        not isinstance(call.args, dict) or misfits(call.args, tools[call.tool])
        for call, tools in made
        if call.tool in tools
    )
    trial.unknown_tools, trial.malformed_arguments = (
        max(trial.unknown_tools, unknown),
        max(trial.malformed_arguments, wrong),
    )
