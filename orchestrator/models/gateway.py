"""One trial's gateway, which answers as the providers would.

Every request passes the same steps, whoever makes it and wherever its reply comes from: the limits, the faults, the
source of replies, the recording and the meter. A live stream is passed on as it comes, and joined into a whole answer
for the meter. A recording keeps both forms. Where there is only a whole answer, as from a script, the gateway streams
that itself when it is asked to.

Requests are served on the threads of their connections, where an exception would only look like a dropped connection,
and so like the agent's failure. The gateway therefore keeps the first such trouble in `problem`, for the trial to read.
"""

import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from orchestrator.formats.shortening import start_of
from orchestrator.lease.lease import Lease
from orchestrator.plugin.models import ModelAnswer, ModelEvent, ModelPrompt, ModelProtocol, ModelRequest
from orchestrator.records.results import ModelTurn, Speaker
from orchestrator.sandbox.channel import Channel

from .events import decode_event, encode_event
from .exchange import Reply, ReplySource, RoutedRequest, Unanswerable
from .meter import Meter
from .outages import Attempt, Outages
from .providers import Upstream
from .recordings import Recording
from .replay import Replay
from .script import Script

_FAULT_ERRORS = {
    "model_rate_limited": (429, "rate limit reached"),
    "model_unavailable": (503, "the model is overloaded"),
}
_RETRY_AT_ONCE = {"retry-after-ms": "20"}  # SDKs heed this header, and would otherwise back off for seconds


@dataclass(frozen=True)
class _Exchange:
    """A request that is being answered."""

    request: RoutedRequest
    turn: ModelTurn
    began: float


