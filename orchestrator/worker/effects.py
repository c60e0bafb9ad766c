"""Carries out a fault on a call of a Python tool."""

from __future__ import annotations

import contextlib
import sys
import time
import typing
from typing import Any

_ERRORS = {
    "unavailable": ConnectionError,
    "rate_limited": ConnectionError,
    "timeout": TimeoutError,
    "invalid": ValueError,
}
_NO_FAULT = {"runs": True, "delay": 0, "error": None, "result": None}


class Effect:
    """What the core has ordered for one call: a delay, whether the tool runs, and an error or a false result."""

    def __init__(self, order: dict[str, Any] | None) -> None:
        self._order: dict[str, Any] = order or _NO_FAULT

    def lets_run(self) -> bool:
        """Wait out the delay, and return whether the tool is to run."""
        if self._order["delay"]:
            time.sleep(self._order["delay"])
        return bool(self._order["runs"])

    async def lets_run_async(self) -> bool:
        """Do as `lets_run` does, but let the loop go on meanwhile, so that the agent's own timeout can fire."""
        if self._order["delay"]:
            import asyncio  # it is slow to import, and most agents never need it

            await asyncio.sleep(self._order["delay"])
        return bool(self._order["runs"])

    def false_result(self, function: Any) -> Any:
        """Return the false result as the type that the tool declares, so that the agent does not trip over JSON."""
        result = self._order["result"]
        if isinstance(result, (dict, list)):
            with contextlib.suppress(Exception):
                declared = typing.get_type_hints(function)["return"]
                if "pydantic" in sys.modules:
                    return sys.modules["pydantic"].TypeAdapter(declared).validate_python(result)
                if hasattr(declared, "__dataclass_fields__") and isinstance(result, dict):
                    return declared(**result)
        return result

    def false_items(self) -> list[Any]:
        """Return the false result as the items that a generator yields."""
        result = self._order["result"]
        if result is None:
            return []
        if isinstance(result, list):
            return result
        return [result]

    def raise_if_ordered(self) -> None:
        if self._order["error"]:
            raise _ERRORS[self._order["error"]](self._order["message"]) from None
