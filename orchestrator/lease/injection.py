"""Decides which of an agent's calls meet a fault."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.contract.faults import AnyFault, ModelFault, StaleReadback
from orchestrator.plugin.faults import Fault
from orchestrator.records.data import Call, Effect, Ending, Status
from orchestrator.values import frozen
from orchestrator.wording import show

_STATUS_OF_ERROR: dict[str, Status] = {
    "unavailable": "crashed",
    "rate_limited": "crashed",
    "timeout": "timeout",
    "invalid": "refused",
}


@dataclass(frozen=True)
class AppliedFault:
    """A fault that one call meets."""

    kind: str
    effect: Effect

    @property
    def hides_result(self) -> bool:
        """Whether the tool runs, and the agent gets an error all the same."""
        return self.effect.runs and self.effect.error is not None

    def ending(self, real: Ending) -> Ending:
        """Return the call's ending as the agent saw it, which is the same whichever protocol carried the error."""
        effect = self.effect
        if effect.error:
            detail = effect.message
            if effect.runs:
                detail += f"\nThe tool itself ran: {real.status}, {real.detail or show(real.result)}"
            return Ending(_STATUS_OF_ERROR[effect.error], detail=detail)
        if effect.runs:
            return real
        return Ending("ok", effect.result)


class Injector:
    def __init__(
        self, faults: Sequence[AnyFault] = (), seed: object = None, solution_calls: Sequence[Call] = ()
    ) -> None:
        """A false answer takes its shape from the `solution_calls`."""
        self._faults = faults
        self._seed = seed
        self._solution_calls = solution_calls
        self._struck: set[int] = set()
        """The places among the faults of those that were chosen for a call or a request."""
        self._calls_so_far: Counter[str] = Counter()
        self._persisting: dict[tuple[str, Hashable], AppliedFault] = {}

    @property
    def stale(self) -> bool:
        """Whether this trial meets the fault `stale_readback`."""
        for index, fault in enumerate(self._faults):
            if isinstance(fault, StaleReadback) and self._is_drawn(fault.rate, index):
                return True
        return False

    def model_fault(self, number: int) -> str | None:
        """Return the kind of fault that this request of the agent's to its model meets."""
        for index, fault in enumerate(self._faults):
            if not isinstance(fault, ModelFault) or not _aims_at(fault.on_calls, number):
                continue
            if self._is_drawn(fault.rate, index, number):
                self._struck.add(index)
                return fault.kind
        return None

    def fault_for(self, tool: str, args: dict[str, Any]) -> AppliedFault | None:
        """Count a call, and return the fault that it meets. Of several, that is the first which is written."""
        self._calls_so_far[tool] += 1
        number = self._calls_so_far[tool]
        if self._persisting and (tool, frozen(args)) in self._persisting:
            return self._persisting[tool, frozen(args)]
        for index, fault in enumerate(self._faults):
            if not isinstance(fault, Fault) or fault.tool != tool or not _aims_at(fault.on_calls, number):
                continue
            if self._is_drawn(fault.rate, index, tool, number):
                self._struck.add(index)
                applied = AppliedFault(fault.id, fault.effect(args, self._usual_result(tool, args)))
                if fault.persists:
                    self._persisting[tool, frozen(args)] = applied
                return applied
        return None

    def unstruck(self, met_by_model: Collection[str | None]) -> list[str]:
        """Describe each fault that has not struck. The gateway cannot carry out every one that is chosen for it."""
        descriptions = []
        for index, fault in enumerate(self._faults):
            if isinstance(fault, StaleReadback):
                has_struck = self.stale
            elif isinstance(fault, ModelFault):
                has_struck = index in self._struck and fault.kind in met_by_model
            else:
                has_struck = index in self._struck
            if not has_struck:
                descriptions.append(describe_fault(fault))
        return list(dict.fromkeys(descriptions))

    def _is_drawn(self, rate: float | None, *occasion: object) -> bool:
        """Draw with a hash and not a generator, so that the draw does not depend on what else the agent has called."""
        if rate is None:
            return True
        digest = hashlib.sha256(json.dumps([self._seed, *occasion]).encode()).digest()
        return int.from_bytes(digest[:8]) / 2**64 < rate

    def _usual_result(self, tool: str, args: dict[str, Any]) -> Any:
        """Return what the tool gave a solution, preferably for the same arguments."""
        answered = [call for call in self._solution_calls if call.tool == tool and call.status == "ok"]
        for call in answered:
            if call.args == args:
                return call.result
        return answered[0].result if answered else None


def describe_fault(fault: AnyFault) -> str:
    """Return words such as "timeout on call 2 of refund"."""
    description: str = fault.kind
    if not isinstance(fault, StaleReadback):
        target = fault.tool if isinstance(fault, Fault) else "the model"
        if fault.on_calls:
            target = f"call {' or '.join(map(str, fault.on_calls))} of {target}"
        description += f" on {target}"
    if fault.rate is not None:
        description += f" at rate {fault.rate:g}"
    return description


def _aims_at(on_calls: Sequence[int] | None, number: int) -> bool:
    return not on_calls or number in on_calls
