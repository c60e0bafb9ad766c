"""Finds a call with which a tool succeeds. Every suite starts from it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from orchestrator.plugin import Bench, Call, Tool, World

from .drawing import drawn_arguments
from .hints import amended

BLOCKED = re.compile(r"It tried to reach (\S+), which the sandbox blocks")
_MOST_HINTED = 16
_MOST_OPENERS = 12
_CALLS_OF_AN_OPENER = 3
_DRAWS_AFTER = 12
_MOST_FULLER = 4
_READS = re.compile(r"(?i)get|list|search|find|view|show|read|fetch|look_?up|count")
_OPENS = re.compile(
    r"(?i)auth|log_?in|sign_?in|verif|identif|look_?up|select|connect|start|open|(set|get|find)_?\w*user"
)


@dataclass(frozen=True)
class Working:
    call: Call
    before: Sequence[Call] = ()
    """The calls that lead up to it, if it only works within a sequence or after another tool."""
    in_sequence: bool = False
    """A sequence spells out all its steps, so `requires` is not added to it."""

    @contextmanager
    def ready(self, bench: Bench) -> Iterator[World]:
        """A fresh world in which the call would work."""
        with bench.lease(None if self.in_sequence else self.call.tool) as world:
            for call in self.before:
                world.call(call.tool, **call.args)
            yield world


@dataclass
class Search:
    tool: Tool
    attempts: list[Call] = field(default_factory=list)
    """From the baseline: the example first, if there is one."""
    working: Working | None = None

    @property
    def is_writer(self) -> bool:
        return bool(self.working and self.working.call.changes)

    @property
    def typical(self) -> Call:
        """The first attempt that ended as most did. An odd one out was often stopped by the check of a format."""
        endings = Counter(call.detail for call in self.attempts)
        return max(self.attempts, key=lambda call: endings[call.detail])

    @property
    def is_hopeless(self) -> bool:
        """Other arguments are not worth their time."""
        blocked = sum(bool(BLOCKED.search(call.detail)) for call in self.attempts)
        return any(call.status == "timeout" for call in self.attempts) or blocked == len(self.attempts) >= 3

    def consider(self, call: Call, before: Sequence[Call] | None = None) -> None:
        if call.status == "ok" and (self.working is None or (call.changes and not self.is_writer)):
            self.working = Working(call, before or (), before is not None)


class _Caller(ExitStack):
    """Calls a tool from the baseline.

    A server is slow to start, so it is kept while it refuses and changes nothing. Any other answer from a kept server
    is asked for again from a fresh one.
    """

    def __init__(self, bench: Bench, tool: Tool) -> None:
        super().__init__()
        self._bench, self._tool = bench, tool
        self._kept: World | None = None

    def call(self, args: Mapping[str, Any]) -> Call:
        kept, self._kept = self._kept, None
        world = kept or self.enter_context(self._bench.lease(self._tool.name))
        call = world.call(self._tool.name, **args)
        if self._tool.world and call.status == "refused" and not call.changes:
            self._kept = world
            return call
        self.close()
        return self.call(args) if kept else call


def _search(bench: Bench, tool: Tool) -> Search:
    with _Caller(bench, tool) as caller:
        return _search_with(caller, bench, tool)


def _fuller(search: Search, draws: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The working call with its optional arguments, all and then each. Without them an update writes nothing."""
    if not search.working or search.tool.writes is not None or _READS.match(search.tool.name):
        return []
    given = search.working.call.args
    whole = next((args for args in draws if args.keys() > given.keys()), {})
    options = {name: value for name, value in whole.items() if name not in given}
    return [{**given, **more} for more in (options, *({name: value} for name, value in options.items()))][:_MOST_FULLER]


def _search_with(caller: _Caller, bench: Bench, tool: Tool) -> Search:
    search, sequences, catalog = Search(tool), bench.sequences(), bench.catalog

    def attempt(args: dict[str, object]) -> Call:
        search.attempts.append(caller.call(args))
        search.consider(search.attempts[-1])
        return search.attempts[-1]

    if tool.example is not None:
        attempt(dict(tool.example))
    for played in sequences:
        for index, call in enumerate(played.calls):
            if call.tool == tool.name:
                search.consider(call, played.calls[:index])
    if tool.example is not None and search.attempts[0].status == "ok" and (search.is_writer or not tool.writes):
        return search
    draws = drawn_arguments(tool, catalog)
    for args in draws:
        # A success that wrote nothing may have been a no-op, or an answer of "not found" with no marker.
        successes = sum(call.status == "ok" for call in search.attempts)
        enough = search.is_writer or (not tool.writes and successes >= (1 if tool.writes is False else 3))
        if enough or search.is_hopeless:
            break
        attempt(args)
    for args in _fuller(search, draws):
        if not (search.is_writer or search.is_hopeless or args in [call.args for call in search.attempts]):
            attempt(args)
    hinted = [args for call in search.attempts[:3] for args in amended(call, tool, catalog)]
    most = len(search.attempts) + _MOST_HINTED
    while hinted and not (search.working or search.is_hopeless) and len(search.attempts) < most:
        if (args := hinted.pop(0)) not in [call.args for call in search.attempts]:
            said = {call.detail for call in search.attempts}
            if (call := attempt(args)).detail not in said:  # it got further, perhaps
                hinted[:0] = amended(call, tool, catalog)
    return search


def _after(bench: Bench, before: Call, tool: str, args: Mapping[str, Any]) -> Call:
    with bench.lease(tool) as world:
        world.call(before.tool, **before.args)
        return world.call(tool, **args)


def _search_after_others(bench: Bench, search: Search, openers: Sequence[Search]) -> None:
    """A tool that never worked alone may wait for another, such as one that identifies the customer."""
    alone = search.typical
    draws = [call.args for call in sorted(search.attempts, key=lambda call: call.detail != alone.detail)][:_DRAWS_AFTER]
    for opener in openers:
        for before in [call for call in opener.attempts if call.status == "ok"][:_CALLS_OF_AN_OPENER]:
            for args in draws:
                call = _after(bench, before, alone.tool, args)
                if args is draws[0] and (call.status, call.detail) == (alone.status, alone.detail):
                    break  # it made no difference
                if call.status == "ok" and (search.working is None or call.changes):
                    search.working = Working(call, [before])
                # With no table to look at, more calls would not show a write either.
                if call.status == "timeout" or search.is_writer or (search.working and not bench.catalog.sources):
                    return
        if search.working:
            return


def _all_searches(bench: Bench) -> list[Search]:
    reachable = [tool for tool in bench.tools.values() if not (tool.unreachable or tool.unmet)]
    found = bench.each(lambda tool: _search(bench, tool), reachable)
    openers = [one for one in found if one.working and not one.working.before and one.tool.unmet is None]
    openers = sorted(openers, key=lambda one: (not _OPENS.search(one.tool.name), one.is_writer))[:_MOST_OPENERS]
    # Where the contract says what a tool requires, that is what is tested.
    waiting = [one for one in found if not one.working and one.tool.unmet is None and not one.is_hopeless]
    if openers and waiting:
        bench.each(lambda search: _search_after_others(bench, search, openers), waiting)
    return found


def searches(bench: Bench) -> list[Search]:
    """One for each tool that can be reached, and whose `requires` work."""
    return bench.once("probes.searches", lambda: _all_searches(bench))
