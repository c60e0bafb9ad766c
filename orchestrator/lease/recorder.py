"""The one recorder: it holds a lease's calls, and decides which meet a fault and when a limit has been passed.

However a tool is reached, its wrapper or proxy only asks `before` and reports `after`.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.contract.fields import Limits
from orchestrator.errors import OrchError, WorldError
from orchestrator.records.data import Call, Change, Effect, Ending
from orchestrator.records.diff import between

from .history import History
from .injection import AppliedFault, Injector


@dataclass(eq=False)
class Ticket:
    tool: str
    args: dict[str, Any]
    turn: int
    earlier: list[Change] | None
    via: str | None = None
    """The world that serves the tool, if one does."""
    strike: AppliedFault | None = None
    started: float = field(default_factory=time.monotonic)
    clock: float = 0.0
    """The recorder's, as it began."""
    ended: bool = False
    call: Call | None = None

    @property
    def effect(self) -> Effect | None:
        return self.strike.effect if self.strike else None

    @property
    def delay(self) -> float:
        return self.effect.delay if self.effect else 0


class _Clock:
    """It stands still while orch keeps the agent waiting. Any thread may read it, and one at a time may stop it."""

    def __init__(self) -> None:
        self._state: tuple[float, float | None] = 0.0, None  # the seconds lost, and since when it has stood

    def __call__(self) -> float:
        lost, since = self._state
        return (time.monotonic() if since is None else since) - lost

    @contextmanager
    def stopped(self) -> Iterator[None]:
        lost, since = self._state
        if since is not None:
            yield
            return
        self._state = lost, since = lost, time.monotonic()
        try:
            yield
        finally:
            self._state = lost + time.monotonic() - since, None


