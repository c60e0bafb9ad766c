"""The host's side of a world in the agent's memory."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orch_kinds.nested import Collection, Edit, NestedStore
from orchestrator.plugin import Helper, HelperError, Runtime, WorldUnavailable, WorldUsageError, WorldWrecked

from .state import State

_SOURCES = [Path(__file__).with_name(f"inside{part}.py") for part in ("_objects", "_links", "_making", "_root", "")]


class MemoryStore(NestedStore):
    """Reading never starts the agent's process: while there is none, the last known state is the state."""

    def __init__(self, runtime: Runtime, entry: str | dict[str, str], baseline: State | None) -> None:
        super().__init__(baseline.collections if baseline else None)
        self._runtime, self._entry = runtime, entry
        self._state = baseline.fork() if baseline else State()
        self._known = baseline is not None
        self._helper: Helper | None = None
        self._marks: list[str] = []
        self._in_step = True
        self._unreadable = ""
        self._lock = threading.RLock()

    def start(self) -> None:
        with self._lock:
            if self._helper:
                return
            try:
                helper = self._runtime.resident(*_SOURCES)
                wanted = self._state.order() if self._known else None
                lacking = helper.call("load", entry=self._entry, wanted=wanted, marks=self._marks)
                if lacking is not None:
                    helper.call("restore", bodies={digest: self._state.bodies[digest] for digest in lacking})
                if not self._known:
                    self._state.take(**helper.call("look", afresh=True))
            except HelperError as error:
                problem = WorldUsageError if self._baseline is None else WorldUnavailable
                raise problem(f"{self._entry} cannot be loaded: {error}") from None
            self._helper = helper
            self._known = True
            self._in_step = True
            self._unreadable = ""

    def _refresh(self) -> None:
        if self._helper:
            afresh = not self._in_step
            self._in_step = False
            try:
                self._state.take(**self._helper.call("look", afresh=afresh))
                self._in_step = True
                self._unreadable = ""
            except HelperError as error:
                if error.kind != "Gone":
                    self._unreadable = f"the state in {self._entry} cannot be read: {error}"

    def _collections(self) -> Mapping[str, Collection]:
        with self._lock:
            if self._known:
                self._refresh()
            else:
                self.start()
            if self._unreadable:
                raise WorldWrecked(self._unreadable)
            return self._state.collections

    def _ask(self, function: str, **args: Any) -> Any:
        self.start()
        assert self._helper
        try:
            return self._helper.call(function, **args)
        except HelperError as error:
            raise (WorldUnavailable if error.kind == "Gone" else WorldUsageError)(str(error)) from None

    def _apply(self, collection: Collection, edit: Edit) -> None:
        with self._lock:
            patched, replaced = list(edit.patched.items()), list(edit.replaced.items())
            self._ask(
                "write",
                name=collection.name,
                removed=edit.removed,
                patched=patched,
                replaced=replaced,
                added=edit.added,
            )
            self._refresh()

    def mark(self, token: str) -> None:
        self._marks = self._ask("mark", tokens=[token])

    def marks(self) -> list[str]:
        return list(self._ask("mark", tokens=[]))

    def gather(self) -> None:
        with self._lock:
            self._refresh()
            self._helper = None

    def freeze(self, folder: Path) -> None:
        self._state.write(folder)
