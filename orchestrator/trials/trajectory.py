"""What happens in a trial, told as it happens, so that a trial which hangs or is killed leaves its story."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from orchestrator.records.results import Trial
from orchestrator.values import jsonable

from .secrets import without_secrets

Tell = Callable[[dict[str, Any]], None]


class Trajectory:
    def __init__(self, trial: Trial, secrets: Sequence[str], tell: Tell | None) -> None:
        self._names = {"scenario": trial.scenario, "agent": trial.agent, "number": trial.number}
        self._secrets, self._tell, self._began = secrets, tell, time.monotonic()

    def add(self, event: str, **fields: Any) -> None:
        if self._tell:
            head = {**self._names, "event": event, "at": round(time.monotonic() - self._began, 4)}
            self._tell({**head, **without_secrets(jsonable(fields), self._secrets)})
