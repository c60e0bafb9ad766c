"""Loads the `file.py:function` of a `python` step or check. These are the tester's own code, and run on the host."""

import sys
import threading
import traceback
import types
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from orchestrator.wording import suggest

_lock = threading.RLock()
_modules: dict[tuple[Path, bytes], types.ModuleType] = {}


class PythonFunction:
    def __init__(self, folder: Path, name: str) -> None:
        file, _, self._name = name.rpartition(":")
        self.file = (folder / file).resolve()

    def load(self) -> Callable[..., Any]:
        source = self.file.read_bytes()
        with _lock:
            if (self.file, source) not in _modules:
                _modules[self.file, source] = self._run(source)
        names = vars(_modules[self.file, source])
        function = names.get(self._name)
        if not callable(function):
            known = [name for name, value in names.items() if isinstance(value, types.FunctionType)]
            raise LookupError(f"{self.file.name} has no function {self._name}. {suggest(self._name, known)}")
        return function  # type: ignore[no-any-return]

    def _run(self, source: bytes) -> types.ModuleType:
        name = f"_orch_user_{len(_modules)}"
        module = sys.modules[name] = module_from_spec(ModuleSpec(name, SourceFileLoader(name, str(self.file))))
        module.__file__ = str(self.file)
        earlier_setting = sys.dont_write_bytecode
        sys.dont_write_bytecode = True  # none may appear in the user's repo
        sys.path.append(str(self.file.parent))
        try:
            # Not optimised, so that `assert` works under `python -O` too.
            exec(compile(source, self.file, "exec", dont_inherit=True, optimize=0), vars(module))
        finally:
            sys.path.remove(str(self.file.parent))
            sys.dont_write_bytecode = earlier_setting
        return module

    def explain(self, error: BaseException) -> str:
        """An exception from the function, with the line of its file that it came from."""
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(self.file)]
        text = f"{type(error).__name__}: {error}"
        if isinstance(error, AssertionError):
            source_line = frames[-1].line if frames else None
            text = str(error) or source_line or "an assertion failed"
        return f"{text}  ({self.file.name}:{frames[-1].lineno})" if frames else text
