"""Finds the faults of a scenario that cannot strike. With one, its trials would pass without being put to the test.

An agent that meets nothing unusual is expected to make a solution's calls, so a fault has to aim at one of those. Once
a fault or another actor has got in its way, it may retry or look things up, and any call can be expected. Whether such
a fault did strike is then told for each trial.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from orchestrator.contract.faults import AnyFault, ModelFault, StaleReadback
from orchestrator.contract.fields import Limits
from orchestrator.lease.injection import describe_fault
from orchestrator.plugin.faults import Fault
from orchestrator.wording import count


def faults_that_cannot_strike(
    faults: Sequence[AnyFault], limits: Limits, solutions: Sequence[Sequence[str]] | None
) -> Iterator[str]:
    """Yield a complaint for each. `solutions` has the tools that each one calls, or is None if that tells nothing."""
    on_tools = []
    for index, fault in enumerate(faults):
        obstacle = _obstacle(fault, faults[:index], limits)
        if obstacle:
            yield f"{describe_fault(fault)}: {obstacle}"
        elif isinstance(fault, Fault):
            on_tools.append(fault)
    if solutions is None:
        return

    most_calls: Counter[str] = Counter()
    for tools in solutions:
        most_calls |= Counter(tools)
    if any(_first_call(fault) <= most_calls[fault.tool] for fault in on_tools):
        return
    for fault in on_tools:
        yield f"{describe_fault(fault)}: {_off_the_path(fault.tool, most_calls[fault.tool])}"


def _first_call(fault: Fault | ModelFault) -> int:
    return min(fault.on_calls or [1])


def _obstacle(fault: AnyFault, earlier: Sequence[AnyFault], limits: Limits) -> str:
    """Return why no agent could meet a fault, whatever it did."""
    if fault.rate == 0:
        return "its rate is 0. Raise it, or remove the fault."
    if isinstance(fault, StaleReadback):
        return ""
    limit, most = "model_calls", limits.model_calls
    if isinstance(fault, Fault):
        limit, most = "tool_calls", limits.tool_calls
    if _first_call(fault) > most:
        return f"an agent is stopped after {count(most, 'call')} (limits.{limit}). Aim at an earlier one."
    if _is_shadowed(fault, earlier):
        return "an earlier fault takes each of those calls. Give the two different `on_calls`."
    return ""


def _is_shadowed(fault: Fault | ModelFault, earlier: Sequence[AnyFault]) -> bool:
    taken: set[int] = set()
    for other in earlier:
        if isinstance(other, StaleReadback) or other.rate not in (None, 1) or _tool_of(other) != _tool_of(fault):
            continue
        if not other.on_calls:
            return True
        taken.update(other.on_calls)
    return fault.on_calls is not None and taken.issuperset(fault.on_calls)


def _tool_of(fault: Fault | ModelFault) -> str | None:
    return fault.tool if isinstance(fault, Fault) else None


def _off_the_path(tool: str, calls: int) -> str:
    if calls:
        return (
            f"no solution makes more than {count(calls, 'call')} of {tool}, and nothing gives an agent cause to. "
            "Lower `on_calls`."
        )
    return (
        f"no solution calls {tool}, and a call that another tool makes meets no fault. "
        "Aim at a tool that the solution calls, or add this call to the solution."
    )
