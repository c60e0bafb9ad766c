"""Compiles the repo's files, with a tap on each tool, and saves later leases from doing so again.

Bytecode on disk would be one more thing for a trial to leave behind. Instead a worker notes what it had to compile, and
the process that forks the next one compiles that first, without running it. Code is reused only for the same bytes.
"""

from __future__ import annotations

import ast
import contextlib
import os
import types
import warnings
from typing import Any

from . import wire
from .door import LEASE

NOTES = os.path.join(LEASE, "compiled.jsonl")
_TAPS = f"{__package__}.taps"

Site = tuple[int, str, int]
"""A tool's line and name, and its index among the lease's sites."""
Wanted = tuple[str, tuple[Site, ...]]

_ready: dict[Wanted, tuple[bytes, types.CodeType | None]] = {}


class _Decorate(ast.NodeTransformer):
    def __init__(self, sites: tuple[Site, ...]) -> None:
        self._sites = {(line, name): index for line, name, index in sites}

    def _tap(self, node: ast.AST, line: int, name: str) -> ast.expr | None:
        if (line, name) not in self._sites:
            return None
        call = ast.parse(f"__import__({_TAPS!r}, fromlist='_').tap({self._sites[line, name]})", mode="eval").body
        for part in ast.walk(call):
            ast.copy_location(part, node)
        return call

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        call = self._tap(node, min(part.lineno for part in (node, *node.decorator_list)), node.name)
        self.generic_visit(node)
        if call:
            node.decorator_list.append(call)
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        call = self._tap(node, node.lineno, "<lambda>")
        self.generic_visit(node)
        return ast.copy_location(ast.Call(call, [node], []), node) if call else node


def _compile(path: str, source: bytes, sites: tuple[Site, ...]) -> types.CodeType:
    module = _Decorate(sites).visit(ast.parse(source, path)) if sites else source
    code: types.CodeType = compile(module, path, "exec", dont_inherit=True)
    return code


def code_of(path: str, sites: tuple[Site, ...]) -> types.CodeType:
    with open(path, "rb") as file:
        source = file.read()
    known, code = _ready.get((path, sites), (None, None))
    if code and known == source:
        return code
    code = _compile(path, source, sites)
    with contextlib.suppress(OSError), open(NOTES, "ab") as notes:
        notes.write(wire.encode({"path": path, "sites": sites}))
    return code


def as_wanted(path: Any, sites: Any) -> Wanted:
    return str(path), tuple((int(line), str(name), int(index)) for line, name, index in sites)


def noted() -> list[Wanted]:
    """At the end of a lease."""
    with (
        contextlib.suppress(OSError, ValueError, TypeError),
        open(os.open(NOTES, os.O_RDONLY | os.O_NONBLOCK), "rb") as file,
    ):
        return [as_wanted(**wire.decode(line)) for line in file]
    return []


def prepare(wanted: list[Wanted]) -> None:
    """Before a fork."""
    for path, sites in (one for one in wanted if one not in _ready):
        _ready[path, sites] = b"", None
        with contextlib.suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                source = file.read()
            _ready[path, sites] = source, _compile(path, source, sites)
