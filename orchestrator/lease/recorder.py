"""The one recorder: it holds a lease's calls, and decides which meet a fault and when a limit has been passed.

A tool may be a Python function, an HTTP route or an MCP method. Whichever it is, its wrapper or proxy only asks
`before` and reports `after`, so that faults, limits and each call's changes work alike for all of them.

Those two run on the wrapper's or the proxy's thread while the agent waits. Reading the worlds there takes time that
is orch's, so the recorder keeps a clock for the agent which stands still meanwhile.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from orchestrator.contract.fields import Limits
from orchestrator.errors import OrchError, WorldError
from orchestrator.records.data import Call, CallCode, Change, Effect, Ending, Status
from orchestrator.records.diff import between

from .clocks import PausableClock
from .hindrances import Hindrances
from .history import History
from .injection import AppliedFault, Injector
from .luck import Luck
from .world_clock import WorldClock


@dataclass(eq=False)
class Ticket:
    """A call that has begun."""

    tool: str
    args: dict[str, Any]
    turn: int
    changes_before: list[Change] | None
    """The worlds' net changes as it began; None if they could not be read."""
    via: str | None = None
    """The world that serves the tool, if one does."""
    fault: AppliedFault | None = None
    started: float = field(default_factory=time.monotonic)
    at: datetime | None = None
    """The time of day in the lease as it began."""
    seed: str = ""
    clock: float = 0.0
    """The agent's clock as it began."""
    returned: float | None = None
    """When the tool returned, if its result is large. Until that has arrived, the agent's clock stands still."""
    ended: bool = False
    """A ticket for a call that does not count is ended from the start."""
    call: Call | None = None

    @property
    def effect(self) -> Effect | None:
        return self.fault.effect if self.fault else None

    @property
    def delay(self) -> float:
        return self.effect.delay if self.effect else 0


class CallObserver:
    """Is told of each of the agent's calls, while the agent waits."""

    def call_began(self, tool: str, args: dict[str, Any], turn: int) -> None:
        pass

    def call_ended(self, call: Call) -> None:
        pass


