"""The core's end of the wait for background work; `worker/background.py` has the other."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from orchestrator.errors import WorldUnavailable
from orchestrator.sandbox.channel import Channel
from orchestrator.worker import wire

from .processes import Died, OverLimit, deadline
from .programs import Programs

_TIME_TO_ANSWER = 5.0


@dataclass(frozen=True)
class Unfinished:
    """Background work that outlasted the wait for it."""

    tool: str
    """The tool that started it; empty if that is not known."""
    what: str


@dataclass
class _Process:
    channel: Channel
    world: str
    """The world whose service it is part of, if any."""
    has_answered: threading.Event = field(default_factory=threading.Event)
    has_been_asked: bool = False
    has_ended: bool = False


class Background:
    def __init__(self, programs: Programs) -> None:
        self.unfinished: list[Unfinished] = []
        self._programs = programs
        self._seconds = programs.limits.tool_time
        self._processes: list[_Process] = []
        programs.slot.link.routes["background"] = self._serve

    def wait(self, *, has_been_called: bool, for_services: bool = True) -> None:
        """Wait for the work of the agent's processes, and then for that of the services, which it may have caused."""
        self._wait_for_worker(has_been_called)
        self._ask([process for process in self._processes if not process.world], has_been_called)
        for world in reversed(self._programs.contract.order) if for_services else ():
            self._ask([process for process in self._processes if process.world == world], has_been_called)

    def wait_for_new_services(self) -> None:
        """Let the services that have just come up finish starting. All that they start from now on is for a tool."""
        new = [process for process in self._processes if process.world and not process.has_been_asked]
        self._ask(new, has_been_called=False)

    def _wait_for_worker(self, has_been_called: bool) -> None:
        programs = self._programs
        if not programs.may_have_background_work or programs.busy:
            return
        limit = deadline(self._seconds + _TIME_TO_ANSWER, "limits.tool_time")
        try:
            reply = programs.ask(limit, "wait", seconds=self._seconds, has_been_called=has_been_called)
        except (OverLimit, Died) as stop:
            self._note([("", f"the wait for it broke off, as {stop}")])
        else:
            self._note(reply.get("result", [("", "the wait for it broke off")]))

    def _ask(self, processes: Sequence[_Process], has_been_called: bool) -> None:
        for process in processes:
            process.has_been_asked = True
            process.has_answered.clear()
            with suppress(OSError, WorldUnavailable):
                process.channel.write(wire.encode({"has_been_called": has_been_called}))
        for process in processes:
            if not process.has_ended and not process.has_answered.wait(self._seconds + _TIME_TO_ANSWER):
                process.has_ended = True
                self._note([("", "a process that does not answer")])

    def _serve(self, channel: Channel) -> None:
        greeting = channel.read_line()
        if not greeting:
            return
        process = _Process(channel, wire.decode(greeting)["world"])
        self._processes.append(process)
        try:
            channel.write(wire.encode({"seconds": self._seconds}))
            while line := channel.read_line():
                message = wire.decode(line)
                self._note(message["unfinished"])
                if message["is_answer"]:
                    process.has_answered.set()
        finally:
            process.has_ended = True
            process.has_answered.set()

    def _note(self, pieces: Iterable[Sequence[str]]) -> None:
        self.unfinished += [Unfinished(tool, what) for tool, what in pieces]
