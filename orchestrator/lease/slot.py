"""A slot is one sandbox with its copy of the repo. Slots are made on demand and reused."""

import posixpath
import threading
import uuid
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, ExitStack, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from orchestrator.errors import WorldUnavailable
from orchestrator.sandbox.channel import Channel
from orchestrator.sandbox.choose import ChosenSandbox
from orchestrator.sandbox.clock import offset_file
from orchestrator.sandbox.helper_process import HelperProcess
from orchestrator.sandbox.repo_archive import RepoArchive
from orchestrator.sandbox.running import RunningSandbox
from orchestrator.worker import clock

T = TypeVar("T")


class KeptResources:
    """Holds context managers that are each entered on first use, and all left together."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._kept: dict[Hashable, Any] = {}
        self._lock = threading.RLock()
        self._closed = False

    def keep(self, key: Hashable, make: Callable[[], AbstractContextManager[T]]) -> T:
        """Return the resource with this key, and make it if this is its first use."""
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


class Slot(KeptResources):
    """Takes over a running sandbox and puts the repo in it. Closing the slot destroys the sandbox."""

    def __init__(self, sandbox: RunningSandbox, repo_archive: RepoArchive, root: str, helper_timeout: float) -> None:
        super().__init__()
        self._stack.callback(sandbox.close)
        self.repo_archive = repo_archive
        self.link = sandbox.link
        self.layout = sandbox.link.layout
        self.root = posixpath.normpath(f"{self.layout.repo}/{root}")
        self._helper_timeout = helper_timeout
        self._helpers: dict[tuple[Path, ...], HelperProcess] = {}
        try:
            archive = f"{self.layout.slot}/repo.tar"
            self.link.put(archive, repo_archive.chunks())
            self.link.request("unpack", archive=archive)
        except BaseException:
            self.close()
            raise

    def helper(self, *sources: Path) -> HelperProcess:
        """Return the process that runs these modules. It outlives leases, and is started again if it has ended."""
        if sources not in self._helpers or self._helpers[sources].channel.closed:
            self._helpers[sources] = HelperProcess(self.link, sources, self._helper_timeout)
        return self._helpers[sources]

    def helper_channels(self) -> list[int]:
        return [helper.channel.number for helper in self._helpers.values() if not helper.channel.closed]

    def listen(self, serve: Callable[[Channel], None], port: int = 0) -> int:
        """Listen on the sandbox's loopback until the lease ends, and return the port."""
        name = uuid.uuid4().hex
        self.link.routes[name] = serve
        bound: int = self.link.request("listen", route=name, port=port)
        return bound

    def set_clock(self, offset: timedelta) -> None:
        """Put the time of day this far from the real one, for every process in the sandbox."""
        self.link.put(f"{self.layout.slot}/{clock.FOLDER}/{clock.OFFSET}", [offset_file(offset)])

    def reset(self) -> None:
        """Undo what a lease did in the sandbox, so that the next lease can have it."""
        self.link.routes.clear()
        self.link.request("reset", keep=self.helper_channels())
        self.link.drain()

    def cut(self) -> None:
        """End the sandbox at once, from any thread. Whoever holds its lease gets `WorldUnavailable`."""
        self.link.cut()


class SlotPool:
    """The slots of one testbed.

    Taking a slot never waits for another lease, so leases can nest. `--jobs` limits the threads that take them.
    """

    def __init__(self, chosen: ChosenSandbox, make_slot: Callable[[RunningSandbox], Slot]) -> None:
        self._sandbox = chosen.sandbox
        self._already_running = chosen.verified
        self._make_slot = make_slot
        self._lock = threading.Lock()
        self._idle: list[Slot] = []
        self._busy: set[Slot] = set()
        self.stopping = False

    def follows_clock(self) -> bool:
        """Whether the time of day can be set in these sandboxes. Ask before any slot is taken."""
        if self._already_running is None:
            self._already_running = RunningSandbox(self._sandbox)
        return self._already_running.link.follows_clock

    def take(self) -> Slot:
        """Return an idle slot, or else a new one."""
        if self.stopping:
            raise WorldUnavailable("orch is stopping")
        slot = self._take_idle() or self._make_slot(self._start_sandbox())
        with self._lock:
            if not self.stopping:
                self._busy.add(slot)
                return slot
        slot.close()
        raise WorldUnavailable("orch is stopping")

    def _take_idle(self) -> Slot | None:
        """Return an idle slot whose sandbox is still alive, and close those that have died."""
        while True:
            with self._lock:
                if not self._idle:
                    return None
                slot = self._idle.pop()
            if slot.link.alive:
                return slot
            slot.close()

    def _start_sandbox(self) -> RunningSandbox:
        """Hand the first slot the sandbox in which the isolation was verified, which saves starting one."""
        with self._lock:
            running = self._already_running
            self._already_running = None
        return running or RunningSandbox(self._sandbox)

    def give_back(self, slot: Slot, sound: bool) -> None:
        """Reset a slot for the next lease. It is closed instead if it is not `sound` or cannot be reset."""
        was_reset = False
        try:
            if sound:
                with suppress(WorldUnavailable, OSError):
                    slot.reset()
                    was_reset = True
        finally:
            with self._lock:
                self._busy.discard(slot)
                reusable = was_reset and not self.stopping
                if reusable:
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
            slots = [*self._idle, *self._busy]
            self._idle = []
        with ExitStack() as stack:
            if self._already_running:
                stack.callback(self._already_running.close)
            for slot in slots:
                stack.callback(slot.close)
