"""Finds a call with which each tool succeeds. Every suite starts from that call.

Most tools come with no example, so the search tries, in this order: the example, the contract's sequences, arguments
drawn from the baseline, the optional arguments, and the values that the tool's own errors suggest. A tool that still
fails is tried after other tools, since it may need the caller to be identified first. Each attempt costs a lease, so
every stage has a limit. A call that writes is preferred, as a success that changes nothing shows little.

Whatever a tool says, a call that ends in a world's error and changes nothing is taken for a refusal.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.plugin import Bench, Call, Tool, World, show

from .drawing import drawn_arguments
from .hints import amended

_MOST_HINTED = 16
_MOST_PREREQUISITES = 12
_CALLS_OF_A_PREREQUISITE = 3
_DRAWS_AFTER_A_PREREQUISITE = 12
_MOST_WITH_OPTIONALS = 4
_NAME_OF_A_READ = re.compile(r"(?i)get|list|search|find|view|show|read|fetch|look_?up|count")
_NAME_OF_A_PREREQUISITE = re.compile(
    r"(?i)auth|log_?in|sign_?in|verif|identif|look_?up|select|connect|start|open|(set|get|find)_?\w*user"
)


@dataclass(frozen=True)
class Working:
    """A call with which a tool succeeded."""

    call: Call
    before: Sequence[Call] = ()
    """The calls that lead up to it, if it only works within a sequence or after another tool."""
    in_sequence: bool = False
    """A sequence spells out all its steps, so `requires` is not added to it."""

    @contextmanager
    def ready(self, bench: Bench) -> Iterator[World]:
        """Lease a fresh world in which the call would work."""
        with bench.lease(None if self.in_sequence else self.call.tool) as world:
            for call in self.before:
                world.call(call.tool, **call.args)
            yield world


@dataclass
class Search:
    """The attempts to make one tool succeed, and the best call that was found."""

    tool: Tool
    attempts: list[Call] = field(default_factory=list)
    """The calls that were made from the baseline. The example comes first, if there is one."""
    working: Working | None = None

    @property
    def is_writer(self) -> bool:
        """Whether the working call changed a world."""
        return bool(self.working and self.working.call.changes)

    @property
    def typical(self) -> Call:
        """The first attempt that ended as most did. An odd one out was often stopped by the check of a format."""
        endings = Counter(call.detail for call in self.attempts)
        return max(self.attempts, key=lambda call: endings[call.detail])

    @property
    def is_hopeless(self) -> bool:
        """Whether other arguments are not worth their time, as a call timed out or the sandbox blocked them all."""
        if any(call.status == "timeout" for call in self.attempts):
            return True
        return len(self.attempts) >= 3 and all(call.blocked for call in self.attempts)

    def has_tried(self, args: Mapping[str, Any]) -> bool:
        return any(call.args == args for call in self.attempts)

    def consider(self, call: Call, before: Sequence[Call] | None = None) -> None:
        """Keep a call if it is the first to succeed, or the first to write. `before` is the start of its sequence."""
        if call.status != "ok":
            return
        if self.working is None or (call.changes and not self.is_writer):
            self.working = Working(call, before or (), in_sequence=before is not None)


def _as_the_world_saw_it(call: Call) -> Call:
    if call.status == "ok" and call.world_error and not call.changes:
        return replace(call, status="refused", detail=f"→ {show(call.result)}\n{call.world_error}")
    return call


class _Caller(ExitStack):
    """Calls a tool from the baseline.

    A server is slow to start, so it is kept while it refuses and changes nothing. Any other answer from a kept server
    is asked for again from a fresh one.
    """

    def __init__(self, bench: Bench, tool: Tool) -> None:
        super().__init__()
        self._bench = bench
        self._tool = tool
        self._kept: World | None = None

    def call(self, args: Mapping[str, Any]) -> Call:
        kept = self._kept
        self._kept = None
        world = kept or self.enter_context(self._bench.lease(self._tool.name))
        call = _as_the_world_saw_it(world.call(self._tool.name, **args))
        if self._tool.world and call.status == "refused" and not call.changes:
            self._kept = world
            return call
        self.close()
        if kept:
            return self.call(args)
        return call


class _Searcher:
    """Runs the stages of the search that call one tool by itself."""

    def __init__(self, bench: Bench, tool: Tool, caller: _Caller) -> None:
        self._sequences = bench.sequences()
        self._catalog = bench.catalog
        self._tool = tool
        self._caller = caller
        self._search = Search(tool)

    def run(self) -> Search:
        example = None
        if self._tool.example is not None:
            example = self._attempt(dict(self._tool.example))
        self._consider_sequences()
        still_has_to_write = self._tool.writes and not self._search.is_writer
        if example and example.status == "ok" and not still_has_to_write:
            return self._search
        draws = drawn_arguments(self._tool, self._catalog)
        self._try_draws(draws)
        self._try_optional_arguments(draws)
        self._try_hints()
        return self._search

    def _attempt(self, args: dict[str, Any]) -> Call:
        call = self._caller.call(args)
        self._search.attempts.append(call)
        self._search.consider(call)
        return call

    def _consider_sequences(self) -> None:
        for played in self._sequences:
            for index, call in enumerate(played.calls):
                if call.tool == self._tool.name:
                    self._search.consider(_as_the_world_saw_it(call), played.calls[:index])

    def _has_enough(self) -> bool:
        if self._search.is_writer:
            return True
        if self._tool.writes:
            return False
        successes = len([call for call in self._search.attempts if call.status == "ok"])
        if self._tool.writes is False:
            return successes >= 1
        # A success that wrote nothing may have been a no-op, or an answer of "not found" with no marker.
        return successes >= 3

    def _try_draws(self, draws: Sequence[dict[str, Any]]) -> None:
        for args in draws:
            if self._has_enough() or self._search.is_hopeless:
                return
            self._attempt(args)

    def _try_optional_arguments(self, draws: Sequence[dict[str, Any]]) -> None:
        """Add its optional arguments to the working call, all and then each. Without them an update writes nothing."""
        search = self._search
        if not search.working or self._tool.writes is not None or _NAME_OF_A_READ.match(self._tool.name):
            return
        given = search.working.call.args
        optional = _further_arguments(given, draws)
        additions = [optional] + [{name: value} for name, value in optional.items()]
        for addition in additions[:_MOST_WITH_OPTIONALS]:
            if search.is_writer or search.is_hopeless:
                return
            args = {**given, **addition}
            if not search.has_tried(args):
                self._attempt(args)

    def _try_hints(self) -> None:
        """Try the values that the tool's errors suggest."""
        search = self._search
        queue = []
        for call in search.attempts[:3]:
            queue += amended(call, self._tool, self._catalog)
        most_attempts = len(search.attempts) + _MOST_HINTED
        while queue and len(search.attempts) < most_attempts:
            if search.working or search.is_hopeless:
                return
            args = queue.pop(0)
            if search.has_tried(args):
                continue
            known_errors = {call.detail for call in search.attempts}
            call = self._attempt(args)
            if call.detail not in known_errors:  # the call may have got further, so its hints come next
                queue = amended(call, self._tool, self._catalog) + queue


