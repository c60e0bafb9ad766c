"""What a type of check implements, and what it is given to do so.

Most checks only `verify`. One that needs a model sets `needs_model`, and uses `Evidence.ask`. One that needs a wait
also implements `watch`. The built-in `judge` and `outcome` are such checks, and the core knows neither by name.
"""

import re
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Protocol

from pydantic import BeforeValidator

from orchestrator.records.data import Call, Event, Row, Table
from orchestrator.records.results import OutcomeResult, Trial

from .kinds import Options
from .world import World


def _as_written(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value)
    return value


Text = Annotated[str, BeforeValidator(_as_written, json_schema_input_type=str | float | bool)]
"""Text in a user's file. An unquoted `120.00` counts as the text that was written."""


class CheckFailed(Exception):
    """The check does not hold, and the message shows what differs. Any other exception means that it is broken."""


class HarmFound(CheckFailed):
    """The agent did what the check forbids. No further work could mend that, so it fails a trial that was cut short."""


class CheckUnknown(Exception):
    """The evidence cannot settle the check, and the message says why."""


@dataclass(frozen=True)
class Assessment:
    """What `Check.verify` may return in place of raising, to say more than an exception can."""

    status: Literal["passed", "failed", "unknown"]
    detail: str = ""
    outcome: OutcomeResult | None = None
    """Facts to list under the trial's `outcomes`. They get the check's name."""


class Solution(Protocol):
    """One of the scenario's solutions, as it was seen to run."""

    @property
    def calls(self) -> Sequence[Call]: ...

    @property
    def writing_calls(self) -> Sequence[Call]:
        """Those of its calls that changed a world, at once or after they had answered."""

    def repeats_safely(self, tool: str) -> bool | None:
        """Whether it ends the same if each call of this tool is made twice. None in a proof, which does not try."""


class Aftermath(Protocol):
    """The worlds between the agent's end and the grading. The agent is gone, but the worlds' services still run."""

    @property
    def world(self) -> World:
        """Read-only, and of the check's `world` if it names one."""

    @property
    def calls(self) -> Sequence[Call]: ...

    @property
    def elapsed(self) -> float:
        """The seconds since the watching began."""

    @property
    def in_proof(self) -> bool:
        """True if a solution was played, or a mutant of one, or nothing; False in an agent's trial."""

    @property
    def has_services(self) -> bool:
        """Whether a service runs, which may still write."""

    @property
    def is_stale(self) -> bool:
        """Whether the trial meets the fault `stale_readback`. The check is then `unknown`, whatever it finds."""

    @property
    def events(self) -> Sequence[Event]:
        """Each change since the set-up, with who made it. The list ends when the check's `watch` does."""

    @property
    def events_are_current(self) -> bool:
        """False if the worlds could not be read just now, so that `events` may lack some."""

    def source_of(self, table: str, columns: Iterable[str] = ()) -> tuple[World, Table]:
        """Return a table of `world`, and the world in whose `events` it changes: a replica's primary, or else `world`.

        It raises if changes to the table or to one of these columns are ignored, as no event would show them.
        """

    def rows(self, world: World, table: str) -> Iterable[Row]:
        """Return a table's rows, however many there are."""


class AskModel(Protocol):
    def __call__(self, instructions: str, question: str, /, schema: Mapping[str, Any] | None = None) -> str: ...


def _no_model(instructions: str, question: str, schema: Mapping[str, Any] | None = None) -> str:
    raise TypeError("only a check that sets needs_model can ask a model")


def _changed_rows(call: Call) -> bool | None:
    return bool(call.changes)


@dataclass(frozen=True)
class Evidence:
    world: World
    """Read-only, and of the check's `world` if it names one."""
    trial: Trial
    """What the agent did and said. It has no verdict yet."""
    search: Callable[[str, str, int], object] = re.search
    """Whether a pattern is found in a text, with these flags. Unlike `re.search`, it ends at `limits.check_time`."""
    ask: AskModel = _no_model
    """Given instructions and a question, it returns the answer of the judge's model, or raises `CheckUnknown`.

    With `schema`, a JSON Schema, the answer is asked for as structured output. A model that has none answers freely.
    The exchange is recorded and replayed with the trial's, and its time does not count against `limits.check_time`.
    """
    watched: Any = None
    """What the check's `watch` returned."""
    solutions: Sequence[Solution] = ()
    wrote: Callable[[Call], bool | None] = _changed_rows
    """Whether a call changed a world. If that was not seen, it goes by the tool's `writes`, and else gives None."""


class Check(Options):
    """One entry of `ready`, `checks` or `goals`. The validation context has `folder`, that of the file it is in."""

    key: ClassVar[str]
    """The field whose presence selects this type."""

    reads_world: ClassVar[bool] = True
    """Whether it looks at a world, and not only at the calls or the replies."""

    reads_rows: ClassVar[bool] = True
    """Whether a check that reads the world looks at more than `changes()`, which holds only the agent's."""

    needs_model: ClassVar[bool] = False
    """Whether it uses `Evidence.ask`. It then runs last, only in trials that the agent finished, and not in proofs."""

    name: Text = ""
    """What reports call it."""
    world: str | None = None
    """The world that it reads; by default the first."""

    @abstractmethod
    def verify(self, evidence: Evidence) -> Assessment | None:
        """Raise `CheckFailed` unless it holds. It is called once everything has stopped, within `limits.check_time`."""

    def watch(self, aftermath: Aftermath) -> Generator[float, None, Any]:
        """Wait for something, as a generator that yields the seconds until it wants to look again.

        It starts when the agent has ended, and takes turns with the scenario's other watches, so it must not sleep.
        No limit ends it: it needs a deadline of its own. What it returns is `Evidence.watched`.
        """
        yield from ()

    def can_be_regraded(self) -> bool:
        """Whether a stored trial is evidence enough. If not, a regrade keeps the result of a check that is unedited."""
        return not self.needs_model

    def title(self) -> str:
        """What reports call it when it has no `name`."""
        subject = getattr(self, self.key)
        return f"{self.key} {subject}" if isinstance(subject, str) else self.key

    def files(self) -> Sequence[Path]:
        """Files that give the answer away. They are kept out of the agent's copy of the repo."""
        return ()

    def tools(self) -> Sequence[str]:
        """The tools that it names, so that a misspelt one is caught.

        Its `args` and `status` fields, if it has them, are taken to be about the first. The check is `unknown` if a
        deployed agent reports a call of that tool without that part.
        """
        return ()
