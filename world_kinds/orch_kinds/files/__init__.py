"""The `files` kind.

The files are those of the agent's copy of the repo. A helper inside lists them with their digests, and the host parses
only contents that it has not seen.
"""

import posixpath
import threading
from pathlib import Path

from pydantic import Field, field_validator

from orchestrator.plugin import Kind, Options, Runtime, Sample, hookimpl

from .store import FilesStore, Frozen

_SAMPLE = """
import json

def add_note(text: str):
    with open("data/notes.jsonl", "a") as file:
        print(json.dumps({"text": text}), file=file)
    return "noted"
"""


class FilesOptions(Options):
    paths: list[str] = Field(min_length=1)
    """Files, folders or globs, under `runtime.root`."""

    @field_validator("paths", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _one_or_more(cls, paths: object) -> object:
        return [paths] if isinstance(paths, str) else paths

    @field_validator("paths")
    @classmethod
    def _relative(cls, paths: list[str]) -> list[str]:
        for path in paths:
            if not path or posixpath.isabs(path) or path.startswith("~/"):
                raise ValueError(f"{path!r} should be a path relative to the agent's working directory")
        return paths


class Files(Kind[FilesOptions]):
    """Files in the agent's copy of the repo."""

    id = "files"
    options_model = FilesOptions
    placeholders = ("path", "root")
    runs_code = True

    _reading = threading.Lock()
    _frozen: Frozen | None = None

    def open(self, runtime: Runtime, baseline: Path | None) -> FilesStore:
        with self._reading:
            if baseline and (self._frozen is None or self._frozen.folder != baseline):
                self._frozen = Frozen(baseline, self.options.paths)
        return FilesStore(runtime, self.options.paths, self._frozen if baseline else None)

    @classmethod
    def samples(cls) -> list[Sample]:
        files = {
            "notes.py": _SAMPLE,
            "data/people.csv": "id,name\n1,Ada\n2,Bo\n",
            "data/rooms.json": '{"r1": {"seats": 4}, "r2": {"seats": 9}}\n',
            "data/notes.jsonl": '{"text": "first"}\n',
        }
        return [Sample({"paths": ["data"]}, files, {"add_note": {"entry": "notes:add_note", "example": {"text": "x"}}})]


@hookimpl
def orch_kinds() -> list[type[Files]]:
    return [Files]
