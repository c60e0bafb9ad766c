"""A scenario's `faults` and `others`: what goes wrong around the agent."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from orchestrator.formats.quoting import as_shell, as_sql
from orchestrator.plugin.faults import Fault, Trigger
from orchestrator.plugin.kinds import Options
from orchestrator.registry import Registry
from orchestrator.wording import show, suggest

from .reading import Reading, Written, expanded, written
from .steps import Step


class StaleReadback(Options):
    """Not a plugin, as it strikes orch's reading of an outcome and no call."""

    kind: Literal["stale_readback"]
    rate: float | None = Field(default=None, ge=0, le=1)
    """The chance for each trial. By default it always strikes."""


ModelFaultKind = Literal["model_rate_limited", "model_unavailable", "model_malformed"]


class ModelFault(Trigger):
    """Not a plugin, as it strikes the gateway's answers. `on_calls` numbers the agent's requests to its model."""

    kind: ModelFaultKind


AnyFault = Fault | StaleReadback | ModelFault


def fault_types(registry: Registry) -> dict[str, type[Options]]:
    """Return every type of fault, by its `kind`."""
    model_faults = dict.fromkeys(get_args(ModelFaultKind), ModelFault)
    return {**registry.faults, "stale_readback": StaleReadback, **model_faults}


def _parse_fault(raw: Any, reading: Reading) -> AnyFault:
    types = fault_types(reading.registry)
    if not isinstance(raw, dict) or "kind" not in raw:
        raise reading.place.error(
            f"a fault is a mapping with a kind, such as {{tool: issue_refund, kind: timeout}}, not {show(raw, 60)}"
        )
    kind = str(reading.scope.expand(raw["kind"], reading.place))
    if kind not in types:
        raise reading.at(raw, "kind").place.error(f"there is no kind of fault {kind}. {suggest(kind, types)}")
    if types[kind] is StaleReadback and "tool" in raw:
        raise reading.place.error("stale_readback takes no tool: it strikes the reading of the outcomes. Remove it.")
    fault: AnyFault = expanded(types[kind])(raw, reading)
    return fault


class FaultSlot(Options):
    """Stands in the JSON Schema for the installed kinds of fault."""


class Other(Step):
    """A step that another actor takes while the agent is at work."""

    after: str
    """A tool. The step is taken once the agent's call to it has ended, and before the agent has the answer."""
    on_call: int = Field(1, ge=1)
    """Which of that tool's calls, from 1."""


WrittenFault = Annotated[Written[AnyFault], written(_parse_fault, FaultSlot)]
WrittenOther = Annotated[Written[Other], written(expanded(Other, {"sql": as_sql, "run": as_shell}), Other)]
