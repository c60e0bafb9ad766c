"""What happens in a trial, told as it happens, so that a trial which hangs or is killed leaves its story."""

import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from orchestrator.formats.secrets import Secrets
from orchestrator.records.data import Call
from orchestrator.records.results import ModelTurn, Trial
from orchestrator.values import jsonable

Tell = Callable[[dict[str, Any]], None]


class Trajectory:
    def __init__(self, key: tuple[str, str, int], secrets: Secrets, tell: Tell | None) -> None:
        """`key` is the trial's scenario, agent and number."""
        self._names = dict(zip(("scenario", "agent", "number"), key, strict=True))
        self._secrets = secrets
        self._tell = tell
        self._began = time.monotonic()

    def add(self, event: str, **fields: Any) -> None:
        if self._tell:
            head = {**self._names, "event": event, "at": round(time.monotonic() - self._began, 4)}
            self._tell({**head, **self._secrets.hide(jsonable(fields))})

    def result(self, call: Call) -> None:
        """The call's arguments have been told already, as it began."""
        left_out = ("args", "started", "at", "seed")
        self.add("result", **{key: value for key, value in asdict(call).items() if key not in left_out})

    def model(self, turn: ModelTurn) -> None:
        self.add("model", **turn.model_dump(exclude={"started"}))

    def graded(self, trial: Trial) -> None:
        self.add("grade", **trial.model_dump(include={"verdict", "code", "reason", "checks"}))
