"""Recordings, which are one readable file for each trial, at FOLDER/SCENARIO/AGENT.NUMBER.json.

Each request repeats the whole history, so an exchange holds only what its request changes in the same speaker's last
one. Requests are kept in the form that asks for no stream, and answers are kept whole, so a recording replays whether
or not the agent streams. A stream's events are kept as well, since they hold things that the whole answer does not, and
that clients send back. Headers are never kept.

Nor are secrets. One from the user's environment becomes the placeholder, which is what the agent has in its place in a
replay. Any other is concealed under its name, and a replay puts in the value that the name has then.
"""

import json
import shlex
import threading
import time
import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, TypeVar

from pydantic import AwareDatetime, BaseModel, Field

from orchestrator.contract.document import shown
from orchestrator.contract.load import Contract
from orchestrator.errors import InputError, OrchError
from orchestrator.formats.file_names import file_name, path_for
from orchestrator.formats.input_files import InputFiles, is_input
from orchestrator.formats.secrets import Secrets
from orchestrator.formats.text import read_text
from orchestrator.lease.programs import PLACEHOLDER
from orchestrator.records.data import Call
from orchestrator.records.instant import Instant
from orchestrator.records.results import Speaker, Trial
from orchestrator.sandbox.disk import write_atomically
from orchestrator.values import jsonable

from .changed_tools import RecordedCall
from .exchange import Json, Reply, RoutedRequest, Unanswerable
from .stream_text import changed_events

T = TypeVar("T")

FORMAT_VERSION = 2


class _StoredExchange(BaseModel, defer_build=True):
    by: Speaker
    call: str
    """The method, the provider and the path."""
    dropped: list[str] = []
    """The fields of the last request that this one lacks."""
    kept: dict[str, int] = {}
    """For a list such as `messages`, how many items of the last request come before those in `request`."""
    request: Json
    """The fields that differ from the last request's."""
    status: int = Field(default=200, ge=200, lt=500)
    response: Json
    streamed_with: Json = {}
    """The fields of the request that asked for a stream."""
    events: list[tuple[str, Any]] = []
    """The name and the data of each event of that stream."""

    def whole_request(self, last: Json) -> Json:
        request = {name: value for name, value in last.items() if name not in self.dropped}
        request.update(self.request)
        for name, count in self.kept.items():
            request[name] = last[name][:count] + request[name]
        return request


class _Header(BaseModel, defer_build=True):
    version: int
    scenario: str
    agent: str
    number: int
    recorded: AwareDatetime
    """On the lease's clock."""
    instant: Instant | None = None
    """The time of its run, if the clock could be set."""
    start: AwareDatetime | None = None
    """The same, as its scenario's `clock` moved it."""
    seed: str = Field(default="", pattern="^[0-9a-f]*$")


class StoredFile(_Header):
    secrets: list[str] = []
    """The names of those that are concealed in it."""
    seconds: float | None = Field(default=None, ge=0, le=1e9)
    """How long its trial took."""
    snapshot: dict[str, str] | None = None
    """The `digests` of its scenario's snapshot, if that had one."""
    calls: list[RecordedCall] = []
    exchanges: list[_StoredExchange]


class Stale(Unanswerable):
    """A recording is missing, damaged or out of date, and recording it again would mend that."""


def recorded_form(request: RoutedRequest) -> tuple[str, Json]:
    """Return the `call` and the body under which a request is recorded and looked up."""
    whole = request.without_stream()
    body = {name: value for name, value in whole.body.items() if name not in whole.protocol.unrecorded_fields}
    return f"{whole.method} {whole.provider} {whole.path}", jsonable(body)


def stream_fields(request: RoutedRequest) -> Json:
    """Return the fields of a request that say how it wants its answer streamed."""
    whole = request.without_stream()
    return {name: value for name, value in request.body.items() if name not in whole.body}


