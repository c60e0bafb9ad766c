"""Loads the `file.py:function` of a `python` step or check. These are the tester's own code, and run on the host.

The file, and the modules that it imports from its folder, are run from the command's copies of them.
"""

import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from orchestrator.errors import WorldUsageError
from orchestrator.formats.input_files import InputFiles, inputs_in_use
from orchestrator.formats.python_files import data_files, with_imports
from orchestrator.wording import suggest

_lock = threading.RLock()
_modules: WeakKeyDictionary[InputFiles, dict[Path, types.ModuleType]] = WeakKeyDictionary()
_numbers = count()


class PythonFunction:
    def __init__(self, folder: Path, name: str) -> None:
        file, _, self._name = name.rpartition(":")
        self._inputs = inputs_in_use() or InputFiles()
        self.file = self._inputs.located(folder / file)

    def __deepcopy__(self, memo: object) -> "PythonFunction":
        return self

    def load(self) -> Callable[..., Any]:
        self._require_unchanged_data()
        with _lock:
            loaded = _modules.setdefault(self._inputs, {})
            if self.file not in loaded:
                loaded[self.file] = self._run()
        names = vars(loaded[self.file])
        function = names.get(self._name)
        if not callable(function):
            known = [name for name, value in names.items() if isinstance(value, types.FunctionType)]
            raise LookupError(f"{self.file.name} has no function {self._name}. {suggest(self._name, known)}")
        return function  # type: ignore[no-any-return]

    def _require_unchanged_data(self) -> None:
        """The code opens its data files itself, so it cannot be given their copies."""
        for path in files_used_by(self._inputs, self.file):
            if path.suffix != ".py" and self._inputs.has_changed(path):
                raise WorldUsageError(f"{path.name}, which {self.file.name} reads, changed during the run. Run again.")

    def _run(self) -> types.ModuleType:
        name = f"_orch_user_{next(_numbers)}"
        code = _compiled(self._inputs.read(self.file), str(self.file))
        module = sys.modules[name] = module_from_spec(ModuleSpec(name, SourceFileLoader(name, str(self.file))))
        module.__file__ = str(self.file)
        with _importing_from(self.file.parent, self._inputs):
            exec(code, vars(module))
        return module

    def explain(self, error: BaseException) -> str:
        """An exception from the function, with the line of its file that it came from."""
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(self.file)]
        text = f"{type(error).__name__}: {error}"
        if isinstance(error, AssertionError):
            source_line = frames[-1].line if frames else None
            text = str(error) or source_line or "an assertion failed"
        return f"{text}  ({self.file.name}:{frames[-1].lineno})" if frames else text


def files_used_by(inputs: InputFiles, file: Path) -> list[Path]:
    """Return a tester's Python file, the modules that it imports from its folder, and the data files that they name."""

    def find() -> list[Path]:
        modules = with_imports(inputs, [file], [file.parent])
        return modules + [path for module in modules for path in data_files(inputs, module)]

    return inputs.once(("used by", file), find)


def _compiled(source: bytes, file: str) -> types.CodeType:
    """Not optimised, so that `assert` works under `python -O` too."""
    return compile(source, file, "exec", dont_inherit=True, optimize=0)


class _CopyLoader(SourceFileLoader):
    """Loads a module from given bytes, and never from a `.pyc`, which may be older than an edit in the same second."""

    def __init__(self, name: str, path: str, source: bytes, folder: Path) -> None:
        super().__init__(name, path)
        self.source = source
        self.folder = folder

    def get_code(self, fullname: str) -> types.CodeType:
        return _compiled(self.source, self.path)


class _CopyFinder:
    """Finds modules as Python does, and has those of one folder loaded from their copies."""

    def __init__(self, folder: Path, inputs: InputFiles) -> None:
        self._folder = folder
        self._inputs = inputs

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        place = self._folder.joinpath(*name.split("."))
        if spec is None or spec.origin not in (f"{place}.py", f"{place}/__init__.py"):
            return None
        spec.loader = _CopyLoader(name, spec.origin, self._inputs.read(Path(spec.origin)), self._folder)
        return spec


def _forget_stale_modules(folder: Path, inputs: InputFiles) -> None:
    """Two folders may each have a `helpers.py`, and a program may open a project again after an edit to one."""
    loaders = {name: getattr(module, "__dict__", {}).get("__loader__") for name, module in list(sys.modules.items())}
    ours = {name: loader for name, loader in loaders.items() if isinstance(loader, _CopyLoader)}

    def is_current(loader: _CopyLoader) -> bool:
        path = Path(loader.path)
        return loader.folder == folder and inputs.is_file(path) and inputs.read(path) == loader.source

    if not all(is_current(loader) for loader in ours.values()):
        packages = {name.partition(".")[0] for name in ours}
        for name in loaders:
            if name.partition(".")[0] in packages:
                del sys.modules[name]


@contextmanager
def _importing_from(folder: Path, inputs: InputFiles) -> Iterator[None]:
    _forget_stale_modules(folder, inputs)
    finder = _CopyFinder(folder, inputs)
    earlier_setting = sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # none may appear in the user's repo
    sys.path.append(str(folder))
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = earlier_setting
