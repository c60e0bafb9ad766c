"""Makes `random`, `uuid`, `secrets` and `os.urandom` follow a seed, so that a call can be made again with its luck.

One stream of numbers for a whole process would not do. An agent's framework draws ids of its own between the calls,
and a solution has no framework, so the two would soon be out of step. Each call of a tool therefore gets a stream of
its own from the core, which starts as the tool's body does. All other code draws from its process's stream.

A generator that the repo seeds for itself is left to follow that seed.
"""

from __future__ import annotations

import _random
import itertools
import os
import random
from typing import Any

from . import nesting
from .pipes import LEASE

_plain_seed = random.Random.seed
_BITS_OF_A_SEED = 128


class Stream(_random.Random):
    def __init__(self, seed: int) -> None:
        super().seed(seed)
        self.pid = os.getpid()
        """A forked process must not repeat its parent's numbers."""

    @classmethod
    def of(cls, seed: str) -> Stream:
        return cls(int(seed, 16))


_lease_seed = ""
"""It is empty in the preloader, which belongs to no lease."""
_process_stream: Stream | None = None
_real_urandom = os.urandom


def _current() -> Stream:
    """Return the stream of the call on whose behalf this code runs, or else that of the process."""
    global _process_stream
    span = nesting.origin()
    if span and span.stream and span.stream.pid == os.getpid():
        stream: Stream = span.stream
        return stream
    if _process_stream is None or _process_stream.pid != os.getpid():
        _process_stream = _new_process_stream()
    return _process_stream


def _new_process_stream() -> Stream:
    """Number the lease's processes as they first draw, so that no two of them make the same ids."""
    for number in itertools.count() if _lease_seed else ():
        try:
            os.mkdir(os.path.join(LEASE, f"stream-{number}"))
        except FileExistsError:
            continue
        except OSError:  # the agent has removed the folder, or filled the disk
            break
        return Stream.of(f"{_lease_seed}{number:08x}")
    return Stream.of(_real_urandom(16).hex())


def _urandom(size: int, /) -> bytes:
    if size <= 0:
        return _real_urandom(size)
    return _current().getrandbits(size * 8).to_bytes(size, "little")


class _Following(random.Random):
    """A generator that nobody has seeded. It draws from the current stream until somebody does."""

    _has_own_seed = False

    def seed(self, a: Any = None, version: int = 2) -> None:
        self._has_own_seed = a is not None
        if a is not None:
            _plain_seed(self, a, version)

    def random(self) -> float:
        return super().random() if self._has_own_seed else _current().random()

    def getrandbits(self, k: int, /) -> int:
        return super().getrandbits(k) if self._has_own_seed else _current().getrandbits(k)

    def getstate(self) -> Any:
        if not self._has_own_seed:  # whoever asks for the state expects it to tell the numbers to come
            self.seed(_current().getrandbits(_BITS_OF_A_SEED))
        return super().getstate()

    def setstate(self, state: Any) -> None:
        super().setstate(state)
        self._has_own_seed = True

    def __reduce__(self) -> Any:
        return random.Random, (), self.getstate()


def _seed(self: random.Random, a: Any = None, version: int = 2) -> None:
    if a is None and type(self) is random.Random:
        self.__class__ = _Following
    elif a is None:
        _plain_seed(self, _current().getrandbits(_BITS_OF_A_SEED))
    else:
        _plain_seed(self, a, version)


def install() -> None:
    """Take over Python's sources of chance. Do this before a library is imported, as it may keep hold of them."""
    if os.urandom is _urandom:
        return
    os.urandom = _urandom
    random._urandom = _urandom  # type: ignore[attr-defined]
    random.Random.seed = _seed  # type: ignore[method-assign]
    shared = random._inst
    shared.__class__ = _Following
    for name in ("seed", "random", "getrandbits", "getstate", "setstate"):
        setattr(random, name, getattr(shared, name))


def follow(lease_seed: str) -> None:
    """Begin to draw from a lease's seed."""
    global _lease_seed, _process_stream
    install()
    _lease_seed = lease_seed
    _process_stream = None
