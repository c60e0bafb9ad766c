"""The servers of a run. A server has one clock, so each serves one sandbox at a time."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from orchestrator.plugin import Host

from .server import Supervisor
from .template import Templates


class ServerPool(ExitStack):
    def __init__(self, host: Host, image: str | None) -> None:
        super().__init__()
        self._host, self._image = host, image
        self._idle: list[Templates] = []
        self._lock = threading.Lock()

    @contextmanager
    def lend(self) -> Iterator[Templates]:
        """Give a server with the templates that it has. It starts when it is first used."""
        with self._lock:
            if self._idle:
                templates = self._idle.pop()
            else:
                templates = Templates(self.enter_context(Supervisor(self._host, self._image)))
        try:
            yield templates
        finally:
            with self._lock:
                self._idle.append(templates)