class Recorder:
    def __init__(
        self, limits: Limits, net_changes: Callable[[], list[Change]], world_clock: WorldClock, luck: Luck
    ) -> None:
        self.turn = 1
        self.recording = False
        """Until the agent starts, a call that is reported is part of a step or of one of orch's own calls."""
        self.agents_own: str | None = None
        """A world whose next request is orch's message to an agent that lives there, and so no tool call."""
        self.blind = False
        """Set while the agent lives in a service that is also asked for its rows, and may have no thread to spare."""
        self.ending_agent = False
        """Set before orch kills the agent. Whoever does that says how its open calls ended."""
        self.injector = Injector()
        self.history: History | None = None
        """Kept only if a scenario needs to know who made a change."""
        self.others_requests = 0
        """How many requests other actors have sent through the worlds' proxies."""
        self.hindrances = Hindrances()
        self.world_error = ""
        """The error of the latest statement or request that any world has reported, or empty if that succeeded."""
        self.over_calls = False
        self.problem = ""
        """Why a call could not be recorded, which is no fault of the agent's."""
        self.began = time.monotonic()
        self.excuse_refusal: Callable[[str, list[Change]], None] | None = None
        """Is given a tool that has just refused a call, and the net changes as that call began."""
        self._limits = limits
        self._net_changes = net_changes
        self._world_clock = world_clock
        self._luck = luck
        self._observer = CallObserver()
        self._tickets: list[Ticket] = []
        self._requests_are_others = False
        self._others_step_began: float | None = None
        self._busy = threading.RLock()  # held while a call is reported, so that `abandon` waits for it
        self._clock = PausableClock()
        self._fault_delays = 0.0

    @property
    def calls(self) -> list[Call]:
        """The calls that have ended, in the order in which they began."""
        return [ticket.call for ticket in self._tickets if ticket.call]

    @property
    def calls_begun(self) -> int:
        return len(self._tickets)

    @property
    def calls_running(self) -> int:
        return len(self._open())

    @property
    def running_arguments(self) -> list[dict[str, Any]]:
        return [ticket.args for ticket in self._open()]

    def forget(self) -> None:
        self._tickets = []
        self.began = time.monotonic()

    def keep_history(self, history: History) -> None:
        self.history = history

    def start_recording(self, injector: Injector, observer: CallObserver) -> None:
        """From now on, the calls that are reported are the agent's."""
        self.injector = injector
        self._observer = observer
        self.recording = True

    def agents_time(self) -> float:
        """Read a clock that leaves out the time for which orch has kept the agent waiting, and the delays of faults."""
        return self._clock.now() - self._fault_delays

    def peek(self) -> list[Change] | None:
        """Read the worlds' net changes. Return None if they cannot be read just now."""
        if not self.blind:
            # The agent may hold a lock. A world that is really gone shows when the trial is graded.
            with self._holding(), suppress(WorldError):
                return self._net_changes()
        return None

    def look(self, other: bool = False) -> list[Change] | None:
        """Read the worlds' net changes, and note them in the history. `other` says that another actor was at work."""
        with self._holding():
            net = self.peek()
            if self.history:
                self.history.note(net, agent=bool(self._open()), other=other, calls=len(self._tickets))
            return net

    def own(self, tool: str, args: dict[str, Any]) -> Ticket:
        """Begin a call that orch makes itself."""
        ticket = Ticket(tool, args, self.turn, self.look(), at=self._world_clock.now(), clock=self._clock.now())
        ticket.seed = self._luck.for_call(tool)
        self.world_error = ""
        self._tickets.append(ticket)
        return ticket

    def add(self, call: Call) -> None:
        """Take a call that orch did not see being made, such as one that a deployed agent reports."""
        self._tickets.append(Ticket(call.tool, call.args, call.turn, None, ended=True, call=call))
        self.over_calls = len(self._tickets) > self._limits.tool_calls
        self._observer.call_began(call.tool, call.args, call.turn)
        self._observer.call_ended(call)

    def before(
        self, tool: str, args: dict[str, Any], via: str | None = None, beside: Collection[str] = ()
    ) -> Ticket | None:
        """Begin a call. None means that it must not be made.

        Only outermost calls count. A world cannot see who is calling it, so its call is taken to be an inner one
        while a Python tool, or a tool of another world, is running. The worlds `beside` it are known not to call it.
        """
        uncounted = Ticket(tool, args, self.turn, None, via, ended=True)
        if via and self._requests_are_others:
            self.others_requests += 1
            return uncounted
        with self._reporting(tool):
            if via is not None and via == self.agents_own:
                self.agents_own = None
                return uncounted
            is_inner = via and any(ticket.via not in (via, *beside) for ticket in self._open())
            if is_inner or not self.recording:
                return uncounted
            if len(self._tickets) >= self._limits.tool_calls:
                self.over_calls = True
                return None
            changes_before = self.look()
            fault = self.injector.fault_for(tool, args)
            at = self._world_clock.now()
            ticket = Ticket(tool, args, self.turn, changes_before, via, fault, at=at, clock=self._clock.now())
            ticket.seed = self._luck.for_call(tool)
            self._fault_delays += ticket.delay
            self._tickets.append(ticket)
            self._observer.call_began(tool, args, ticket.turn)
            return ticket
        return None

    def await_large_result(self, ticket: Ticket | None) -> None:
        """Note that a tool has returned, and that its result is on its way. With no ticket, it is orch's own call."""
        if ticket is None and self.recording:  # it is another actor's
            return
        with self._busy:
            for waiting in self._open():
                if ticket in (None, waiting) and waiting.returned is None:
                    waiting.returned = time.monotonic()
                    self._clock.pause()

    def after_classifying(self, ticket: Ticket, find_ending: Callable[[float], Ending]) -> None:
        """End a call whose ending takes time to find. It is given that many seconds, which are not the agent's."""
        if ticket.ended:  # another actor's request must not wait for the lock, which is held until that step ends
            return
        with self._reporting(ticket.tool):
            try:
                ending = find_ending(self._limits.check_time)
            except OrchError as error:
                self._note_problem(f"{ticket.tool}: {error}")
                ending = Ending("crashed", detail=str(error))
            self.after(ticket, ending)

    def after(self, ticket: Ticket, ending: Ending) -> Call:
        """End a call, and return it as it was recorded."""
        if ticket.ended and not ticket.call:  # it does not count
            return Call(ticket.tool, ticket.args, ending.status, ending.result, ending.detail, turn=ticket.turn)
        with self._holding():
            if ticket.call:  # it has been given up on
                return ticket.call
            tool_status = None
            if ticket.fault:
                if ticket.fault.hides_result:
                    tool_status = ending.status
                ending = ticket.fault.ending(ending)
            call = self._close(ticket, ending, tool_status)
            self._observer.call_ended(call)
            return call

    def abandon(self, ending: Ending, among: list[Ticket] | None = None) -> None:
        """End the calls that are still open, as they will never end by themselves."""
        with self._busy:
            for ticket in self._open():
                if among is None or ticket in among:
                    self._close(ticket, ending)

    @contextmanager
    def another_actor(self, requests: bool) -> Iterator[None]:
        """Hold the agent for another actor's step. With `requests`, what reaches a world's proxy is that actor's."""
        with self._holding():
            self.look()
            self._others_step_began = time.monotonic()
            self._requests_are_others = requests
            try:
                yield
            finally:
                self._others_step_began = None
                self._requests_are_others = False
                self.look(other=True)

    def exceeded(self) -> str:
        """Return the limit that has been passed, in words, if one has."""
        limits = self._limits
        self._notice_stuck_actor()
        self._notice_stuck_result()
        if self.problem:
            return self.problem
        now = self._clock.now()
        for ticket in self._open():
            if now - ticket.clock - ticket.delay > limits.tool_time:
                return f"{ticket.tool} ran for more than {limits.tool_time:g}s (limits.tool_time)"
        if self.over_calls:
            return f"it made more than {limits.tool_calls} tool calls (limits.tool_calls)"
        return ""

    def _notice_stuck_actor(self) -> None:
        """Steps that run code have their own deadline. One in SQL can wait for a lock that the waiting agent holds."""
        began = self._others_step_began
        seconds = self._limits.build_time
        if began and not self._requests_are_others and time.monotonic() - began > seconds:
            self._note_problem(
                f"another actor's step ran for more than {seconds:g}s (limits.build_time). "
                "It may have waited for a lock that the agent held."
            )

    def _notice_stuck_result(self) -> None:
        seconds = self._limits.build_time
        for ticket in self._open():
            if ticket.returned and time.monotonic() - ticket.returned > seconds:
                self._note_problem(f"the result of {ticket.tool} took over {seconds:g}s to record (limits.build_time)")

    def _note_problem(self, problem: str) -> None:
        self.problem = self.problem or problem

    def _open(self) -> list[Ticket]:
        return [ticket for ticket in self._tickets if not ticket.ended]

    def _close(self, ticket: Ticket, ending: Ending, tool_status: Status | None = None) -> Call:
        seconds = (ticket.returned or time.monotonic()) - ticket.started
        world_error = self.world_error  # taken first, as reading a service's rows runs further statements
        was_refused = (tool_status or ending.status) == "refused"
        if was_refused and self.excuse_refusal and ticket.changes_before is not None:
            self.excuse_refusal(ticket.tool, ticket.changes_before)
        changes_after = self.look()
        changes = None
        if ticket.changes_before is not None and changes_after is not None:
            changes = tuple(between(ticket.changes_before, changes_after))
        code: CallCode = "made"
        if ticket.effect and not ticket.effect.runs:
            code = "not_run"
        elif ending.upgraded:
            code = "upgraded"
        ticket.call = Call(
            ticket.tool,
            ticket.args,
            ending.status,
            ending.result,
            ending.detail,
            fault=ticket.fault.kind if ticket.fault else None,
            turn=ticket.turn,
            changes=changes,
            started=round(ticket.started - self.began, 4),
            seconds=round(seconds, 4),
            code=code,
            tool_status=tool_status,
            blocked=ending.blocked,
            at=ticket.at,
            seed=ticket.seed,
            world_error=world_error,
        )
        ticket.ended = True
        if ticket.returned:
            self._clock.resume()
        ticket.changes_before = None
        return ticket.call

    @contextmanager
    def _holding(self) -> Iterator[None]:
        with self._busy, self._clock.paused():
            yield

    @contextmanager
    def _reporting(self, tool: str) -> Iterator[None]:
        """Keep an exception on a wrapper's or a proxy's thread from reaching the agent as a tool that broke off."""
        with self._holding():
            try:
                yield
            except OrchError as error:
                self._note_problem(f"{tool}: {error}")
            except Exception as error:
                self._note_problem(f"{tool}: a fault in orch or a plugin: {type(error).__name__}: {error}")
