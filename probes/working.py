"""Finds a call with which a tool succeeds. Every suite starts from it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from orchestrator.plugin import Bench, Call, Tool, World

from .drawing import drawn_arguments


@dataclass(frozen=True)
class Working:
    call: Call
    before: Sequence[Call] = ()
    """The calls that lead up to it, if it only works within a sequence."""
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

    def consider(self, call: Call, before: Sequence[Call] | None = None) -> None:
        if call.status == "ok" and (self.working is None or (call.changes and not self.is_writer)):
            self.working = Working(call, before or (), before is not None)


def _search(bench: Bench, tool: Tool) -> Search:
    search = Search(tool)

    def attempt(args: dict[str, object]) -> Call:
        with bench.lease(tool.name) as world:
            search.attempts.append(world.call(tool.name, **args))
        search.consider(search.attempts[-1])
        return search.attempts[-1]

    if tool.example is not None:
        attempt(dict(tool.example))
    for played in bench.sequences():
        for index, call in enumerate(played.calls):
            if call.tool == tool.name:
                search.consider(call, played.calls[:index])
    if tool.example is not None and search.attempts[0].status == "ok" and (search.is_writer or not tool.writes):
        return search
    for args in drawn_arguments(tool, bench.catalog):
        # A success that wrote nothing may have been a no-op, or an answer of "not found" with no marker.
        successes = sum(call.status == "ok" for call in search.attempts)
        enough = search.is_writer or (not tool.writes and successes >= (1 if tool.writes is False else 3))
        if enough or attempt(args).status == "timeout":
            break
    return search


def searches(bench: Bench) -> list[Search]:
    """One for each tool that can be reached, and whose `requires` work."""
    reachable = [tool for tool in bench.tools.values() if not (tool.unreachable or tool.unmet)]
    return bench.once("probes.searches", lambda: bench.each(lambda tool: _search(bench, tool), reachable))
