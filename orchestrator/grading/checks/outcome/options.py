"""The keys of an `outcome`."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from orchestrator.contract.claims import Claims
from orchestrator.formats.durations import Wait
from orchestrator.plugin import Options, as_pattern, as_sql


class OutcomeOptions(Options):
    quoting: ClassVar[dict[str, Callable[[str, Any], str]]] = {
        "as_of": as_sql,
        "claims.success": as_pattern,
        "claims.failure": as_pattern,
    }

    outcome: str
    """A table."""
    where: dict[str, Any] = {}
    """Values that one row has, all at once."""
    count: int = Field(1, ge=0)
    """Exactly this many such rows."""
    within: Wait = 0.0
    """The deadline, from the end of the agent."""
    stable_for: Wait = 0.0
    """How long it must then stay so."""
    as_of: str | None = None
    """A query for the age of what this world shows: seconds, an interval, or the time up to which it is current."""
    tool: str | None = None
    """The tool that should bring it about. By default, those with which the solution does."""
    claims: Claims | None = None

    @model_validator(mode="after")
    def _age_has_a_limit(self) -> Self:
        if self.as_of and not self.window:
            raise ValueError("as_of needs `within`, as a readback older than within + stable_for is stale")
        return self

    @property
    def window(self) -> float:
        return self.within + self.stable_for
