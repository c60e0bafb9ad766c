"""The `files` kind.

The files are those of the agent's copy of the repo. A helper inside lists them with their digests, and the host parses
only contents that it has not seen.
"""

import posixpath
import threading
from pathlib import Path

from pydantic import Field, field_validator

from orchestrator.formats.text import checked_encoding
from orchestrator.plugin import Kind, Options, Runtime, Sample, hookimpl

from .paths import WorldPaths
from .store import Baseline, FilesStore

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
    encoding: str | dict[str, str] | None = None
    """The encoding of files that are not Unicode: one for all, or one for each of some files, folders or globs."""

    @field_validator("paths", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _one_or_more(cls, paths: object) -> object:
        if isinstance(paths, str):
            return [paths]
        return paths

    @field_validator("paths")
    @classmethod
    def _relative(cls, paths: list[str]) -> list[str]:
        for path in paths:
            if not path or posixpath.isabs(path) or path.startswith("~/"):
                raise ValueError(f"{path!r} should be a path relative to the agent's working directory")
        return paths

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str | dict[str, str] | None) -> str | dict[str, str] | None:
        if isinstance(encoding, str):
            checked_encoding(encoding)
        elif encoding:
            for name in encoding.values():
                checked_encoding(name)
        return encoding


class Files(Kind[FilesOptions]):
    """Files in the agent's copy of the repo."""

    id = "files"
    options_model = FilesOptions
    placeholders = ("path", "root")
    runs_code = True

    _baseline_lock = threading.Lock()
    _parsed_baseline: Baseline | None = None

    def clock_obstacle(self) -> str:
        return ""

    def open(self, runtime: Runtime, baseline: Path | None) -> FilesStore:
        paths = WorldPaths(self.options.paths, self.options.encoding)
        if baseline is None:
            return FilesStore(runtime, paths, None)
        # A baseline is parsed once, for all its leases.
        with self._baseline_lock:
            if self._parsed_baseline is None or self._parsed_baseline.folder != baseline:
                self._parsed_baseline = Baseline(baseline, paths)
            parsed = self._parsed_baseline
        return FilesStore(runtime, paths, parsed)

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
