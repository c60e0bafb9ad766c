"""Who made which change.

The worlds are read whenever a call or another actor's step begins or ends. What changed between two readings belongs
to whoever was at work then, so tables need no column that names an author. If both were, nobody can say.

A service complicates this, as it may write long after it has answered. The three public attributes of `History` say
what is known of such late writes; `others.py` sets them.
"""

import time
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace

from orchestrator.records.data import Change, Event, Origin, Row
from orchestrator.records.diff import between, with_rows
from orchestrator.values import frozen


class History:
    def __init__(self, start: Sequence[Change]) -> None:
        self.events: list[Event] = []
        self.other_asked_a_service = False
        """If so, a change between the agent's calls may be a late effect of that request."""
        self.others_effect_is_overdue = False
        """True while that request has had no visible effect. Even a change during the agent's call may then be it."""
        self.tables_awaited_by_other: set[tuple[str, str]] = set()
        """The worlds and tables in which another actor awaits a late effect, while the agent has asked for none."""
        self._last_reading = start
        self._actors: set[Origin] = set()

    @property
    def shared(self) -> bool:
        """Whether any change is not known to be the agent's."""
        return any(event.origin != "agent" for event in self.events)

    def note(self, net: Sequence[Change] | None, *, agent: bool, other: bool, calls: int) -> None:
        """Take a reading, with who has been inside a call or a step since the last one. None is a failed reading."""
        if agent or not other:
            self._actors.add("agent")
        if other or self.others_effect_is_overdue or (self.other_asked_a_service and not agent):
            self._actors.add("other_actor")
        if net is None:
            return
        origin = self._actors.pop() if len(self._actors) == 1 else "unknown"
        for change in between(self._last_reading, net):
            if not agent and (change.world, change.table) in self.tables_awaited_by_other:
                self.events.append(Event(change, "other_actor", calls, time.monotonic()))
            else:
                self.events.append(Event(change, origin, calls, time.monotonic()))
        self._last_reading = net
        self._actors = set()

    def doubt(self, since: int, tables: Collection[tuple[str, str]]) -> None:
        """From the event of this index on, a change to these tables may be either actor's."""
        for index in range(since, len(self.events)):
            event = self.events[index]
            if (event.change.world, event.change.table) in tables:
                self.events[index] = replace(event, origin="unknown")

    def made_by(self, origin: Origin) -> list[Change]:
        return [event.change for event in self.events if event.origin == origin]

    def agents_changes(self) -> list[Change]:
        """Return the agent's net changes. An update has only the columns that it set, with the values it found."""
        return [change for change, _ in self._net_by_row()]

    def without_others(self) -> list[Change]:
        """Return the net changes that the worlds would show if the agent had been alone."""
        rebased = [with_rows(change, original, change.after) for change, original in self._net_by_row()]
        return [change for change in rebased if change.columns]

    def _net_by_row(self) -> Iterator[tuple[Change, Row | None]]:
        """Yield each net change of the agent's, with the row as it was before anyone touched it."""
        by_row: dict[Hashable, list[Event]] = {}
        for event in self.events:
            change = event.change
            by_row.setdefault((change.world, change.table, frozen(change.key or change.row)), []).append(event)
        for events in by_row.values():
            own = [event.change for event in events if event.origin == "agent"]
            if not own:
                continue
            if not own[0].key:
                for change in _uncancelled(own):
                    yield change, change.before
                continue
            original = events[0].change.before
            net = _composed(own, original)
            if net.columns and not self._was_made_again(net, events[-1]):
                yield net, original

    def _was_made_again(self, net: Change, last: Event) -> bool:
        """An agent that replaces a row which another actor took from it has still made only one row."""
        if net.op != "insert" or last.change.op != "delete":
            return False
        for event in self.events:
            change = event.change
            is_later_insert = event.origin == "agent" and event.seen > last.seen and change.op == "insert"
            if is_later_insert and (change.world, change.table) == (net.world, net.table):
                return True
        return False


def _uncancelled(changes: Sequence[Change]) -> list[Change]:
    """Of equal rows in a table with no key, an insert and a delete cancel out."""
    inserts = [change for change in changes if change.op == "insert"]
    deletes = [change for change in changes if change.op == "delete"]
    return inserts[len(deletes) :] + deletes[len(inserts) :]


def _composed(changes: Sequence[Change], original: Row | None) -> Change:
    """Return one row's changes as a single change, leaving out what others did to the row before and between them."""
    found: Row = {}  # each column's value when the agent first touched it
    left: Row = {}  # each column's value when it last did
    for change in changes:
        for name in change.columns:
            found.setdefault(name, (change.before or {}).get(name))
        if change.op == "update":
            left |= {name: change.row.get(name) for name in change.columns}
        else:
            left |= change.row
    before = None
    if changes[0].before is not None:
        before = {**(original or changes[0].before), **found}
    after = None
    if changes[-1].after is not None:
        after = {**(before or {}), **left}
    return with_rows(changes[-1], before, after)
