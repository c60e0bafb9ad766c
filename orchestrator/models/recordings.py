"""Recordings: one readable file for each trial, at FOLDER/SCENARIO/AGENT.NUMBER.json.

An exchange holds only what its request changes in the last one of the same speaker, as each repeats the whole history.
Headers are never kept.
"""

import hashlib
import json
import re
import shlex
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import AwareDatetime, BaseModel, Field

from orchestrator.contract.document import shown
from orchestrator.errors import InputError, OrchError
from orchestrator.formats.secrets import hider
from orchestrator.formats.text import read_text
from orchestrator.lease.programs import PLACEHOLDER
from orchestrator.records.results import Speaker, Trial
from orchestrator.sandbox.disk import write_atomically
from orchestrator.values import jsonable

from .drift import Drift, with_text
from .exchange import Ask, Reply, Unanswerable
from .protocols import Json

FORMAT_VERSION = 1
_LONGEST_NAME = 120
_OF_NO_ACCOUNT = ("stream", "stream_options", "user", "metadata", "prompt_cache_key", "safety_identifier")


class _Exchange(BaseModel, defer_build=True):
    by: Speaker
    call: str
    """The method, the provider and the path."""
    dropped: list[str] = []
    kept: dict[str, int] = {}
    """For a list such as `messages`: how many items of the last request come before those in `request`."""
    request: Json
    status: int = Field(default=200, ge=200, lt=500)
    response: Json


class _File(BaseModel, defer_build=True):
    version: int
    scenario: str
    agent: str
    number: int
    recorded: AwareDatetime
    exchanges: list[_Exchange]


def _call(ask: Ask) -> str:
    return f"{ask.method} {ask.provider} {ask.path}"


def _request(ask: Ask) -> Json:
    return {key: value for key, value in ask.body.items() if key not in _OF_NO_ACCOUNT}


def _shortened(request: Json, last: Json) -> Json:
    changed, kept = {key: value for key, value in request.items() if key not in last or last[key] != value}, {}
    for key, value in changed.items():
        if isinstance(value, list) and isinstance(earlier := last.get(key), list):
            same = next((n for n, pair in enumerate(zip(value, earlier, strict=False)) if pair[0] != pair[1]), None)
            kept[key] = min(len(value), len(earlier)) if same is None else same
            changed[key] = value[kept[key] :]
    return {"dropped": [key for key in last if key not in request], "kept": kept, "request": changed}


def _whole(exchange: _Exchange, last: Json) -> Json:
    request = {**{key: value for key, value in last.items() if key not in exchange.dropped}, **exchange.request}
    return request | {key: last[key][:number] + request[key] for key, number in exchange.kept.items()}


def _file_name(name: str) -> str:
    """Readable, one to each name, and short enough for any file system."""
    safe = re.sub(r"[^\w \[\]=,+.-]|(?<=\.)\.|^\.|[. ]$", lambda m: quote(m[0], "").replace(".", "%2E"), name) or "%"
    if len(safe.encode()) <= _LONGEST_NAME:
        return safe
    return f"{safe.encode()[:_LONGEST_NAME].decode(errors='ignore')}~{hashlib.sha256(name.encode()).hexdigest()[:12]}"


@dataclass(frozen=True)
class RecordingFile:
    """Where a trial's recording is, and how to make it."""

    path: Path
    trial: Trial
    command: str

    @classmethod
    def of(cls, folder: Path, trial: Trial, options: Sequence[str]) -> "RecordingFile":
        parts = [_file_name(part) for part in (*trial.scenario.split("/"), trial.agent)]
        under = f".{trial.overlay.partition(' ')[0]}" * bool(trial.overlay)
        flags = ["--agent", trial.agent, *options, "--model", "record"]
        words = [*flags, "--", trial.scenario] if trial.scenario.startswith("-") else [trial.scenario, *flags]
        command = shlex.join(["orch", "run", *words])
        return cls(folder.joinpath(*parts[:-1], f"{parts[-1]}.{trial.number}{under}.json"), trial, command)


