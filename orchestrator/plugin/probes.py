"""What a probe suite implements, and what it is given to do so."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeVar

from orchestrator.records.data import Call, Ending
from orchestrator.records.results import Probe

from .catalog import Catalog
from .kinds import Store
from .world import World

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True)
class Tool:
    name: str
    schema: Mapping[str, Any]
    """The JSON Schema of its arguments."""
    example: Mapping[str, Any] | None = None
    writes: bool | None = None
    refusal_may_change: Sequence[str] = ()
    unreachable: str = ""
    """Why it cannot be called, if it cannot."""
    world: str | None = None
    """The world that serves it, if one does."""
    unmet: str | None = None
    """What goes wrong in its `requires`: empty if nothing does, and None if it has none."""
    dispatcher: str | None = None
    """The function that calls it by name, if one does."""
    defaulted: Sequence[str] | None = None
    """If its schema is written apart from its code, so that nothing enforces it: the arguments with a default there."""


@dataclass(frozen=True)
class Played:
    """One of the contract's sequences, played from the baseline."""

    name: str
    calls: Sequence[Call]
    problem: str
    """The first step that went wrong, or the part of its `state` that does not hold."""


class Bench(Protocol):
    """The project, as probes see it."""

    @property
    def worlds(self) -> Sequence[str]: ...

    @property
    def stand_ins(self) -> Sequence[str]:
        """Those of the worlds that only imitate something."""

    @property
    def tools(self) -> Mapping[str, Tool]: ...

    @property
    def strict(self) -> bool: ...

    @property
    def catalog(self) -> Catalog: ...

    def lease(self, tool: str | None = None) -> AbstractContextManager[World]:
        """Fresh worlds, after what `tool` requires. Leases nest, and the last sandbox given back is the next out."""

    def call_unknown(self, tool: str, name: str) -> Ending:
        """Ask the world or the dispatcher behind `tool` for `name`, which it does not have."""

    def store(self, world: World) -> Store:
        """What is behind a handle."""

    def sequences(self) -> Sequence[Played]:
        """The contract's sequences, each played once."""

    def is_waived(self, probe_id: str) -> bool:
        """Whether the contract has a waiver for this probe."""

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """A result that suites share."""

    def each(self, work: Callable[[T], U], items: Iterable[T]) -> list[U]:
        """`map`, on as many threads as there are jobs."""


class ProbeSuite(ABC):
    id: ClassVar[str]
    waivable: ClassVar[bool] = True

    @abstractmethod
    def run(self, bench: Bench) -> Iterable[Probe]:
        """The results, with ids of the form `suite:tool:case`. The core applies the waivers."""
