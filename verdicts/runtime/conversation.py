"""Lets one agent of the contract behave differently in each scenario.

A behaviour is a generator in `behaviours/SCENARIO.py` that yields one reply in each turn.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from importlib import import_module

_started: dict[str, Iterator[str]] = {}


def answer(agent: str, message: str) -> str:
    if agent not in _started:
        scenario = message.partition(":")[0]
        _started[agent] = getattr(import_module(f"behaviours.{scenario}"), agent)()
    return next(_started[agent])


def day(later: int) -> str:
    return str(datetime.now(UTC).date() + timedelta(days=later))
