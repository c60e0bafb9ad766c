"""The `in_process` kind.

The state is the agent's own objects, in its process. The core keeps a copy of each row under the digest of its pickle,
so only rows that changed are converted or sent. The pickles are opaque to the core: they only go back into a sandbox,
to put a new process in the state that the last one had.
"""

import re
import threading
from pathlib import Path

from pydantic import field_validator

from orchestrator.plugin import Kind, Options, Runtime, Sample, hookimpl

from .state import State
from .store import MemoryStore

_SAMPLE = """
def load():
    return {"lamps": {"hall": {"on": False}, "porch": {"on": True}}, "log": [{"id": 1, "lamp": "porch"}]}

def switch_on(home, lamp_id: str):
    if not isinstance(lamp_id, str) or lamp_id not in home["lamps"]:
        raise ValueError("no such lamp")
    home["lamps"][lamp_id]["on"] = True
    return "on"
"""


class InProcessOptions(Options):
    entry: str | dict[str, str]
    """`module:attr` of a mapping of collections, or of a function that loads one; or that of each collection."""

    @field_validator("entry")
    @classmethod
    def _well_formed(cls, entry: str | dict[str, str]) -> str | dict[str, str]:
        targets = [entry] if isinstance(entry, str) else entry.values()
        for target in targets:
            if not re.fullmatch(r"[\w.-]+:[\w.]+", target):
                raise ValueError(f"{target} is not of the form module:attr, such as shop.data:load")
        return entry


class InProcess(Kind[InProcessOptions]):
    """Data in the agent's own memory."""

    id = "in_process"
    options_model = InProcessOptions
    runs_code = True
    in_one_process = True

    _reading = threading.Lock()
    _frozen: tuple[Path, State] | None = None

    def clock_obstacle(self) -> str:
        return ""

    def open(self, runtime: Runtime, baseline: Path | None) -> MemoryStore:
        if baseline is None:
            return MemoryStore(runtime, self.options.entry, None)
        with self._reading:
            if self._frozen is None or self._frozen[0] != baseline:
                self._frozen = baseline, State.read(baseline)
            return MemoryStore(runtime, self.options.entry, self._frozen[1])

    @classmethod
    def samples(cls) -> list[Sample]:
        tool = {"entry": "home:switch_on", "inject": {"home": "world:sample"}, "example": {"lamp_id": "hall"}}
        return [Sample({"entry": "home:load"}, {"home.py": _SAMPLE}, {"switch_on": tool})]


@hookimpl
def orch_kinds() -> list[type[InProcess]]:
    return [InProcess]