class Recorder:
    def __init__(self, limits: Limits, net_changes: Callable[[], list[Change]]) -> None:
        self.turn = 1
        self.recording = False
        """Until the agent starts, a call that is reported is part of a step or of one of orch's own calls."""
        self.agents_own: str | None = None
        """A world whose next request is orch's message to an agent that lives there, and so no tool call."""
        self.blind = False
        """Set while the agent lives in a service that is also asked for its rows, and may have no thread to spare."""
        self.injector = Injector()
        self.history: History | None = None
        """Kept only if a scenario needs to know who made a change."""
        self.on_begin: Callable[[Ticket], None] | None = None
        self.on_call: Callable[[Call], None] | None = None
        """Told of each of the agent's calls as it ends, before the agent is."""
        self.others_requests = 0
        """How many requests other actors have sent through the worlds' proxies."""
        self.over_calls = False
        self.problem = ""
        """Why a call could not be judged, which is no fault of the agent's."""
        self.began = time.monotonic()
        self._limits = limits
        self._net_changes = net_changes
        self._tickets: list[Ticket] = []
        self._others_turn = False
        self._others_since: float | None = None
        self._busy = threading.RLock()  # held while a call is reported, so that `abandon` waits for it
        self._clock, self._delays = _Clock(), 0.0

    def agents_time(self) -> float:
        """A clock that leaves out the time for which orch has kept the agent waiting, and the delays of faults."""
        return self._clock() - self._delays

    @contextmanager
    def _holding(self) -> Iterator[None]:
        with self._busy, self._clock.stopped():
            yield

    @contextmanager
    def _reporting(self, tool: str) -> Iterator[None]:
        """An exception that left a wrapper's or a proxy's thread would reach the agent as a tool that broke off."""
        with self._holding():
            try:
                yield
            except Exception as error:
                ours = f"a fault in orch or a plugin: {type(error).__name__}: " * (not isinstance(error, OrchError))
                self.problem = self.problem or f"{tool}: {ours}{error}"

    @property
    def calls(self) -> list[Call]:
        """The calls that have ended, in the order in which they began."""
        return [ticket.call for ticket in self._tickets if ticket.call]

    def forget(self) -> None:
        self._tickets, self.began = [], time.monotonic()

    def look(self, other: bool = False) -> list[Change] | None:
        with self._holding():
            net = None
            with suppress(WorldError):  # the agent may hold a lock; a world that is really gone shows when it is graded
                net = None if self.blind else self._net_changes()
            if self.history:
                self.history.note(net, bool(self._open()), other, len(self._tickets))
            return net

    def own(self, tool: str, args: dict[str, Any]) -> Ticket:
        """A call that orch makes itself."""
        self._tickets.append(Ticket(tool, args, self.turn, self.look(), clock=self._clock()))
        return self._tickets[-1]

    def before(
        self, tool: str, args: dict[str, Any], via: str | None = None, beside: Collection[str] = ()
    ) -> Ticket | None:
        """None means that the call must not be made.

        Only outermost calls count. A world cannot see who is calling it, so its call is taken to be an inner one
        while a Python tool, or a tool of another world, is running. The worlds `beside` it are known not to call it.
        """
        if via and self._others_turn:
            self.others_requests += 1
            return Ticket(tool, args, self.turn, None, via, ended=True)
        with self._reporting(tool):
            if is_message := via is not None and via == self.agents_own:
                self.agents_own = None
            is_inner = via and any(ticket.via not in (via, *beside) for ticket in self._open())
            if is_message or not self.recording or is_inner:
                return Ticket(tool, args, self.turn, None, via, ended=True)
            if len(self._tickets) >= self._limits.tool_calls:
                self.over_calls = True
                return None
            ticket = Ticket(
                tool, args, self.turn, self.look(), via, self.injector.strike(tool, args), clock=self._clock()
            )
            self._delays += ticket.delay
            self._tickets.append(ticket)
            if self.on_begin:
                self.on_begin(ticket)
            return ticket
        return None

    def judge(self, ticket: Ticket, ending: Callable[[float], Ending]) -> None:
        """`after`, with an ending that is found within the seconds that it is given. They are not the agent's."""
        if ticket.ended:  # another actor's request must not wait for the lock, which is held until that step ends
            return
        with self._reporting(ticket.tool):
            try:
                found = ending(self._limits.check_time)
            except OrchError as error:
                self.problem = self.problem or f"{ticket.tool}: {error}"
                found = Ending("crashed", detail=str(error))
            self.after(ticket, found)

    def after(self, ticket: Ticket, ending: Ending) -> Call:
        if ticket.ended and not ticket.call:  # it does not count
            return Call(ticket.tool, ticket.args, ending.status, ending.result, ending.detail, None, ticket.turn)
        with self._holding():
            if ticket.call:  # it has been given up on
                return ticket.call
            call = self._close(ticket, ticket.strike.ending(ending) if ticket.strike else ending)
            if self.on_call:
                self.on_call(call)
            return call

    def _close(self, ticket: Ticket, ending: Ending) -> Call:
        seconds, later = time.monotonic() - ticket.started, self.look()
        call = Call(ticket.tool, ticket.args, ending.status, ending.result, ending.detail, None, ticket.turn)
        ticket.call = replace(
            call,
            fault=ticket.strike.kind if ticket.strike else None,
            changes=None if ticket.earlier is None or later is None else tuple(between(ticket.earlier, later)),
            started=round(ticket.started - self.began, 4),
            seconds=round(seconds, 4),
        )
        ticket.ended, ticket.earlier = True, None
        return ticket.call

    @contextmanager
    def another_actor(self, requests: bool) -> Iterator[None]:
        """With `requests`, what reaches a world's proxy meanwhile is that actor's, and no call of the agent's."""
        with self._holding():
            self.look()
            self._others_since, self._others_turn = time.monotonic(), requests
            try:
                yield
            finally:
                self._others_since, self._others_turn = None, False
                self.look(other=True)

    def _open(self) -> list[Ticket]:
        return [ticket for ticket in self._tickets if not ticket.ended]

    def exceeded(self) -> str:
        """The limit that has been passed, in words, if one has."""
        limits = self._limits
        # Steps that run code have their own deadline. One in SQL can wait for a lock that the waiting agent holds.
        if (since := self._others_since) and not self._others_turn and time.monotonic() - since > limits.build_time:
            self.problem = self.problem or (
                f"another actor's step ran for more than {limits.build_time:g}s (limits.build_time). "
                "It may have waited for a lock that the agent held."
            )
        if self.problem:
            return self.problem
        now = self._clock()
        if late := next((one for one in self._open() if now - one.clock - one.delay > limits.tool_time), None):
            return f"{late.tool} ran for more than {limits.tool_time:g}s (limits.tool_time)"
        return f"it made more than {limits.tool_calls} tool calls (limits.tool_calls)" if self.over_calls else ""

    def abandon(self, ending: Ending, among: list[Ticket] | None = None) -> None:
        """The calls that are still open will never end by themselves."""
        with self._busy:
            for ticket in self._open():
                if among is None or ticket in among:
                    self._close(ticket, ending)