def _changes_since(last: Json, request: Json) -> Json:
    """Return the `dropped`, `kept` and `request` fields that turn the last request into this one."""
    changed = {}
    kept = {}
    for name, value in request.items():
        if name in last and last[name] == value:
            continue
        if isinstance(value, list) and isinstance(last.get(name), list):
            kept[name] = _common_prefix_length(value, last[name])
            changed[name] = value[kept[name] :]
        else:
            changed[name] = value
    return {"dropped": [name for name in last if name not in request], "kept": kept, "request": changed}


def _common_prefix_length(first: list[Any], second: list[Any]) -> int:
    length = 0
    for first_item, second_item in zip(first, second, strict=False):
        if first_item != second_item:
            break
        length += 1
    return length


def _with_placeholders(secrets: Secrets, value: T) -> T:
    return secrets.replace(value, lambda secret, found: PLACEHOLDER if secret.is_from_environment else found)


@dataclass(frozen=True)
class Circumstances:
    """The time and the chance of a trial that is being recorded or replayed."""

    now: datetime
    """On the lease's clock."""
    instant: Instant | None = None
    """The time of the run, if the clock can be set."""
    start: datetime | None = None
    """The same, as the scenario's `clock` moves it."""
    seed: str = ""


@dataclass(frozen=True)
class RecordingFile:
    """Where a trial's recording is, and the command that makes it."""

    path: Path
    trial: Trial
    command: str

    @classmethod
    def of(cls, folder: Path, trial: Trial, options: Sequence[str]) -> "RecordingFile":
        """`options` are the flags that `orch run` needs to run this trial again."""
        name = f"{file_name(trial.agent)}.{trial.number}"
        if trial.overlay:
            name += "." + trial.overlay.partition(" ")[0]
        scenario_folder = path_for(folder, trial.scenario)

        # `record` would also record over a tool that has broken later in this trial, or in another one.
        flags = ["--agent", trial.agent, *options, "--model", "refresh"]
        if trial.scenario.startswith("-"):
            command = ["orch", "run", *flags, "--", trial.scenario]
        else:
            command = ["orch", "run", trial.scenario, *flags]
        return cls(scenario_folder / f"{name}.json", trial, shlex.join(command))

    def seed(self, inputs: InputFiles) -> str:
        """Return the seed that the recorded trial had. A file that cannot be used has none."""
        try:
            return read_recording(self, inputs).seed
        except Unanswerable:
            return ""

    def unusable(self, problem: str) -> Stale:
        """Return the error for a recording that cannot answer, with the command that records it again."""
        return Stale(f"the recording {shown(self.path)} {problem}\nTo record it:  {self.command}")


