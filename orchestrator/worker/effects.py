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
_NONE = {"runs": True, "delay": 0, "error": None, "result": None}


class Effect:
    def __init__(self, effect: dict[str, Any] | None) -> None:
        self._effect: dict[str, Any] = effect or _NONE

    def lets_run(self) -> bool:
        if self._effect["delay"]:
            time.sleep(self._effect["delay"])
        return bool(self._effect["runs"])

    async def lets_run_async(self) -> bool:
        """The loop goes on meanwhile, so that the agent's own timeout can fire."""
        if self._effect["delay"]:
            import asyncio

            await asyncio.sleep(self._effect["delay"])
        return bool(self._effect["runs"])

    def answer(self, function: Any) -> Any:
        """A false result, as an object of the type that the tool declares: the agent must not trip over our JSON."""
        result = self._effect["result"]
        if isinstance(result, (dict, list)):
            with contextlib.suppress(Exception):
                declared = typing.get_type_hints(function)["return"]
                if "pydantic" in sys.modules:
                    return sys.modules["pydantic"].TypeAdapter(declared).validate_python(result)
                if hasattr(declared, "__dataclass_fields__") and isinstance(result, dict):
                    return declared(**result)
        return result

    def items(self) -> list[Any]:
        result = self._effect["result"]
        return result if isinstance(result, list) else [] if result is None else [result]

    def fail(self) -> None:
        if self._effect["error"]:
            raise _ERRORS[self._effect["error"]](self._effect["message"]) from None
