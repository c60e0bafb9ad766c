"""Answers a trial's requests from its recording, and says why when the recording no longer fits."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from orchestrator.contract.document import shown
from orchestrator.contract.load import Contract
from orchestrator.contract.secrets import secrets_of, settings_named
from orchestrator.plugin.models import ModelEvent, ModelPrompt, ModelRequest
from orchestrator.records.data import Call
from orchestrator.records.results import Speaker

from .changed_tools import ChangedResult, Pinned, RecordedCall, called_as_recorded, changed_calls, changed_messages
from .drift import Drift
from .exchange import Json, Reply, RoutedRequest, Unanswerable
from .fitting import offered_name
from .ordering import with_sorted_lists
from .recordings import Circumstances, RecordingFile, Stale, StoredFile, read_recording, recorded_form, stream_fields
from .stream_text import changed_events
from .unseeded import UnseededIds
from .volatile import ClockShift

# A time may be cut to the minute, or be from the build of the baseline, which does not always take equally long.
_LEAST_SLACK = timedelta(minutes=3)


@dataclass(frozen=True)
class ToolEvidence:
    """What a replay knows of the tools, apart from what the agent tells its model."""

    calls: Callable[[], Sequence[Call]] = list
    """Returns the trial's calls so far."""
    solutions_calls: Sequence[Call] = ()
    pinned: Pinned = field(default_factory=Pinned)
    saved: Callable[[], object] = dict
    """Returns the values that the set-up has saved."""


_NO_EVIDENCE = ToolEvidence()


@dataclass(frozen=True, eq=False)
class _RecordedExchange:
    """A stored exchange with its request made whole again."""

    by: Speaker
    call: str
    request: Json
    status: int
    response: Json
    streamed_with: Json
    events: list[ModelEvent]


class Replay:
    """Answers each request with the unused recorded exchange that matches it."""

    def __init__(
        self,
        file: RecordingFile,
        contract: Contract,
        is_in_repo: Callable[[str], bool],
        circumstances: Circumstances,
        tools: ToolEvidence = _NO_EVIDENCE,
        goes_on: bool = False,
    ) -> None:
        """`is_in_repo` is as for `Drift`. A file that cannot be used raises `Unanswerable`.

        With `goes_on`, a request that differs still gets the next answer, so that an edited prompt does not hide a
        tool that has changed later in the trial. Such a trial must be thrown away if `needs_recording`.
        """
        stored = read_recording(file, contract.inputs)
        self.version = stored.version
        self._secrets = secrets_of(contract)
        self._file = file
        self._tools = tools
        self._goes_on = goes_on
        self._contract_tools = list(contract.file.tools)
        self._snapshot_then = stored.snapshot
        is_at_its_time = bool(stored.start and circumstances.start)
        if is_at_its_time and stored.start != circumstances.start:
            raise file.unusable(
                f"is out of date: it is from {stored.start}, and the scenario's clock now gives {circumstances.start}"
            )
        is_unseeded = None
        if is_at_its_time and stored.seed and stored.seed == circumstances.seed:
            is_unseeded = UnseededIds(tools.calls, tools.solutions_calls, tools.saved)
        shift = _clock_shift(stored, circumstances, is_at_its_time)
        self._drift = Drift(shift, contract.file.model.ignore, is_in_repo, is_unseeded)

        exchanges, calls = settings_named(contract, stored.secrets).reveal(
            (_whole_exchanges(stored, file), stored.calls)
        )
        self._unused = [self._comparable(exchange) for exchange in exchanges]
        self._recorded_calls = self._secrets.hide(calls)
        self._unchanged_calls = 0
        """How many calls the trial had made when the agent's model was last given the results that it was before."""
        self._tools_by_call: dict[str, str] = {}
        self._is_stale = False
        self._has_unaccepted_change = False
        self._lock = threading.Lock()

    @property
    def needs_recording(self) -> bool:
        """True if the recording was found to be stale, and not because of a change that nobody has accepted."""
        return self._is_stale and not self._has_unaccepted_change

    def _comparable(self, exchange: _RecordedExchange) -> _RecordedExchange:
        """Requests are compared with their secrets hidden, so that a difference can be shown."""
        call, request = self._secrets.hide((exchange.call, exchange.request))
        return replace(exchange, call=call, request=request)

    def reply(self, request: RoutedRequest) -> Reply:
        call, body = self._secrets.hide(recorded_form(request))
        with self._lock:
            try:
                exchange = self._matching(request, call, body) or self._despite_a_difference(request, call, body)
                return self._use(exchange, request)
            except Stale:
                self._is_stale = True
                raise

    def _matching(self, request: RoutedRequest, call: str, body: Json) -> _RecordedExchange | None:
        unordered = request.protocol.unordered_fields
        wanted = with_sorted_lists(body, unordered)
        candidates = [exchange for exchange in self._unused if (exchange.by, exchange.call) == (request.by, call)]
        # Requests that were made at once may come in another order, so try them all, exact matches first.
        for exchange in sorted(candidates, key=lambda exchange: exchange.request != body):
            if self._drift.matches(with_sorted_lists(exchange.request, unordered), wanted):
                if request.by == "agent" and request.is_completion:
                    self._unchanged_calls = len(self._tools.calls())
                return exchange
        return None

    def _despite_a_difference(self, request: RoutedRequest, call: str, body: Json) -> _RecordedExchange:
        """Raise the reason why no exchange matches. With `goes_on`, return the one that was due, if that is safe."""
        self._is_stale = True
        unused = [exchange for exchange in self._unused if exchange.by == request.by]
        expected = next((exchange for exchange in unused if exchange.call == call), None)
        changes = self._changed_results(request, expected, body)
        for change in changes:
            if not self._tools.pinned.has_accepted(change.tool, self._snapshot_then):
                self._has_unaccepted_change = True
                advice = self._tools.pinned.advice(change.tool, self._snapshot_then)
                raise Unanswerable(f"{self._describe(change)}\n{advice}")
        if self._goes_on and expected:
            return expected

        if changes:
            raise Stale(
                f"{self._describe(changes[0])}\nThe snapshot {self._tools.pinned.path} has accepted a change in "
                f"{changes[0].tool}. If that is this one, run again with:  --model refresh"
            )
        if not unused:
            raise self._file.unusable(f"has no answer left for the {request.by}, which now asks more than it did")
        expected = expected or unused[0]
        unordered = request.protocol.unordered_fields
        difference = self._drift.difference(
            {"call": expected.call, **with_sorted_lists(expected.request, unordered)},
            {"call": call, **with_sorted_lists(body, unordered)},
        )
        raise self._file.unusable(f"is out of date: the {request.by}'s request differs at {difference}")

    def _describe(self, change: ChangedResult) -> str:
        return (
            f"the recording {shown(self._file.path)} is out of date, because the result of the tool {change.tool} "
            f"has changed. It differs at {change.difference}"
        )

    def _changed_results(
        self, request: RoutedRequest, expected: _RecordedExchange | None, body: Json
    ) -> list[ChangedResult]:
        present_calls = self._secrets.hide([RecordedCall.of(call) for call in self._tools.calls()])
        in_messages: list[ChangedResult] = []
        # For these tools, another result in the messages need not be the tool's doing.
        explained = called_as_recorded(self._recorded_calls, present_calls, self._drift)
        if expected and request.is_completion:
            recorded, present = (_prompt_of(request, own) for own in (expected.request, body))
            in_messages = list(changed_messages(recorded, present, self._tools_by_call, self._drift))
            if not in_messages and _ends_with_same_call(recorded, present):
                self._unchanged_calls = len(present_calls)  # what else a result holds never reaches the model
            with_calls = {call.tool for call in self._recorded_calls}
            explained |= {tool for tool in with_calls if _schema_of(tool, recorded) != _schema_of(tool, present)}

        skipped = set()
        if request.by != "judge":  # who is shown every result in full
            # A request may match before a result has been passed on, and one of the agent's own calls can go anywhere.
            passed_on = set(self._tools_by_call.values()) - {change.tool for change in in_messages}
            earlier_calls = present_calls[: self._unchanged_calls]
            skipped = {number for number, call in enumerate(earlier_calls) if call.tool in passed_on}
        in_calls = changed_calls(self._recorded_calls, present_calls, self._drift, skipped)
        return [*in_calls, *(change for change in in_messages if change.tool not in explained)]

    def _use(self, exchange: _RecordedExchange, request: RoutedRequest) -> Reply:
        self._unused.remove(exchange)
        is_answer = exchange.status == 200 and request.is_completion
        if is_answer and not request.is_answered_by(exchange.response):
            raise self._file.unusable("is damaged (a `response` has no answer in it)")
        body = self._drift.rewritten(exchange.response)
        if not is_answer:
            return Reply(exchange.status, body)

        own_names = {offered_name(name, request.prompt): name for name in self._contract_tools}
        for call in request.protocol.read_answer(body).calls:
            self._tools_by_call[call.id] = own_names.get(call.name, call.name)
        if not exchange.events or exchange.streamed_with != stream_fields(request):
            return Reply(200, body)
        if not request.protocol.is_complete(exchange.events):
            raise self._file.unusable("is damaged (the `events` of an answer have no end)")
        events = changed_events(exchange.events, self._drift.rewritten, request.protocol)
        # What the agent is sent must be what its trial shows, also if only one of the two forms has been edited.
        return Reply(200, request.protocol.join_events(events) if events else body, events=events)


