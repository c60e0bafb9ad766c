"""The core's end of the taps on Python tools; `worker/taps.py` has the other."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from orchestrator.records.data import Call, Effect, Ending
from orchestrator.sandbox.channel import Channel
from orchestrator.values import jsonable
from orchestrator.worker import wire

from .endings import python_ending
from .hindrances import Missing
from .recorder import Recorder, Ticket
from .start_up import StartUps


class Taps:
    def __init__(
        self, recorder: Recorder, refusals: Callable[[str], Sequence[str]], blocked: list[str], start_ups: StartUps
    ) -> None:
        """`blocked` gains each address that a process tried in vain."""
        self._recorder = recorder
        self._refusals = refusals
        self._start_ups = start_ups
        self._blocked = blocked

    def serve(self, channel: Channel) -> None:
        """Answer one process. A call over the limit gets no answer, and so waits to be killed."""
        recorder = self._recorder
        tickets: list[Ticket] = []
        import_beginning = None

        def answer(effect: Effect | None = None, seed: str = "") -> None:
            fields = jsonable(asdict(effect)) if effect else None
            channel.write(wire.encode({"id": len(tickets) - 1, "effect": fields, "seed": seed}))

        while line := channel.read_line():
            message = wire.decode(line)
            if "note" in message:
                self._take_note(message)
                answer()
            elif "returned" in message:
                number = message["returned"]
                recorder.await_large_result(None if number is None else tickets[number])
                answer()
            elif message.get("import") == "begins":
                import_beginning = self._start_ups.begin(message["in_call"])
                answer()
            elif message.get("import") == "ends":
                self._start_ups.end(import_beginning)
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

    def _take_note(self, message: Mapping[str, Any]) -> None:
        recorder = self._recorder
        hindrances = recorder.hindrances
        subject = str(message["name"])
        match message["note"]:
            case "blocked":
                self._blocked.append(subject)
            case "reached":  # it was a server of the agent's own, which had not yet come up
                for addresses in (self._blocked, hindrances.models, hindrances.possible_models):
                    addresses[:] = [address for address in addresses if address != subject]
            case "model":
                hindrances.models.append(subject)
            case "possible_model":
                hindrances.possible_models.append(subject)
            case "module" | "setting" as kind if recorder.recording:
                hindrances.missing.append(Missing(kind, subject, message["where"], len(recorder.calls)))
            case "rejected" if recorder.recording:
                call = Call(subject, message["args"], "refused", detail=message["detail"], code="rejected")
                started = round(time.monotonic() - recorder.began, 4)
                hindrances.rejected_calls.append(replace(call, turn=recorder.turn, started=started))
