"""The core's end of the taps on Python tools; `worker/taps.py` has the other."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial

from orchestrator.records.data import Ending
from orchestrator.sandbox.channel import Channel
from orchestrator.values import jsonable
from orchestrator.worker import wire

from .endings import python_ending
from .recorder import Recorder, Ticket


class Taps:
    def __init__(self, recorder: Recorder, refusals: Callable[[str], Sequence[str]], blocked: list[str]) -> None:
        self.killing = False
        """Set before orch kills the agent; whoever does that says how its open calls ended."""
        self._recorder = recorder
        self._refusals = refusals
        self._blocked = blocked

    def serve(self, channel: Channel) -> None:
        """Answer one process. A call over the limit gets no answer, and so waits to be killed."""
        recorder = self._recorder
        tickets: list[Ticket] = []
        while line := channel.read_line():
            message = wire.decode(line)
            if "blocked" in message:
                self._blocked.append(str(message["blocked"]))
            elif "after" in message:
                ended = tickets[message["after"]]
                recorder.judge(ended, partial(python_ending, message, self._refusals(ended.tool)))
            elif ticket := recorder.before(message["before"], message["args"]):
                tickets.append(ticket)
            else:
                continue
            effect = tickets[-1].effect if "before" in message else None
            channel.write(wire.encode({"id": len(tickets) - 1, "effect": effect and jsonable(asdict(effect))}))
        if not self.killing:  # left open, its calls would soon seem to be over their time
            recorder.abandon(Ending("crashed", detail="its process ended while this call was running"), tickets)
