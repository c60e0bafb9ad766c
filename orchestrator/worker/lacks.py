"""Finds out that the repo's code lacks a package or an environment variable, which is no fault of the agent's.

The agent may crash of it, or its server may answer 500, or it may catch the error and apologise. So the lack is noted
where it arises, as an import finds nothing or a variable is not there, and `handlers.py` says whether the code is
ready to do without. A lack that only a library or a later check turns into an error is read from that error.
"""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import sys
import types
from collections.abc import Sequence
from typing import Any, Callable

from . import failures

_IMPORTING = ("<frozen importlib._bootstrap", os.path.join("importlib", "__init__.py"))
_VARIABLE = r"\b[A-Z][A-Z0-9_]{3,}\b"
_NO_API_KEY = r"(?i)\b(no|missing) api.?key\b|\bapi.?key\b.{0,30}\b(is missing|is required|not (set|provided|found))"
_ASSIGNMENT = r"\s*([\w.]+)\s*(:[^=]+)?=\s*(os\.)?(getenv|environ\.get)\([^()]*\)\s*(#.*)?$"

_tell: Callable[..., None] | None = None
_unset: dict[str, None] = {}
"""The variables that anyone has asked for in vain, in that order."""
_read_as_none: dict[tuple[str, int], str] = {}
"""Those for which the repo's code got None, by the file and line that asked."""


def watch(tell: Callable[..., None]) -> None:
    global _tell
    _tell = tell
    sys.meta_path.append(_LastFinder)
    _watch_variables()
    original_hook = sys.excepthook

    def excepthook(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        explain(error)
        original_hook(kind, error, traceback)

    sys.excepthook = excepthook


class _LastFinder:
    """It is asked only about modules that no other finder has found."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: types.ModuleType | None = None) -> None:
        frame: Any = sys._getframe(1)
        while frame and any(part in frame.f_code.co_filename for part in _IMPORTING):
            frame = frame.f_back
        if frame and failures.in_repo(frame.f_code.co_filename):
            with contextlib.suppress(Exception):
                later_finders = sys.meta_path[sys.meta_path.index(_LastFinder) + 1 :]
                if _is_installable(name) and not any(finder.find_spec(name, path) for finder in later_finders):
                    _note_unless_optional("module", name, frame, ModuleNotFoundError)


def _is_installable(module: str) -> bool:
    """A part that an installed package or the repo does not have is a mistake in the code, unless it is a namespace."""
    parent = sys.modules.get(module.rpartition(".")[0])
    if parent is None:
        return True
    is_namespace = not getattr(parent, "__file__", None)
    folders = list(getattr(parent, "__path__", ()))
    return is_namespace and bool(folders) and not any(failures.in_repo(folder) for folder in folders)


def _watch_variables() -> None:
    environ_class: Any = type(os.environ)
    original = environ_class.__getitem__

    def __getitem__(self: object, name: Any) -> Any:
        try:
            return original(self, name)
        except KeyError:
            with contextlib.suppress(Exception):
                _on_unset_variable(name, sys._getframe(1))
            raise

    environ_class.__getitem__ = __getitem__


def _on_unset_variable(name: str, caller: Any) -> None:
    if failures.in_repo(caller.f_code.co_filename):
        _note_unless_optional("setting", name, caller, KeyError)
        return
    if caller.f_locals.get("default") is not None:
        return
    _unset.pop(name, None)
    _unset[name] = None
    while caller.f_code.co_name in ("get", "getenv") and not failures.in_repo(caller.f_code.co_filename):
        caller = caller.f_back
    if failures.in_repo(caller.f_code.co_filename):
        _read_as_none[caller.f_code.co_filename, caller.f_lineno] = name


def _note_unless_optional(kind: str, name: str, frame: types.FrameType, error: type[Exception]) -> None:
    from . import handlers  # it needs `ast`, which most trials never do

    if _tell and not handlers.does_without(frame, error):
        _tell(kind, name, where=_place(frame.f_code.co_filename, frame.f_lineno))


def _place(filename: str, line: int) -> str:
    return f"{os.path.relpath(filename, failures.REPO)}:{line}"


def explain(error: BaseException) -> None:
    """Note the lack behind an exception that has ended the agent, if there is one."""
    if _tell is None:
        return
    with contextlib.suppress(Exception):
        module = _missing_module(error)
        name = module or _missing_variable(error)
        if name:
            _tell("module" if module else "setting", name, where=failures.describe(error)["where"])


def _missing_module(error: BaseException) -> str | None:
    for link in failures.chain(error):
        if isinstance(link, ModuleNotFoundError) and link.name:
            return link.name if _is_installable(link.name) else None
        if isinstance(link, ImportError) and not link.name and "-packages/" in failures.origin(link):
            return str(link)  # a library says in its own words what has to be installed
        if not isinstance(link, ImportError) and link.__cause__ is None:  # what it was raised during is not its cause
            break
    return None


def _missing_variable(error: BaseException) -> str | None:
    frames = failures.frames_of(error)
    if any("/pydantic_settings/" in frame.tb_frame.f_code.co_filename for frame in frames):
        for problem in getattr(error, "errors", list)():
            if problem["type"] == "missing":
                return str(problem["loc"][0]).upper()
    for name in re.findall(_VARIABLE, str(error)):
        if name in _unset and name not in os.environ:
            return str(name)
    if re.search(_NO_API_KEY, str(error)):  # an SDK need not say where it looked
        keys = [name for name in _unset if name.endswith("API_KEY")]
        if keys:
            return keys[-1]
    if not (failures.describe(error)["refusal"] or isinstance(error, SystemExit) or "None" in str(error)):
        return None
    own = [frame for frame in frames if failures.in_repo(frame.tb_frame.f_code.co_filename)]
    return _variable_used_at(own[-1].tb_frame.f_code.co_filename, own[-1].tb_lineno) if own else None


def _variable_used_at(filename: str, line: int) -> str | None:
    """Return an unset variable whose value is used on this line, or in the condition just above it."""
    above = linecache.getline(filename, line - 1)
    lines = [line - 1, line] if above.lstrip().startswith(("if ", "elif ")) else [line]
    source = "".join(linecache.getline(filename, number) for number in lines)
    for (file, number), name in _read_as_none.items():
        if file == filename and number in lines:
            return name
        assigned = re.match(_ASSIGNMENT, linecache.getline(file, number))
        if assigned and re.search(rf"(?<!\w){re.escape(assigned[1])}\b", source):
            return name
    return None
