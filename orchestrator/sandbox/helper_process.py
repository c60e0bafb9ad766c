"""A process inside a sandbox that loads some modules and runs their functions on request."""

import signal
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.errors import WorldUnavailable
from orchestrator.plugin.runtime import HelperError
from orchestrator.worker import wire

from .link import Link


def loading(sources: Sequence[Path]) -> dict[str, Any]:
    """Return the request that makes a helper load these modules."""
    return {"sources": [(path.stem, path.read_text("utf-8")) for path in sources]}


def helper_result(reply: Mapping[str, Any]) -> Any:
    """Return the result in a helper's reply, or raise the error in it."""
    if "error" in reply:
        raise HelperError(reply["error"], reply["message"])
    return reply["result"]


class HelperProcess:
    """Runs modules inside the sandbox; see `Runtime.helper`."""

    def __init__(self, link: Link, sources: Sequence[Path], timeout: float) -> None:
        self._link = link
        self._timeout = timeout
        self._lock = threading.Lock()
        self.channel = link.spawn("helper", link.layout.env, link.layout.base)
        self._ask(loading(sources))

    def call(self, function: str, /, **args: Any) -> Any:
        return self._ask({"function": function, "args": args})

    def _ask(self, request: dict[str, Any]) -> Any:
        message = wire.encode(request)
        with self._lock:
            try:
                self.channel.write(message)
                line = self.channel.read_line(self._timeout)
            except BaseException as error:
                self.channel.close()  # a late answer must not be taken for the answer to the next request
                self.channel.closed = True
                if isinstance(error, TimeoutError):
                    raise WorldUnavailable(f"the world gave no answer in {self._timeout:g}s") from None
                raise
        if not line:
            raise self._why_it_ended()
        return helper_result(wire.decode(line))

    def _why_it_ended(self) -> WorldUnavailable:
        self.channel.wait_closed(1)
        if not self._link.alive:
            return self._link.unavailable()
        if self.channel.ended and self.channel.ended.code == -signal.SIGKILL:
            return WorldUnavailable("the world's helper was killed")
        return WorldUnavailable("the world's helper has stopped")
