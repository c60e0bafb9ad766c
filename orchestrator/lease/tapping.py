"""The core's end of the taps on Python tools; `worker/taps.py` has the other."""

from collections.abc import Mapping, Sequence

from orchestrator.sandbox.channel import Channel
from orchestrator.worker import wire

from .endings import Ending, python_ending
from .recorder import Recorder, Ticket


class Taps:
    def __init__(self, recorder: Recorder, refusals: Mapping[str, Sequence[str]]) -> None:
        self.recording = False
        """Until the agent starts, a call is a set-up step's: it is let through, and not recorded."""
        self.killing = False
        """Set before orch kills the agent; whoever does that says how its open calls ended."""
        self._recorder = recorder
        self._refusals = refusals

    def serve(self, channel: Channel) -> None:
        """Answer one process. A call over the limit gets no answer, and so waits to be killed."""
        recorder = self._recorder
        tickets: list[Ticket | None] = []
        while line := channel.read_line():
            message = wire.decode(line)
            with recorder.busy:
                if "before" not in message:
                    if (ticket := tickets[message["after"]]) and not ticket.ended:
                        recorder.after(ticket, python_ending(message, self._refusals[ticket.tool]))
                elif not self.recording:
                    tickets.append(None)
                elif ticket := recorder.before(message["before"], message["args"]):
                    tickets.append(ticket)
                else:
                    continue
            channel.write(wire.encode({"id": len(tickets) - 1}))
        with recorder.busy:  # left open, its calls would soon seem to be over their time
            for ticket in tickets:
                if ticket and not ticket.ended and not self.killing:
                    recorder.after(ticket, Ending("crashed", detail="its process ended while this call was running"))
