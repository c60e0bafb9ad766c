"""Who made which change.

The worlds are read whenever a call or another actor's step begins or ends. What changed between two readings belongs
to whoever was at work then, so tables need no column that names an author. If both were, nobody can say.
"""

import time
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from orchestrator.records.data import Change, Row
from orchestrator.records.diff import between
from orchestrator.records.results import Origin
from orchestrator.values import frozen

NEVER_RAN = ("unavailable", "rate_limited", "timeout", "malformed", "false_success")
"""The faults after which no effect can be on its way."""


@dataclass(frozen=True)
class Event:
    change: Change
    origin: Origin
    calls: int
    """How many of the agent's calls had begun."""
    seen: float


class History:
    def __init__(self, start: Sequence[Change]) -> None:
        self.events: list[Event] = []
        self.lingering = False
        """Whether another actor has asked a service for something, of which more may come at any later time."""
        self.overdue = False
        """Whether nothing has come of that, so that even a change during one of the agent's calls may be it."""
        self.theirs: set[tuple[str, str]] = set()
        """The worlds and tables in which another actor awaits a late effect, while the agent has asked for none."""
        self._last = start
        self._actors: set[Origin] = set()

    def note(self, net: Sequence[Change] | None, agent: bool, other: bool, calls: int) -> None:
        """A reading, with who has been inside a call or a step since the last. With None, it failed."""
        if agent or not other:
            self._actors.add("agent")
        if other or self.overdue or (self.lingering and not agent):
            self._actors.add("other_actor")
        if net is not None:
            origin = self._actors.pop() if len(self._actors) == 1 else "unknown"
            for change in between(self._last, net):
                awaited = not agent and (change.world, change.table) in self.theirs
                self.events.append(Event(change, "other_actor" if awaited else origin, calls, time.monotonic()))
            self._last, self._actors = net, set()

    def doubt(self, since: int, tables: Collection[tuple[str, str]]) -> None:
        """From this event on, a change to these tables may be either actor's."""
        self.events[since:] = [
            replace(event, origin="unknown") if (event.change.world, event.change.table) in tables else event
            for event in self.events[since:]
        ]

    def made_by(self, origin: Origin) -> list[Change]:
        return [event.change for event in self.events if event.origin == origin]

    @property
    def shared(self) -> bool:
        return any(event.origin != "agent" for event in self.events)

    def agents_changes(self) -> list[Change]:
        """Its net changes. An update has only the columns that the agent set, with the values that it found there."""
        return [change for change, _ in self._netted()]

    def without_others(self) -> list[Change]:
        """The net changes that the worlds would show if the agent had been alone."""
        rebased = (
            replace(change, before=first, op="update" if first and change.after else "delete" if first else "insert")
            for change, first in self._netted()
        )
        return [change for change in rebased if change.columns]

    def _netted(self) -> Iterator[tuple[Change, Row | None]]:
        """Each with the row as it was before anyone touched it."""
        rows: dict[Hashable, list[Event]] = {}
        for event in self.events:
            change = event.change
            rows.setdefault((change.world, change.table, frozen(change.key or change.row)), []).append(event)
        for events in rows.values():
            own = [event.change for event in events if event.origin == "agent"]
            if own and not own[0].key:
                yield from ((change, change.before) for change in _cancelled(own))
            elif own and (net := _composed(own, events[0].change.before)) and not self._made_again(net, events[-1]):
                yield net, events[0].change.before

    def _made_again(self, net: Change, last: Event) -> bool:
        """An agent that replaces a row which another actor took from it has still made one row."""
        if (net.op, last.change.op) != ("insert", "delete"):
            return False
        later = [event for event in self.events if event.origin == "agent" and event.seen > last.seen]
        return any(
            (one.change.world, one.change.table, one.change.op) == (net.world, net.table, "insert") for one in later
        )


def _cancelled(changes: Sequence[Change]) -> Iterable[Change]:
    """Of equal rows in a table with no key, an insert and a delete cancel out."""
    inserts, deletes = ([one for one in changes if one.op == op] for op in ("insert", "delete"))
    return inserts[len(deletes) :] + deletes[len(inserts) :]


def _composed(changes: Sequence[Change], first: Row | None) -> Change | None:
    """One row's changes as one, leaving out what others did to it before and between them."""
    start, end = changes[0], changes[-1]
    found: Row = {}
    left: Row = {}
    for change in changes:
        found = {**{name: (change.before or {}).get(name) for name in change.columns}, **found}
        left |= {name: change.row.get(name) for name in change.columns} if change.op == "update" else change.row
    base = first or start.before
    before = None if start.before is None or base is None else {**base, **found}
    after = None if end.after is None else {**(before or {}), **left}
    net = replace(
        end, before=before, after=after, op="update" if before and after else "delete" if before else "insert"
    )
    return net if net.columns else None
