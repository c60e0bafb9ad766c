"""A slot is one sandbox with its copy of the repo. Slots are made on demand and reused."""

import posixpath
import threading
import uuid
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

from orchestrator.errors import WorldUnavailable
from orchestrator.sandbox.base import Sandbox
from orchestrator.sandbox.channel import Channel
from orchestrator.sandbox.link import HelperProcess, Link
from orchestrator.sandbox.repo_archive import RepoArchive

T = TypeVar("T")


class Keeper:
    """Holds things that are entered on first use and left together."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._kept: dict[Hashable, Any] = {}
        self._lock = threading.RLock()
        self._closed = False

    def keep(self, key: Hashable, make: Callable[[], AbstractContextManager[T]]) -> T:
        with self._lock:
            if self._closed:
                raise WorldUnavailable("orch is stopping")
            if key not in self._kept:
                self._kept[key] = self._stack.enter_context(make())
            kept: T = self._kept[key]
            return kept

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._stack.close()


class Slot(Keeper):
    def __init__(self, sandbox: Sandbox, repo_archive: RepoArchive, root: str, patience: float) -> None:
        super().__init__()
        self.repo_archive = repo_archive
        self._patience = patience
        self._helpers: dict[tuple[Path, ...], HelperProcess] = {}
        try:
            if spare := vars(sandbox).pop("spare", None):
                self.keep("sandbox", lambda: spare[0])
            self.link: Link = spare[1] if spare else Link(self.keep("sandbox", sandbox.launch))
            self.layout = self.link.layout
            self.root = posixpath.normpath(f"{self.layout.repo}/{root}")
            archive = f"{self.layout.slot}/repo.tar"
            self.link.put(archive, repo_archive.chunks())
            self.link.request("unpack", archive=archive)
        except BaseException:
            self.close()
            raise

    def helper(self, *sources: Path) -> HelperProcess:
        if sources not in self._helpers or self._helpers[sources].channel.closed:
            self._helpers[sources] = HelperProcess(self.link, sources, self._patience)
        return self._helpers[sources]

    def helper_channels(self) -> list[int]:
        return [helper.channel.number for helper in self._helpers.values() if not helper.channel.closed]

    def listen(self, serve: Callable[[Channel], None], port: int = 0) -> int:
        """On loopback inside, until the lease ends. Gives the port."""
        name = uuid.uuid4().hex
        self.link.routes[name] = serve
        bound: int = self.link.request("listen", route=name, port=port)
        return bound

    def reset(self) -> None:
        self.link.routes.clear()
        self.link.request("reset", keep=self.helper_channels())
        self.link.drain()

    def cut(self) -> None:
        """End the sandbox at once, from any thread. Whoever holds its lease gets `WorldUnavailable`."""
        self.link.cut()


class SlotPool:
    """Taking a slot never waits for another lease, so leases can nest. `--jobs` limits the threads that take them."""

    def __init__(self, make: Callable[[], Slot]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._idle: list[Slot] = []
        self._busy: set[Slot] = set()
        self.stopping = False

    def take(self) -> Slot:
        with self._lock:
            slot = self._idle.pop() if self._idle else None
        if slot and not slot.link.alive:
            slot.close()
            return self.take()
        if not self.stopping:
            slot = slot or self._make()
            with self._lock:
                if not self.stopping:
                    self._busy.add(slot)
                    return slot
        if slot:
            slot.close()
        raise WorldUnavailable("orch is stopping")

    def give_back(self, slot: Slot, sound: bool) -> None:
        reusable = False
        try:
            with suppress(WorldUnavailable, OSError):
                if sound:
                    slot.reset()
                    reusable = True
        finally:
            with self._lock:
                self._busy.discard(slot)
                if reusable := reusable and not self.stopping:
                    self._idle.append(slot)
            if not reusable:
                slot.close()

    def stop(self) -> None:
        """Refuse new leases, and break off those under way."""
        with self._lock:
            self.stopping = True
            busy = list(self._busy)
        for slot in busy:
            slot.cut()

    def close(self) -> None:
        self.stop()
        with self._lock:
            slots, self._idle = [*self._idle, *self._busy], []
        with ExitStack() as stack:
            for slot in slots:
                stack.callback(slot.close)
