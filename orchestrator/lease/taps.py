"""The core's end of the taps on Python tools; `worker/taps.py` has the other."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial

from orchestrator.records.data import Effect, Ending
from orchestrator.sandbox.channel import Channel
from orchestrator.values import jsonable
from orchestrator.worker import wire

from .endings import python_ending
from .recorder import Recorder, Ticket


class Taps:
    def __init__(self, recorder: Recorder, refusals: Callable[[str], Sequence[str]], blocked: list[str]) -> None:
        """`blocked` gains each address that a process tried in vain."""
        self._recorder = recorder
        self._refusals = refusals
        self._blocked = blocked

    def serve(self, channel: Channel) -> None:
        """Answer one process. A call over the limit gets no answer, and so waits to be killed."""
        recorder = self._recorder
        tickets: list[Ticket] = []

        def answer(effect: Effect | None = None, seed: str = "") -> None:
            fields = jsonable(asdict(effect)) if effect else None
            channel.write(wire.encode({"id": len(tickets) - 1, "effect": fields, "seed": seed}))

        while line := channel.read_line():
            message = wire.decode(line)
            if "blocked" in message:
                self._blocked.append(str(message["blocked"]))
                answer()
            elif "after" in message:
                ended = tickets[message["after"]]
                recorder.after_classifying(ended, partial(python_ending, message, self._refusals(ended.tool)))
                answer()
            else:
                ticket = recorder.before(message["before"], message["args"])
                if ticket:
                    tickets.append(ticket)
                    answer(ticket.effect, ticket.seed)
        if not recorder.ending_agent:  # left open, its calls would soon seem to be over their time
            recorder.abandon(Ending("crashed", detail="its process ended while this call was running"), tickets)