def _prompt_of(request: RoutedRequest, body: Json) -> ModelPrompt:
    ordered = with_sorted_lists(body, request.protocol.unordered_fields)
    return request.protocol.read_prompt(ModelRequest(request.path, ordered))


def _schema_of(tool: str, prompt: ModelPrompt) -> object:
    return prompt.tools.get(offered_name(tool, prompt) or tool)


def _ends_with_same_call(recorded: ModelPrompt, present: ModelPrompt) -> bool:
    """Return True if the last message of both is the result of the same call."""
    if not recorded.messages or not present.messages or present.messages[-1].call_id is None:
        return False
    return recorded.messages[-1].call_id == present.messages[-1].call_id


def _clock_shift(stored: StoredFile, circumstances: Circumstances, is_at_its_time: bool) -> ClockShift:
    shift = ClockShift(stored.recorded, circumstances.now, is_at_its_time)
    if not is_at_its_time or stored.seconds is None:
        return shift
    # Both trials began at the same instant, so their clocks are no further apart than the two have lasted.
    began = time.monotonic()
    known = _LEAST_SLACK + abs(circumstances.now - stored.recorded) + timedelta(seconds=stored.seconds)
    return replace(shift, slack=lambda: known + timedelta(seconds=time.monotonic() - began))


def _whole_exchanges(stored: StoredFile, file: RecordingFile) -> list[_RecordedExchange]:
    exchanges = []
    last_requests: dict[Speaker, Json] = {}
    for exchange in stored.exchanges:
        try:
            request = exchange.whole_request(last_requests.get(exchange.by, {}))
        except (KeyError, TypeError) as error:
            raise file.unusable(f"is damaged (`kept` of {error})") from None
        last_requests[exchange.by] = request
        events = [ModelEvent(data, name) for name, data in exchange.events]
        exchanges.append(
            _RecordedExchange(
                exchange.by, exchange.call, request, exchange.status, exchange.response, exchange.streamed_with, events
            )
        )
    return exchanges