class Recording:
    """Collects a trial's exchanges, and writes them to its file."""

    def __init__(self, file: RecordingFile, secrets: Secrets, circumstances: Circumstances) -> None:
        self._file = file
        self._secrets = secrets
        self._exchanges: list[_StoredExchange] = []
        self._last_requests: dict[Speaker, Json] = {}
        self._circumstances = circumstances
        self._began = time.monotonic()
        self._lock = threading.Lock()

    def _concealed(self, value: T) -> T:
        return self._secrets.conceal(_with_placeholders(self._secrets, value))

    def add(self, request: RoutedRequest, reply: Reply) -> None:
        call, body, response = self._concealed((*recorded_form(request), jsonable(reply.body)))
        events = changed_events(reply.events, lambda data: self._concealed(jsonable(data)), request.protocol)
        with self._lock:
            changes = _changes_since(self._last_requests.get(request.by, {}), body)
            self._last_requests[request.by] = body
            self._exchanges.append(
                _StoredExchange(
                    by=request.by,
                    call=call,
                    **changes,
                    status=reply.status,
                    response=response,
                    streamed_with=stream_fields(request) if events else {},
                    events=[(event.name, event.data) for event in events],
                )
            )

    def save(self, calls: Sequence[Call] = (), snapshot: Mapping[str, str] | None = None) -> None:
        """`calls` are those of the trial, and `snapshot` holds the `digests` of its scenario's snapshot."""
        then = self._circumstances
        recorded_calls = self._concealed([RecordedCall.of(call) for call in calls])
        concealed = self._secrets.names_in([self._exchanges, recorded_calls])
        document = {
            "version": FORMAT_VERSION,
            **self._file.trial.model_dump(include={"scenario", "agent", "number"}),
            "recorded": then.now.replace(microsecond=0),
            "instant": asdict(then.instant) if then.instant else None,
            "start": then.start,
            "seed": then.seed,
            "seconds": round(time.monotonic() - self._began),
            "snapshot": snapshot,
            **({"secrets": concealed} if concealed else {}),
            "calls": [call.model_dump(exclude_defaults=True) for call in recorded_calls],
            "exchanges": [exchange.model_dump(exclude_defaults=True) for exchange in self._exchanges],
        }
        try:
            write_atomically(self._file.path, _as_text(jsonable(document)))
        except OSError as error:
            raise OrchError(
                f"the recording {shown(self._file.path)} cannot be written ({error.strerror}). "
                "Name another folder in orch.yaml:  model: {recordings: FOLDER}"
            ) from None


def _as_text(document: Json) -> str:
    """Return indented JSON in which each event has a single line, as a stream has hundreds."""
    marker = uuid.uuid4().hex
    lines = []
    for exchange in document["exchanges"]:
        if "events" in exchange:
            lines += [json.dumps(event, ensure_ascii=False) for event in exchange["events"]]
            exchange["events"] = [marker] * len(exchange["events"])
    between = json.dumps(document, indent=1, ensure_ascii=False).split(f'"{marker}"')
    return "".join(text + line for text, line in zip(between, [*lines, "\n"], strict=True))


def recorded_instants(contract: Contract, scenarios: Iterable[str], agents: Collection[str]) -> dict[Path, Instant]:
    """Return the instant of each of these recordings. One that cannot be read is reported when it is replayed."""
    folder = contract.repo / contract.file.model.recordings
    files = {}
    for scenario in scenarios:
        for path in sorted(path_for(folder, scenario).glob("*.json")):
            with suppress(InputError, ValueError), _from_its_copy(path, contract.inputs):
                header = _Header.model_validate_json(read_text(path))
                if header.agent in agents:
                    files[path] = header

    # Those that were made on real time have only their own. One day's share the first, and so need only one baseline.
    first_of_day: dict[date, datetime] = {}
    for recorded in sorted(header.recorded.astimezone(UTC) for header in files.values() if not header.instant):
        first_of_day.setdefault(recorded.date(), recorded)
    return {
        path: header.instant or Instant(first_of_day[header.recorded.astimezone(UTC).date()])
        for path, header in files.items()
    }


def _from_its_copy(path: Path, inputs: InputFiles) -> AbstractContextManager[object]:
    """A run copies the recordings as it begins. A program with an open project does not, as it may go on to record."""
    return inputs.in_use() if inputs.has_copy(inputs.located(path)) else nullcontext()


def read_recording(file: RecordingFile, inputs: InputFiles) -> StoredFile:
    try:
        with _from_its_copy(file.path, inputs):
            if not is_input(file.path):
                raise file.unusable("is missing")
            document = json.loads(read_text(file.path))
        if document["version"] > FORMAT_VERSION:
            raise Unanswerable(
                f"the recording {shown(file.path)} is of version {document['version']}, which needs a later orch. "
                f"Upgrade orch, or delete the file and record it with this one:  {file.command}"
            )
        return StoredFile.model_validate(document)
    except (InputError, ValueError, LookupError, TypeError, RecursionError) as error:
        cause = " ".join(str(error).splitlines()[:3])
        raise file.unusable(f"is damaged ({cause[:200]})") from None
