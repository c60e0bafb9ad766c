"""One trial's gateway. Every request passes the same steps: limits, faults, the source, the meter and the recording."""

import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import replace

from orchestrator.lease.lease import Lease
from orchestrator.records.results import ModelTurn
from orchestrator.sandbox.channel import Channel

from .events import decode_event, encode_event
from .exchange import Ask, Reply, Source, Unanswerable
from .meter import Meter
from .outages import Attempt, Outages
from .protocols import Answer, Dialect, Event, Prompt
from .providers import Upstream
from .recordings import Recording
from .script import Script

_INJECTED = {"model_rate_limited": (429, "rate limit reached"), "model_unavailable": (503, "the model is overloaded")}
_SOON = {"retry-after-ms": "20"}  # the SDKs heed it, and would otherwise back off for seconds


class Gateway:
    def __init__(
        self, lease: Lease, upstreams: Mapping[str, Upstream], source: Source, meter: Meter, recording: Recording | None
    ) -> None:
        self.upstreams, self.source, self.meter, self.recording = upstreams, source, meter, recording
        self.problem = ""
        """Why the trial cannot go on, through no fault of the agent's."""
        self.outages = Outages()
        self.offered: list[tuple[ModelTurn, Prompt]] = []
        """The agent's exchanges, each with what it offered."""
        self.last: Ask | None = None
        self._lease = lease

    def serve(self, channel: Channel) -> None:
        from .serving import serve

        serve(channel, self.handle)

    @property
    def waited(self) -> float:
        return self.meter.waited

    def exceeded(self) -> str:
        if self.waited > (most := self._lease.limits.model_time):
            self.problem = self.problem or f"the provider's answers took more than {most:g}s (limits.model_time)"
        return self.problem or self.meter.exceeded()

    def handle(self, ask: Ask) -> Reply:
        if ask.provider not in self.upstreams:
            return Reply.error(404, f"orch's gateway has no provider {ask.provider}. Use the base URL as it is given.")
        try:
            return self._handle(ask)
        except Unanswerable as problem:
            self.problem = self.problem or str(problem)
        except Exception as error:  # on a connection's thread it would only look like a dropped connection
            self.problem = self.problem or f"a fault in orch's gateway: {type(error).__name__}: {error}"
        return Reply.error(400, self.problem)

    def _handle(self, ask: Ask) -> Reply:
        recorder, began = self._lease.recorder, time.monotonic()
        counted = ask.by == "agent" and ask.dialect
        fault = recorder.injector.model_fault(self.meter.admit()) if counted else None
        if ask.by == "agent" and (passed := self.exceeded()):
            return Reply.error(400, f"orch is stopping the agent: {passed}")
        if self.recording and ask.body.get("stream") and not ask.dialect:
            raise Unanswerable(
                f"orch cannot record a streamed {ask.method} {ask.path}. Ask without a stream, or run live."
            )
        self.last = ask if counted else self.last
        turn = ModelTurn(by=ask.by, turn=recorder.turn, model=str(ask.body.get("model") or ""), fault=fault)
        turn.started = round(began - recorder.began, 4)

        def note(reply: Reply) -> None:
            turn.seconds = round(time.monotonic() - began, 4)
            self.meter.note(ask, reply, turn)
            self.offered += [(turn, ask.prompt)] if counted else []

        def keep(reply: Reply) -> None:
            if self.recording and not reply.is_providers_failure:
                self.recording.add(ask, reply)
            attempt.end(reply)

        def streamed(reply: Reply) -> None:
            note(reply)  # first, as the trial waits only for the attempt to end
            keep(reply)

        if fault in _INJECTED:
            note(reply := replace(Reply.error(*_INJECTED[fault]), headers=_SOON))
            return reply
        whole = {key: value for key, value in ask.body.items() if key not in ("stream", "stream_options")}
        attempt = (self.outages if ask.by == "agent" else Outages()).begin(ask, turn.turn)
        with self.meter.waiting():
            reply = self.source.reply(replace(ask, body=whole) if fault else ask)
        if reply.stream and ask.dialect:
            return replace(reply, stream=self._relayed(ask, ask.dialect, reply.stream, attempt, streamed))
        keep(reply)
        if ask.dialect and reply.status == 200:
            reply = self._garbled(ask, ask.dialect, reply, turn) if fault else reply
        note(reply)
        if ask.dialect and reply.status == 200 and ask.body.get("stream"):
            return replace(reply, stream=(encode_event(one) for one in ask.dialect.events(reply.body, ask.body)))
        return reply

    def _garbled(self, ask: Ask, dialect: Dialect, reply: Reply, turn: ModelTurn) -> Reply:
        answer = dialect.answer(reply.body)
        if not answer.calls:
            turn.fault = None
            return reply
        if isinstance(self.source, Script):
            self.source.take_back()
        cut = replace(answer.calls[0], arguments=answer.calls[0].arguments.rstrip()[:-1] or "{")
        return replace(reply, body=dialect.body(replace(answer, calls=[cut, *answer.calls[1:]]), ask.body))

    def _relayed(
        self,
        ask: Ask,
        dialect: Dialect,
        stream: Generator[bytes, None, None],
        attempt: Attempt,
        done: Callable[[Reply], None],
    ) -> Generator[bytes, None, None]:
        """The end is held back until the exchange has been noted, so that it comes before what the agent does next."""
        events: list[Event] = []
        held: list[bytes] = []
        left = True
        try:
            with closing(stream), self.meter.waiting():
                for block in stream:
                    attempt.hear()
                    events.append(decode_event(block))
                    if held or dialect.is_last(events[-1]):
                        held.append(block)
                    else:
                        yield block
            left = False
        finally:
            if (body := dialect.assemble(events)) is not None:
                done(Reply(200, body))
            elif not left:
                said = next((str(data) for _, data in reversed(events) if "error" in str(data)), "it has no end")
                done(Reply.error(502, f"the stream broke off: {said[:300]}"))
            elif attempt.is_flowing:
                part = dialect.so_far(events)
                done(Reply(200, part if ask.is_answered_by(part) else dialect.body(Answer(), ask.body)))
        yield from held
