"""Compiles the repo's files, with a tap on each tool, and saves later leases from doing so again.

Each lease has a new worker, which would compile the same files anew. Bytecode on disk is no answer: it would be one
more thing for a trial to leave behind. Instead a worker notes what it had to compile, and the process that forks the
next worker compiles that first, without running it. Code is reused only for the same bytes.
"""

from __future__ import annotations

import ast
import contextlib
import os
import types
import warnings
from typing import Any, BinaryIO, NamedTuple

from . import wire
from .pipes import LEASE

_NOTES = os.path.join(LEASE, "compiled.jsonl")
_TAPS_MODULE = f"{__package__}.taps"


class Site(NamedTuple):
    """Where a tool is defined in its file."""

    line: int
    name: str
    number: int
    """Its index among the lease's sites."""


class Unit(NamedTuple):
    """A file to compile, with the tools in it that get a tap."""

    path: str
    sites: tuple[Site, ...]


class _Compiled(NamedTuple):
    source: bytes
    code: types.CodeType


_prepared: dict[Unit, _Compiled | None] = {}
"""None stands for a unit that could not be compiled, so that it is not tried before every fork."""


def code_of(path: str, sites: tuple[Site, ...]) -> types.CodeType:
    """Return a file's code with taps at these sites. If it has not been prepared, note it for the next lease."""
    with open(path, "rb") as file:
        source = file.read()
    unit = Unit(path, sites)
    prepared = _prepared.get(unit)
    if prepared and prepared.source == source:
        return prepared.code
    code = _compile(unit, source)
    with contextlib.suppress(OSError), open(_NOTES, "ab") as notes:
        notes.write(wire.encode({"path": path, "sites": sites}))
    return code


def parse_unit(path: Any, sites: Any) -> Unit:
    """Make a unit from its JSON form."""
    return Unit(str(path), tuple(Site(int(line), str(name), int(number)) for line, name, number in sites))


def noted() -> list[Unit]:
    """Return what the lease that is ending had to compile."""
    with contextlib.suppress(OSError, ValueError, TypeError), _open_without_waiting(_NOTES) as file:
        return [parse_unit(**wire.decode(line)) for line in file]
    return []


def prepare(units: list[Unit]) -> None:
    """Compile these in a process that is about to fork a worker."""
    for unit in units:
        if unit in _prepared:
            continue
        _prepared[unit] = None
        with contextlib.suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with _open_without_waiting(unit.path) as file:
                source = file.read()
            _prepared[unit] = _Compiled(source, _compile(unit, source))


def _open_without_waiting(path: str) -> BinaryIO:
    """The agent may have left a named pipe at this path."""
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb")


def _compile(unit: Unit, source: bytes) -> types.CodeType:
    module: Any = source
    if unit.sites:
        module = _AddTaps(unit.sites).visit(ast.parse(source, unit.path))
    code: types.CodeType = compile(module, unit.path, "exec", dont_inherit=True)
    return code


class _AddTaps(ast.NodeTransformer):
    """Gives each tool's `def` one more decorator, innermost, and wraps a tool that is a lambda in the same call."""

    def __init__(self, sites: tuple[Site, ...]) -> None:
        self._numbers = {(site.line, site.name): site.number for site in sites}

    def _tap(self, node: ast.AST, line: int, name: str) -> ast.expr | None:
        if (line, name) not in self._numbers:
            return None
        text = f"__import__({_TAPS_MODULE!r}, fromlist='_').tap({self._numbers[line, name]})"
        tap = ast.parse(text, mode="eval").body
        for part in ast.walk(tap):
            ast.copy_location(part, node)
        return tap

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        first_line = min(part.lineno for part in (node, *node.decorator_list))
        tap = self._tap(node, first_line, node.name)
        self.generic_visit(node)
        if tap:
            node.decorator_list.append(tap)
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        tap = self._tap(node, node.lineno, "<lambda>")
        self.generic_visit(node)
        if tap:
            return ast.copy_location(ast.Call(tap, [node], []), node)
        return node
