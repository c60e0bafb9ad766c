"""Loads the frameworks' adapters, and keeps a faulty one from being taken for a faulty agent.

The worker knows no framework. The core sends every installed framework's inside modules, with a list of them in order
of precedence. A framework's modules are loaded only once the repo has imported that framework.

Every adapter is asked about every object, so one that fails must not stop the rest. Its fault is put aside, and raised
only if orch then needs an object of that framework which no other adapter has claimed.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import json
import os
import sys
import types
from collections.abc import Iterator
from typing import Any, Callable, TypeVar

from . import api, compiling, failures
from .entries import Unreachable

T = TypeVar("T")

_FOLDER = os.path.join(os.path.dirname(__file__), "inside")
_API_NAME = "orchestrator.inside"


class Framework:
    """One entry of the list that `sandbox/bundle.py` writes."""

    def __init__(
        self,
        id: str,
        provider: str,
        packages: list[str],
        loaded_with: list[str],
        modules: list[str],
        converts_arguments: bool,
    ) -> None:
        self.id = id
        self.packages = packages
        self.converts_arguments = converts_arguments
        self._provider = provider
        self._loaded_with = loaded_with
        self._paths = [os.path.join(_FOLDER, name) for name in modules]
        self.adapter = api.Adapter()
        """It claims nothing until `load` has replaced it."""
        self._is_loaded = False
        self._load_fault: str | None = None
        self._question_fault: str | None = None

    def is_in_use(self) -> bool:
        return bool(self._paths) and any(module in sys.modules for module in self._loaded_with)

    def load(self) -> None:
        if self._is_loaded:
            return
        self._is_loaded = True
        try:
            module = _import_modules(f"_orch_framework_{self.id.replace('.', '_')}", self._paths)
            adapter = getattr(module, "adapter", None)
            if not isinstance(adapter, api.Adapter):
                raise TypeError(f"{os.path.basename(self._paths[-1])} must set `adapter` to an instance of Adapter")
            self.adapter = adapter
        except (Exception, SystemExit) as error:
            self._load_fault = self.describe(error)

    def ask(self, question: Callable[[Any], T], subject: Any) -> T | None:
        """Put a question about an object to the adapter. If the adapter is at fault, remember that and return None."""
        try:
            return question(subject)
        except Exception as error:
            if isinstance(error, Unreachable) or failures.passed_through_repo(error):
                raise
            if not _started_in_orch(error) and self.is_behind(subject):  # the framework turns down the repo's object
                raise
            self._question_fault = self.describe(error)
            return None

    @contextlib.contextmanager
    def naming_faults(self) -> Iterator[None]:
        """Turn an exception that started in an inside module into `Unreachable`, which never fails an agent.

        One that started in the repo or in the framework itself goes on as it is.
        """
        try:
            yield
        except (api.Invalid, Unreachable):
            raise
        except Exception as error:
            origin = failures.origin(error)
            is_ours = origin in self._paths or origin == api.Adapter.start.__code__.co_filename
            if not is_ours or failures.is_misfit_of_given_arguments(error):
                raise
            raise Unreachable(self.describe(error)) from error

    @property
    def fault(self) -> str | None:
        return self._load_fault or self._question_fault

    def forget_question_fault(self) -> None:
        self._question_fault = None

    def is_behind(self, value: Any) -> bool:
        """Return whether a value is the framework's, or is a function in a module that uses the framework."""
        candidates = [value]
        function = getattr(value, "__func__", value)
        if isinstance(function, types.FunctionType):
            candidates += function.__globals__.values()
        prefixes = tuple(f"{package}." for package in self.packages)
        for candidate in candidates:
            if any(f"{module}.".startswith(prefixes) for module in _home_modules(candidate)):
                return True
        return False

    def describe(self, error: BaseException) -> str:
        text = f"the plugin for {self.id} ({self._provider}) is faulty: {type(error).__name__}: {error}"
        own = [frame for frame in failures.frames_of(error) if frame.tb_frame.f_code.co_filename in self._paths]
        if own:
            text += f"  ({os.path.basename(own[-1].tb_frame.f_code.co_filename)}:{own[-1].tb_lineno})"
        return f"{text}. Update or uninstall it"


@functools.cache
def installed() -> list[Framework]:
    """Return the frameworks, in order of precedence."""
    with open(os.path.join(_FOLDER, "frameworks.json"), encoding="utf-8") as file:
        return [Framework(**entry) for entry in json.load(file)]


def in_use() -> list[Framework]:
    """Return the frameworks that the repo has imported so far, with their adapters loaded."""
    frameworks = [framework for framework in installed() if framework.is_in_use()]
    for framework in frameworks:
        framework.load()
    return frameworks


def forget_question_faults() -> None:
    """Call this before loading a tool or an agent, as an adapter that failed on one object may do well on the next."""
    for framework in installed():
        framework.forget_question_fault()


def fault_behind(value: Any) -> str | None:
    """Return the fault of the adapter that might have claimed this value, if that adapter has failed."""
    for framework in installed():
        if framework.fault and framework.is_behind(value):
            return framework.fault
    return None


def raise_fault_behind(value: Any) -> None:
    """Refuse to treat an unclaimed value as a plain one if its own framework's adapter has failed."""
    fault = fault_behind(value)
    if fault:
        raise Unreachable(fault)


def raise_any_fault() -> None:
    """Call this when a search has found nothing, which a faulty adapter would explain."""
    for framework in installed():
        if framework.fault:
            raise Unreachable(framework.fault)


def _started_in_orch(error: BaseException) -> bool:
    """Return whether an exception started in the worker or in an inside module, and not in a library."""
    return failures.origin(error).startswith(os.path.dirname(__file__) + "/")


def _home_modules(value: Any) -> list[str]:
    """Return the modules that define a value or its classes. Only its type is looked at, as it may be a lazy proxy."""
    kind = type(value)
    if kind is types.ModuleType:
        return [value.__name__]
    if kind is types.FunctionType:
        return [value.__module__]
    if issubclass(kind, type):
        kind = value
    return [base.__module__ for base in kind.__mro__]


def _import_modules(package_name: str, paths: list[str]) -> types.ModuleType:
    """Run the files in order, as the modules of one new package, and return the last.

    They are not imported in the usual way because they need an `orchestrator.inside`, while orch is not installed here
    and the repo may have an `orchestrator` of its own. So they alone get an `__import__` that knows this name.
    """
    module = sys.modules[package_name] = types.ModuleType(package_name)
    module.__path__ = []
    own_builtins = {**vars(builtins), "__import__": _import_with_api}
    for path in paths:
        name = f"{package_name}.{os.path.basename(path).removesuffix('.py')}"
        module = sys.modules[name] = types.ModuleType(name)
        vars(module).update(__package__=package_name, __file__=path, __builtins__=own_builtins)
        exec(compiling.code_of(path, ()), vars(module))
    return module


def _import_with_api(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    if level or name.partition(".")[0] != "orchestrator":
        return builtins.__import__(name, globals, locals, fromlist, level)
    if name == _API_NAME and fromlist:
        return api
    raise ImportError(f"orch is not installed in the sandbox. Use only `from {_API_NAME} import ...`")