class Recording:
    def __init__(self, tape: RecordingFile, secrets: Sequence[str]) -> None:
        self._tape, self._secrets = tape, secrets
        self._exchanges: list[_Exchange] = []
        self._last: dict[str, Json] = {}
        self._began = datetime.now(UTC).replace(microsecond=0)
        self._lock = threading.Lock()

    def add(self, ask: Ask, reply: Reply) -> None:
        call, request, response = with_text(self._hide, jsonable([_call(ask), _request(ask), reply.body]))
        with self._lock:
            short, self._last[ask.by] = _shortened(request, self._last.get(ask.by, {})), request
            self._exchanges.append(_Exchange(by=ask.by, call=call, **short, status=reply.status, response=response))

    def _hide(self, text: str) -> str:
        """A replay has the placeholder in their place."""
        return hider(*((secret, PLACEHOLDER) for secret in self._secrets))(text)

    def save(self) -> None:
        names = self._tape.trial.model_dump(include={"scenario", "agent", "number"})
        exchanges = [one.model_dump(exclude_defaults=True) for one in self._exchanges]
        document = {"version": FORMAT_VERSION, **names, "recorded": self._began, "exchanges": exchanges}
        text = json.dumps(jsonable(document), indent=1, ensure_ascii=False)
        try:
            write_atomically(self._tape.path, text + "\n")
        except OSError as error:
            raise OrchError(
                f"the recording {shown(self._tape.path)} cannot be written ({error.strerror}). "
                "Name another folder in orch.yaml:  model: {recordings: FOLDER}"
            ) from None


class Replay:
    def __init__(self, tape: RecordingFile, ignore: Sequence[str], written: Callable[[str], bool]) -> None:
        self._tape, file = tape, self._read(tape)
        self._drift = Drift(file.recorded, datetime.now(UTC), ignore, written)
        self._unused: list[tuple[_Exchange, Json]] = []
        self._lock = threading.Lock()
        last: dict[str, Json] = {}
        for exchange in file.exchanges:
            try:
                last[exchange.by] = _whole(exchange, last.get(exchange.by, {}))
            except (KeyError, TypeError) as error:
                raise self._again(tape, f"is damaged (`kept` of {error})") from None
            self._unused.append((exchange, last[exchange.by]))

    @staticmethod
    def _again(tape: RecordingFile, problem: str) -> Unanswerable:
        return Unanswerable(f"the recording {shown(tape.path)} {problem}\nTo record it:  {tape.command}")

    @classmethod
    def _read(cls, tape: RecordingFile) -> _File:
        if not tape.path.is_file():
            raise cls._again(tape, "is missing")
        try:
            document: Mapping[str, Any] = json.loads(read_text(tape.path))
            if document["version"] > FORMAT_VERSION:
                raise cls._again(tape, f"is of version {document['version']}, which needs a later orch")
            return _File.model_validate(document)
        except (InputError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise cls._again(tape, f"is damaged ({' '.join(str(error).splitlines()[:3])[:200]})") from None

    def reply(self, ask: Ask) -> Reply:
        """Requests that were made at once may come in another order."""
        request = jsonable(_request(ask))
        with self._lock:
            own = [one for one in self._unused if one[0].by == ask.by]
            for one in sorted(own, key=lambda one: one[1] != request):
                if one[0].call == _call(ask) and self._drift.matches(one[1], request):
                    self._unused = [other for other in self._unused if other is not one]
                    if one[0].status == 200 and not ask.is_answered_by(one[0].response):
                        raise self._again(self._tape, "is damaged (a `response` has no answer in it)")
                    return Reply(one[0].status, self._drift.rewritten(one[0].response))
        if not own:
            raise self._again(self._tape, f"has no answer left for the {ask.by}, which now asks more than it did")
        difference = self._drift.difference({"call": own[0][0].call, **own[0][1]}, {"call": _call(ask), **request})
        raise self._again(self._tape, f"is out of date: the {ask.by}'s request differs at {difference}")