class Gateway:
    def __init__(
        self,
        lease: Lease,
        upstreams: Mapping[str, Upstream],
        source: ReplySource,
        meter: Meter,
        recording: Recording | None,
    ) -> None:
        self.upstreams = upstreams
        self.source = source
        self.meter = meter
        self.recording = recording
        self.problem = ""
        """Why the trial cannot go on, through no fault of the agent's."""
        self.outages = Outages()
        self.offered: list[tuple[ModelTurn, ModelPrompt]] = []
        """The agent's turns with its model, each with the prompt that it sent."""
        self.last: RoutedRequest | None = None
        """The agent's latest completion request."""
        self._lease = lease
        self._prompts_by_answer: dict[str, ModelPrompt] = {}

    def serve(self, channel: Channel) -> None:
        """Answer the agent's requests on one connection from the sandbox."""
        from .serving import serve  # it imports h11, which an agent without a model never needs

        serve(channel, self.handle)

    @property
    def waited(self) -> float:
        return self.meter.waited

    def exceeded(self) -> str:
        """Return the reason why the agent must be stopped, or an empty string."""
        allowed = self._lease.limits.model_time
        if self.waited > allowed:
            self._keep_problem(f"the provider's answers took more than {allowed:g}s (limits.model_time)")
        return self.problem or self.meter.exceeded()

    def handle(self, provider: str, request: ModelRequest, by: Speaker = "agent") -> Reply:
        """Return the reply to a request. If there can be none, set `problem` and return an error."""
        if provider not in self.upstreams:
            return Reply.unrouted(404, f"orch's gateway has no provider {provider}. Use the base URL as it is given.")
        upstream = self.upstreams[provider]
        try:
            return self._handle(self._with_held_tools(upstream.route(request, by)))
        except Unanswerable as problem:
            self._keep_problem(str(problem))
        except Exception as error:
            self._keep_crash(error)
        return Reply(400, upstream.protocol.write_error(400, self.problem))

    def _with_held_tools(self, request: RoutedRequest) -> RoutedRequest:
        earlier = self._prompts_by_answer.get(request.prompt.tools_from)
        if earlier is None or not request.prompt.tools_from:
            return request
        return replace(request, held_tools=earlier.tools)

    def _keep_problem(self, problem: str) -> None:
        if not self.problem:
            self.problem = problem

    def _keep_crash(self, error: Exception) -> None:
        self._keep_problem(f"a fault in orch's gateway: {type(error).__name__}: {error}")

    def _handle(self, request: RoutedRequest) -> Reply:
        began = time.monotonic()
        recorder = self._lease.recorder
        fault = None
        if _is_agent_completion(request):
            fault = recorder.injector.model_fault(self.meter.admit())
        if request.by == "agent":
            reason = self.exceeded()
            if reason:
                return request.error(400, f"orch is stopping the agent: {reason}")
        if self.recording and not request.is_completion and request.protocol.is_streamed(request):
            raise Unanswerable(
                f"orch cannot record a streamed {request.method} {request.path}. Ask without a stream, or run live."
            )
        if _is_agent_completion(request):
            self.last = request

        turn = ModelTurn(by=request.by, turn=recorder.turn, model=request.protocol.model_name(request), fault=fault)
        turn.started = round(began - recorder.began, 4)
        exchange = _Exchange(request, turn, began)
        if fault in _FAULT_ERRORS:
            reply = replace(request.error(*_FAULT_ERRORS[fault]), headers=_RETRY_AT_ONCE)
            self._note(exchange, reply)
            return reply
        return self._ask_source(exchange)

    def _ask_source(self, exchange: _Exchange) -> Reply:
        request = exchange.request
        garbles = exchange.turn.fault is not None  # only a whole answer can be garbled
        attempt = self.outages.begin(request, exchange.turn.turn)
        with self.meter.waiting():
            reply = self.source.reply(request.without_stream() if garbles else request)
        if reply.stream and request.is_completion:
            return replace(reply, stream=self._relay(exchange, attempt, reply.stream))

        self._record(request, reply)
        attempt.end(reply)
        is_answer = request.is_completion and reply.status == 200
        if is_answer and garbles:
            reply = self._garble(exchange, reply)
        self._note(exchange, reply)
        if is_answer and request.protocol.is_streamed(request):
            events = reply.events or request.protocol.split_answer(reply.body, request)
            blocks = [encode_event(event) for event in events]
            return replace(reply, stream=(block for block in blocks))
        return reply

    def _note(self, exchange: _Exchange, reply: Reply) -> None:
        """Add the exchange to the trial's turns."""
        exchange.turn.seconds = round(time.monotonic() - exchange.began, 4)
        self.meter.note(exchange.request, reply, exchange.turn)
        request = exchange.request
        if _is_agent_completion(request):
            self.offered.append((exchange.turn, request.prompt))
            if reply.status == 200:
                self._prompts_by_answer[request.protocol.read_answer(reply.body).id] = request.prompt

    def _record(self, request: RoutedRequest, reply: Reply) -> None:
        if self.recording and not request.is_provider_failure(reply):
            self.recording.add(request, reply)

    def _garble(self, exchange: _Exchange, reply: Reply) -> Reply:
        """Carry out the fault `model_malformed`, by cutting short the arguments of the answer's first call."""
        protocol = exchange.request.protocol
        answer = protocol.read_answer(reply.body)
        if not answer.calls:
            exchange.turn.fault = None
            return reply
        if isinstance(self.source, Script):
            self.source.repeat_last_step()
        cut_short = answer.calls[0].arguments.rstrip()[:-1] or "{"
        if isinstance(self.source, Replay) and self.source.version == 1:
            # Its agent was given an answer that was written anew, and its later requests repeat that one.
            body = ModelProtocol.replace_arguments(protocol, reply.body, cut_short, exchange.request)
        else:
            body = protocol.replace_arguments(reply.body, cut_short, exchange.request)
        return replace(reply, body=body, events=())

    def _relay(
        self, exchange: _Exchange, attempt: Attempt, stream: Generator[bytes, None, None]
    ) -> Generator[bytes, None, None]:
        """Pass on a live stream as it comes.

        Its end is held back until the exchange has been noted, so that the exchange comes before whatever the agent
        does next. If the agent leaves early, the server closes this generator at the `yield` in the loop.
        """
        events: list[ModelEvent] = []
        held_back: list[bytes] = []
        try:
            with closing(stream), self.meter.waiting():
                for block in stream:
                    attempt.note_activity()
                    event = decode_event(block)
                    if event:
                        events.append(event)
                    if held_back or (event and exchange.request.protocol.ends_answer(event)):
                        held_back.append(block)
                    else:
                        yield block
        except GeneratorExit:
            self._end_stream(exchange, attempt, events, agent_left=True)
            raise
        except Exception as error:
            self._keep_crash(error)
        else:
            self._end_stream(exchange, attempt, events, agent_left=False)
        yield from held_back

    def _end_stream(
        self, exchange: _Exchange, attempt: Attempt, events: Sequence[ModelEvent], agent_left: bool
    ) -> None:
        request = exchange.request
        try:
            if request.protocol.is_complete(events):
                reply = Reply(200, request.protocol.join_events(events), events=events)
            elif not agent_left:
                reply = request.error(502, f"the stream broke off: {start_of(_last_error(events), 300)}")
            elif attempt.is_flowing:
                reply = _partial_reply(request, events)
            else:
                return  # The agent gave up on a stalled stream. The attempt stays open, which marks it as an outage.
            self._note(exchange, reply)
            self._record(request, reply)
            attempt.end(reply)  # last, because the trial waits only for this
        except Exception as error:
            self._keep_crash(error)


def _is_agent_completion(request: RoutedRequest) -> bool:
    """Return True for the requests that limits count and faults strike."""
    return request.by == "agent" and request.is_completion


def _last_error(events: Sequence[ModelEvent]) -> str:
    for event in reversed(events):
        if "error" in str(event.data):
            return str(event.data)
    return "it has no end"


def _partial_reply(request: RoutedRequest, events: Sequence[ModelEvent]) -> Reply:
    """Return the answer as far as it had come when the agent chose to leave the stream."""
    body = request.protocol.join_events(events)
    if request.is_answered_by(body):
        return Reply(200, body)
    return Reply(200, request.protocol.write_answer(ModelAnswer(), request))
