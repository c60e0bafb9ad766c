"""The one recorder: it holds a lease's calls, and decides when a limit has been passed.

However a tool is reached, its wrapper or proxy only asks `before` and reports `after`.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.contract.fields import Limits
from orchestrator.plugin.data import Call, Change, Ending
from orchestrator.plugin.diff import between
from orchestrator.plugin.errors import WorldError


@dataclass(eq=False)
class Ticket:
    tool: str
    args: dict[str, Any]
    turn: int
    earlier: list[Change] | None
    via: str | None = None
    """The world that serves the tool, if one does."""
    started: float = field(default_factory=time.monotonic)
    ended: bool = False
    call: Call | None = None


class Recorder:
    def __init__(self, limits: Limits, net_changes: Callable[[], list[Change]]) -> None:
        self.turn = 1
        self.recording = False
        """Until the agent starts, a call that is reported is part of a step or of one of orch's own calls."""
        self.agents_own: str | None = None
        """A world whose next request is orch's message to an agent that lives there, and so no tool call."""
        self.overhead = 0.0
        """Seconds spent reading the worlds while the agent waited. They are not the agent's."""
        self.busy = threading.RLock()
        """Held while a call is reported, so that `abandon` waits for it."""
        self._limits = limits
        self._net_changes = net_changes
        self._tickets: list[Ticket] = []
        self._over_limit = ""

    @property
    def calls(self) -> list[Call]:
        """The calls that have ended, in the order in which they began."""
        return [ticket.call for ticket in self._tickets if ticket.call]

    def forget(self) -> None:
        self._tickets = []

    def _look(self) -> list[Change] | None:
        started = time.monotonic()
        try:
            return self._net_changes()
        except WorldError:  # the agent may hold a lock; a world that is really gone shows when the trial is graded
            return None
        finally:
            self.overhead += time.monotonic() - started

    def own(self, tool: str, args: dict[str, Any]) -> Ticket:
        """A call that orch makes itself."""
        self._tickets.append(Ticket(tool, args, self.turn, self._look()))
        return self._tickets[-1]

    def before(self, tool: str, args: dict[str, Any], via: str | None = None) -> Ticket | None:
        """None means that the call must not be made.

        Only outermost calls count. A world cannot see who is calling it, so its call is taken to be an inner one
        while a Python tool, or a tool of another world, is running.
        """
        with self.busy:
            if is_message := via is not None and via == self.agents_own:
                self.agents_own = None
            if is_message or not self.recording or (via and any(ticket.via != via for ticket in self._open())):
                return Ticket(tool, args, self.turn, None, via, ended=True)
            if len(self._tickets) >= self._limits.tool_calls:
                self._over_limit = f"it made more than {self._limits.tool_calls} tool calls (limits.tool_calls)"
                return None
            self._tickets.append(Ticket(tool, args, self.turn, self._look(), via))
            return self._tickets[-1]

    def after(self, ticket: Ticket, ending: Ending) -> Call:
        call = Call(ticket.tool, ticket.args, ending.status, ending.result, ending.detail, None, ticket.turn)
        with self.busy:
            if ticket.ended:  # it does not count, or has been given up on
                return ticket.call or call
            ticket.ended = True
            later = self._look()
            changes = None if ticket.earlier is None or later is None else tuple(between(ticket.earlier, later))
            ticket.earlier, ticket.call = None, replace(call, changes=changes)
            return ticket.call

    def _open(self) -> list[Ticket]:
        return [ticket for ticket in self._tickets if not ticket.ended]

    def exceeded(self) -> str:
        """The limit that has been passed, in words, if one has."""
        limit = self._limits.tool_time
        late = next((ticket for ticket in self._open() if time.monotonic() - ticket.started > limit), None)
        return f"{late.tool} ran for more than {limit:g}s (limits.tool_time)" if late else self._over_limit

    def abandon(self, ending: Ending) -> None:
        """The calls that are still open will never end by themselves."""
        with self.busy:
            for ticket in self._open():
                self.after(ticket, ending)
