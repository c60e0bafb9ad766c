"""Counts an agent's calls to tools that do not exist, and those whose arguments do not fit."""

from dataclasses import dataclass

from orchestrator.formats.json_schema import misfits
from orchestrator.lease.lease import Lease
from orchestrator.lease.toolbox import Toolbox
from orchestrator.models.gateway import Gateway


@dataclass
class InvalidCalls:
    unknown_tools: int = 0
    malformed_arguments: int = 0


def count_invalid_calls(lease: Lease, toolbox: Toolbox, gateway: Gateway) -> InvalidCalls:
    """The recorder and the gateway may both have seen a call, so the larger of their counts stands."""
    recorded = _among_recorded_calls(lease, toolbox, gateway)
    requested = _among_the_models_calls(gateway)
    return InvalidCalls(
        max(recorded.unknown_tools, requested.unknown_tools),
        max(recorded.malformed_arguments, requested.malformed_arguments),
    )


def _among_recorded_calls(lease: Lease, toolbox: Toolbox, gateway: Gateway) -> InvalidCalls:
    """A call that succeeded was good enough, and one that met a fault is not the agent's doing."""
    garbled_by_a_fault = [turn.calls[0].args for turn, _ in gateway.offered if turn.fault and turn.calls]
    found = InvalidCalls()
    for call in lease.recorder.calls:
        if call.status == "ok" or call.fault or call.args in garbled_by_a_fault:
            continue
        if lease.tools.unknown(call.tool):
            found.unknown_tools += 1
        elif misfits(call.args, toolbox.schema_of(call.tool)):
            found.malformed_arguments += 1
    return found


def _among_the_models_calls(gateway: Gateway) -> InvalidCalls:
    """A framework turns most invalid calls away before they reach a tool, so only the gateway sees them."""
    found = InvalidCalls()
    for turn, prompt in gateway.offered:
        if turn.fault:
            continue
        for call in turn.calls:
            if call.tool not in prompt.tools:
                found.unknown_tools += 1
            elif not isinstance(call.args, dict) or misfits(call.args, prompt.tools[call.tool]):
                found.malformed_arguments += 1
    return found