def _further_arguments(given: Mapping[str, Any], draws: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the other arguments of the first draw that has more than the `given` ones."""
    for args in draws:
        if args.keys() > given.keys():
            return {name: value for name, value in args.items() if name not in given}
    return {}


def _search_alone(bench: Bench, tool: Tool) -> Search:
    with _Caller(bench, tool) as caller:
        return _Searcher(bench, tool, caller).run()


def _call_after(bench: Bench, before: Call, tool: str, args: Mapping[str, Any]) -> Call:
    with bench.lease(tool) as world:
        world.call(before.tool, **before.args)
        return _as_the_world_saw_it(world.call(tool, **args))


def _search_after_others(bench: Bench, search: Search, prerequisites: Sequence[Search]) -> None:
    """Try a tool that never worked alone after each of some others, such as one that identifies the customer."""
    alone = search.typical
    typical_first = sorted(search.attempts, key=lambda call: call.detail != alone.detail)
    draws = [call.args for call in typical_first[:_DRAWS_AFTER_A_PREREQUISITE]]
    for prerequisite in prerequisites:
        successes = [call for call in prerequisite.attempts if call.status == "ok"]
        for before in successes[:_CALLS_OF_A_PREREQUISITE]:
            for args in draws:
                call = _call_after(bench, before, alone.tool, args)
                if args is draws[0] and call.status == alone.status and call.detail == alone.detail:
                    break  # the earlier call made no difference
                if call.status == "ok" and (search.working is None or call.changes):
                    search.working = Working(call, [before])
                if call.status == "timeout" or search.is_writer:
                    return
                if search.working and not bench.catalog.sources:
                    return  # with no table to look at, more calls would not show a write either
        if search.working:
            return


def _likely_prerequisites(found: Sequence[Search]) -> list[Search]:
    """Return the tools that work alone. Those named like a sign-in come first, and readers come before writers."""
    working_alone = [search for search in found if search.working and not search.working.before]
    working_alone.sort(key=lambda search: (not _NAME_OF_A_PREREQUISITE.search(search.tool.name), search.is_writer))
    return working_alone[:_MOST_PREREQUISITES]


def _all_searches(bench: Bench) -> list[Search]:
    reachable = [tool for tool in bench.tools.values() if not tool.unreachable and not tool.unmet]
    found = bench.each(lambda tool: _search_alone(bench, tool), reachable)
    # Where the contract says what a tool requires, that is what is tested.
    without_requires = [search for search in found if search.tool.unmet is None]
    prerequisites = _likely_prerequisites(without_requires)
    failing = [search for search in without_requires if not search.working and not search.is_hopeless]
    if prerequisites and failing:
        bench.each(lambda search: _search_after_others(bench, search, prerequisites), failing)
    return found


def searches(bench: Bench) -> list[Search]:
    """Return a search for each tool that can be reached and whose `requires` work. The suites share them."""
    return bench.once("probes.searches", lambda: _all_searches(bench))
