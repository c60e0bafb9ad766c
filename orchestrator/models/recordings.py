"""Recordings, which are one readable file for each trial, at FOLDER/SCENARIO/AGENT.NUMBER.json.

Each request repeats the whole history, so an exchange holds only what its request changes in the same speaker's last
one. Requests are kept in the form that asks for no stream, and answers are kept whole, so a recording replays whether
or not the agent streams. Headers are never kept.

Nor are secrets. One from the user's environment becomes the placeholder, which is what the agent has in its place in a
replay. Any other is concealed under its name, and a replay puts in the value that the name has then.
"""

import json
import shlex
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, TypeVar

from pydantic import AwareDatetime, BaseModel, Field

from orchestrator.contract.document import shown
from orchestrator.contract.load import Contract
from orchestrator.contract.secrets import secrets_of, settings_named
from orchestrator.errors import InputError, OrchError
from orchestrator.formats.file_names import file_name, path_for
from orchestrator.formats.input_files import InputFiles, is_input
from orchestrator.formats.secrets import Secrets
from orchestrator.formats.text import read_text
from orchestrator.lease.programs import PLACEHOLDER
from orchestrator.records.instant import Instant
from orchestrator.records.results import Speaker, Trial
from orchestrator.sandbox.disk import write_atomically
from orchestrator.values import jsonable

from .drift import Drift
from .exchange import Json, Reply, RoutedRequest, Unanswerable
from .volatile import ClockShift

T = TypeVar("T")

FORMAT_VERSION = 1
# Besides odd characters, this finds a dot that follows a dot, a leading dot, and a trailing dot or space.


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


class _StoredFile(_Header):
    secrets: list[str] = []
    """The names of those that are concealed in it."""
    exchanges: list[_StoredExchange]


def _recorded_form(request: RoutedRequest) -> tuple[str, Json]:
    """Return the `call` and the body under which a request is recorded and looked up."""
    whole = request.without_stream()
    body = {name: value for name, value in whole.body.items() if name not in whole.protocol.unrecorded_fields}
    return f"{whole.method} {whole.provider} {whole.path}", jsonable(body)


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

        flags = ["--agent", trial.agent, *options, "--model", "record"]
        if trial.scenario.startswith("-"):
            command = ["orch", "run", *flags, "--", trial.scenario]
        else:
            command = ["orch", "run", trial.scenario, *flags]
        return cls(scenario_folder / f"{name}.json", trial, shlex.join(command))

    def seed(self, inputs: InputFiles) -> str:
        """Return the seed that the recorded trial had. A file that cannot be used has none."""
        try:
            return _read_file(self, inputs).seed
        except Unanswerable:
            return ""

    def unusable(self, problem: str) -> Unanswerable:
        """Return the error for a recording that cannot answer, with the command that records it again."""
        return Unanswerable(f"the recording {shown(self.path)} {problem}\nTo record it:  {self.command}")


class Recording:
    """Collects a trial's exchanges, and writes them to its file."""

    def __init__(self, file: RecordingFile, secrets: Secrets, circumstances: Circumstances) -> None:
        self._file = file
        self._secrets = secrets
        self._exchanges: list[_StoredExchange] = []
        self._last_requests: dict[Speaker, Json] = {}
        self._circumstances = circumstances
        self._lock = threading.Lock()

    def add(self, request: RoutedRequest, reply: Reply) -> None:
        exchange = (*_recorded_form(request), jsonable(reply.body))
        call, body, response = self._secrets.conceal(_with_placeholders(self._secrets, exchange))
        with self._lock:
            changes = _changes_since(self._last_requests.get(request.by, {}), body)
            self._last_requests[request.by] = body
            self._exchanges.append(
                _StoredExchange(by=request.by, call=call, **changes, status=reply.status, response=response)
            )

    def save(self) -> None:
        then = self._circumstances
        concealed = self._secrets.names_in(self._exchanges)
        document = {
            "version": FORMAT_VERSION,
            **self._file.trial.model_dump(include={"scenario", "agent", "number"}),
            "recorded": then.now.replace(microsecond=0),
            "instant": asdict(then.instant) if then.instant else None,
            "start": then.start,
            "seed": then.seed,
            **({"secrets": concealed} if concealed else {}),
            "exchanges": [exchange.model_dump(exclude_defaults=True) for exchange in self._exchanges],
        }
        text = json.dumps(jsonable(document), indent=1, ensure_ascii=False)
        try:
            write_atomically(self._file.path, text + "\n")
        except OSError as error:
            raise OrchError(
                f"the recording {shown(self._file.path)} cannot be written ({error.strerror}). "
                "Name another folder in orch.yaml:  model: {recordings: FOLDER}"
            ) from None


