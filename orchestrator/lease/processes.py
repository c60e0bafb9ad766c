"""Waits for the worker or a command within limits, and says whose fault it is if one does not answer."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from orchestrator.contract.fields import Limits
from orchestrator.errors import WorldUnavailable
from orchestrator.formats.shortening import end_of
from orchestrator.sandbox.channel import Channel, Ended
from orchestrator.sandbox.docker.memory import LimitedLayout, watch_memory
from orchestrator.sandbox.link import Link
from orchestrator.worker import wire
from orchestrator.worker.failures import SIGNALLED_ITSELF
from orchestrator.worker.usage import STOPPED

MAX_OUTPUT = 10_000_000
GLANCE = 0.02  # how often a wait looks at its limits

Limit = Callable[[], str]
"""Says which limit has been passed, if one has."""


class OverLimit(Exception):
    """The process is still running, and must be killed."""


class TooMuchOutput(OverLimit):
    """So much that it is no answer."""


class Failed(Exception):
    """The agent broke off by its own fault."""


class NotItsFault(Exception):
    """The agent could not be run, or was let down."""


class Died(Exception):
    """The process ended by its own doing, without an answer."""

    def __init__(self, ended: Ended, cause: str = "") -> None:
        super().__init__(cause or _describe(ended))
        self.ended = ended


def _describe(ended: Ended) -> str:
    if ended.code >= 0:
        how = f"status {ended.code}"
    else:
        names = {number.value: number.name for number in signal.Signals}  # most real-time signals have none
        how = names.get(-ended.code, f"signal {-ended.code}")
    last_line = end_of(ended.log.strip().rpartition("\n")[2], 300)
    return f"its process ended with {how}: {last_line}" if last_line else f"its process ended with {how}"


def deadline(seconds: float, name: str) -> Limit:
    """Return a limit that is passed so many seconds from now. `name` is what the user can raise."""
    end = time.monotonic() + seconds
    return lambda: f"it ran for more than {seconds:g}s ({name})" if time.monotonic() > end else ""


@contextmanager
def held_to(link: Link, limits: Limits) -> Iterator[None]:
    """Have a sandbox's supervisor enforce the limits on memory and processes, unless a control group does."""
    if not isinstance(link.layout, LimitedLayout):
        link.request("limit", memory=limits.memory, processes=limits.processes)
    yield


def killed_for(ended: Ended | None) -> str:
    """Return the limit for which the supervisor killed a process, if it did. It marks that in the process's log."""
    if not ended or not ended.code:
        return ""
    last_line = ended.log.rpartition("\n")[2]
    return last_line.removeprefix(STOPPED) if last_line.startswith(STOPPED) else ""


def _require_within(limit: Limit) -> None:
    passed = limit()
    if passed:
        raise OverLimit(passed)


def _patiently(read: Callable[[float], bytes], limit: Limit) -> bytes:
    while True:
        _require_within(limit)
        with suppress(TimeoutError):
            return read(GLANCE)


def _ending(link: Link, channel: Channel, limit: Limit, memory: Limit) -> tuple[Ended, str]:
    """Wait for a process to end. Return how it did, and the limit on memory or processes if that is why."""
    while not channel.wait_closed(GLANCE):
        _require_within(limit)
    ended = channel.ended
    if ended is None:
        raise link.unavailable()
    if ended.code:
        passed = killed_for(ended) or memory()
        if passed:
            return ended, passed
    killed = ended.code in (-signal.SIGKILL, -signal.SIGTERM, 128 + signal.SIGKILL)
    if killed and SIGNALLED_ITSELF not in ended.log:
        raise WorldUnavailable(
            "the agent's process was killed from outside, perhaps because the machine ran out of memory"
        )
    return ended, ""


def ask_worker(link: Link, channel: Channel, request: dict[str, Any], limit: Limit) -> dict[str, Any]:
    memory = watch_memory(link, channel)
    channel.write(wire.encode(request))
    line = _patiently(channel.read_line, limit)
    if not line:
        raise Died(*_ending(link, channel, limit, memory))
    reply: dict[str, Any] = wire.decode(line)
    return reply


def run_command(link: Link, channel: Channel, stdin: str, limit: Limit) -> tuple[str, Ended]:
    """Give a command its input, and return its output and how it ended."""

    def feed() -> None:
        with suppress(WorldUnavailable):
            channel.write(stdin.encode(errors="replace"))
            channel.end()

    memory = watch_memory(link, channel)
    threading.Thread(target=feed, daemon=True).start()  # it may print before it reads
    output = bytearray()
    while data := _patiently(channel.read, limit):
        output += data
        if len(output) > MAX_OUTPUT:
            raise TooMuchOutput(f"it printed more than {MAX_OUTPUT:,} bytes")
    ended, passed = _ending(link, channel, limit, memory)
    if passed:
        raise Died(ended, passed)
    return output.decode(errors="replace"), ended
