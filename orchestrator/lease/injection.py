"""Decides which of an agent's calls meet a fault."""

import hashlib
import json
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.contract.faults import AnyFault, ModelFault, StaleReadback
from orchestrator.plugin.faults import Fault
from orchestrator.records.data import Call, Effect, Ending, Status
from orchestrator.values import frozen
from orchestrator.wording import show

_STATUS: dict[str, Status] = {
    "unavailable": "crashed",
    "rate_limited": "crashed",
    "timeout": "timeout",
    "invalid": "refused",
}


@dataclass(frozen=True)
class AppliedFault:
    kind: str
    effect: Effect

    def ending(self, real: Ending) -> Ending:
        """The call as the agent saw it. It is the same whichever protocol carried the error."""
        effect = self.effect
        if not effect.error:
            return real if effect.runs else Ending("ok", effect.result)
        behind = f"\nThe tool itself ran: {real.status}, {real.detail or show(real.result)}" if effect.runs else ""
        return Ending(_STATUS[effect.error], detail=effect.message + behind)


class Injector:
    def __init__(self, faults: Sequence[AnyFault] = (), seed: object = None, proved: Sequence[Call] = ()) -> None:
        """`proved` are the solutions' calls, from which a false answer takes its shape."""
        self._faults, self._seed, self._proved = faults, seed, proved
        self._calls: Counter[str] = Counter()
        self._lasting: dict[tuple[str, Hashable], AppliedFault] = {}

    def _drawn(self, rate: float | None, *what: object) -> bool:
        """A hash and not a generator, so that a draw does not depend on what else the agent has called."""
        digest = hashlib.sha256(json.dumps([self._seed, *what]).encode()).digest()
        return rate is None or int.from_bytes(digest[:8]) / 2**64 < rate

    @property
    def stale(self) -> bool:
        faults = enumerate(self._faults)
        return any(isinstance(one, StaleReadback) and self._drawn(one.rate, index) for index, one in faults)

    def model_fault(self, number: int) -> str | None:
        """The kind that strikes this request of the agent's to its model."""
        for index, fault in enumerate(self._faults):
            aimed = isinstance(fault, ModelFault) and number in (fault.on_calls or [number])
            if aimed and self._drawn(fault.rate, index, number):
                return fault.kind
        return None

    def strike(self, tool: str, args: dict[str, Any]) -> AppliedFault | None:
        """To be asked once for each call. Of several faults, the first that is written strikes."""
        self._calls[tool] += 1
        number = self._calls[tool]
        if self._lasting and (lasting := self._lasting.get((tool, frozen(args)))):
            return lasting
        for index, fault in enumerate(self._faults):
            aimed = isinstance(fault, Fault) and fault.tool == tool and number in (fault.on_calls or [number])
            if isinstance(fault, Fault) and aimed and self._drawn(fault.rate, index, tool, number):
                strike = AppliedFault(fault.id, fault.effect(args, self._usual(tool, args)))
                if fault.persists:
                    self._lasting[tool, frozen(args)] = strike
                return strike
        return None

    def _usual(self, tool: str, args: dict[str, Any]) -> Any:
        answered = [call for call in self._proved if (call.tool, call.status) == (tool, "ok")]
        return min(answered, key=lambda call: call.args != args).result if answered else None
