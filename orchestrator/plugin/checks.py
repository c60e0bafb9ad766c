"""What a type of check implements, and what it is given to do so."""

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator

from orchestrator.records.results import Trial

from .kinds import Options
from .world import World


def _as_written(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


Text = Annotated[str, BeforeValidator(_as_written, json_schema_input_type=str | float | bool)]
"""Text in a user's file. An unquoted `120.00` counts as the text that was written."""


@dataclass(frozen=True)
class Evidence:
    world: World
    """Read-only, and of the check's `world` if it names one."""
    trial: Trial
    """What the agent did and said. It has no verdict yet."""
    search: Callable[[str, str, int], object] = re.search
    """Whether a pattern is found in a text, with these flags. Unlike `re.search`, it ends at `limits.check_time`."""


class CheckFailed(Exception):
    """The check does not hold, and the message shows what differs. Any other exception means that it is broken."""


class CheckUnknown(Exception):
    """The evidence cannot settle the check, and the message says why."""


class Check(Options):
    """One entry of `ready`, `checks` or `goals`. The validation context has `folder`, that of the file it is in."""

    key: ClassVar[str]
    """The field whose presence selects this type."""

    reads_world: ClassVar[bool] = True
    """Whether it takes the place of the default comparison with the solution."""

    reads_rows: ClassVar[bool] = True
    """Whether a check that reads the world looks at more than `changes()`, which holds only the agent's."""

    name: Text = ""
    """What reports call it."""
    world: str | None = None
    """The world that it reads; by default the first."""

    @abstractmethod
    def verify(self, evidence: Evidence) -> None:
        """Raise `CheckFailed` unless it holds."""

    def title(self) -> str:
        """What reports call it when it has no `name`."""
        subject = getattr(self, self.key)
        return f"{self.key} {subject}" if isinstance(subject, str) else self.key

    def files(self) -> Sequence[Path]:
        """Files that give the answer away. They are kept out of the agent's copy of the repo."""
        return ()

    def tools(self) -> Sequence[str]:
        """The tools that it names, so that a misspelt one is caught."""
        return ()