@dataclass(frozen=True, eq=False)
class _RecordedExchange:
    """A stored exchange with its request made whole again."""

    by: Speaker
    call: str
    request: Json
    status: int
    response: Json


class Replay:
    """Answers each request with the unused recorded exchange that matches it."""

    def __init__(
        self,
        file: RecordingFile,
        contract: Contract,
        is_in_repo: Callable[[str], bool],
        circumstances: Circumstances,
    ) -> None:
        """`is_in_repo` is as for `Drift`. A file that cannot be used raises `Unanswerable`."""
        stored = _read_file(file, contract.inputs)
        self._secrets = secrets_of(contract)
        self._file = file
        is_at_its_time = bool(stored.start and circumstances.start)
        if is_at_its_time and stored.start != circumstances.start:
            raise file.unusable(
                f"is out of date: it is from {stored.start}, and the scenario's clock now gives {circumstances.start}"
            )
        shift = ClockShift(stored.recorded, circumstances.now, is_at_its_time)
        self._drift = Drift(shift, contract.file.model.ignore, is_in_repo)
        revealed = settings_named(contract, stored.secrets).reveal(_whole_exchanges(stored, file))
        self._unused = [self._comparable(exchange) for exchange in revealed]
        self._lock = threading.Lock()

    def _comparable(self, exchange: _RecordedExchange) -> _RecordedExchange:
        """Requests are compared with their secrets hidden, so that a difference can be shown."""
        call, request = self._secrets.hide((exchange.call, exchange.request))
        return replace(exchange, call=call, request=request)

    def reply(self, request: RoutedRequest) -> Reply:
        call, body = self._secrets.hide(_recorded_form(request))
        with self._lock:
            unused = [exchange for exchange in self._unused if exchange.by == request.by]
            # Requests that were made at once may come in another order, so try them all, exact matches first.
            for exchange in sorted(unused, key=lambda exchange: exchange.request != body):
                if exchange.call == call and self._drift.matches(exchange.request, body):
                    return self._use(exchange, request)

        if not unused:
            raise self._file.unusable(f"has no answer left for the {request.by}, which now asks more than it did")
        expected = unused[0]
        difference = self._drift.difference({"call": expected.call, **expected.request}, {"call": call, **body})
        raise self._file.unusable(f"is out of date: the {request.by}'s request differs at {difference}")

    def _use(self, exchange: _RecordedExchange, request: RoutedRequest) -> Reply:
        self._unused.remove(exchange)
        if exchange.status == 200 and not request.is_answered_by(exchange.response):
            raise self._file.unusable("is damaged (a `response` has no answer in it)")
        return Reply(exchange.status, self._drift.rewritten(exchange.response))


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


def _read_file(file: RecordingFile, inputs: InputFiles) -> _StoredFile:
    try:
        with _from_its_copy(file.path, inputs):
            if not is_input(file.path):
                raise file.unusable("is missing")
            document = json.loads(read_text(file.path))
        if document["version"] > FORMAT_VERSION:
            raise file.unusable(f"is of version {document['version']}, which needs a later orch")
        return _StoredFile.model_validate(document)
    except (InputError, ValueError, LookupError, TypeError, RecursionError) as error:
        cause = " ".join(str(error).splitlines()[:3])
        raise file.unusable(f"is damaged ({cause[:200]})") from None


def _whole_exchanges(stored: _StoredFile, file: RecordingFile) -> list[_RecordedExchange]:
    exchanges = []
    last_requests: dict[Speaker, Json] = {}
    for exchange in stored.exchanges:
        try:
            request = exchange.whole_request(last_requests.get(exchange.by, {}))
        except (KeyError, TypeError) as error:
            raise file.unusable(f"is damaged (`kept` of {error})") from None
        last_requests[exchange.by] = request
        exchanges.append(_RecordedExchange(exchange.by, exchange.call, request, exchange.status, exchange.response))
    return exchanges
