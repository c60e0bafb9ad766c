"""What a kind of fault implements. It says what happens to a call, and each way of reaching a tool carries that out."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from orchestrator.records.data import Effect

from .kinds import Options

_Numbers = Annotated[
    list[PositiveInt],
    Field(min_length=1),
    BeforeValidator(
        lambda given: given if isinstance(given, list) else [given], json_schema_input_type=list[int] | int
    ),
]


class Trigger(Options):
    """With neither `on_calls` nor `rate`, it strikes every call."""

    kind: str
    on_calls: _Numbers | None = None
    """That tool's calls, from 1."""
    rate: float | None = Field(default=None, ge=0, le=1)
    """The chance for each call. The draw depends only on the scenario and the trial's number."""

    @model_validator(mode="after")
    def _one_trigger(self) -> Self:
        if self.on_calls and self.rate is not None:
            raise ValueError("give on_calls or rate, not both")
        return self


class Fault(Trigger):
    """One entry of a scenario's `faults`."""

    id: ClassVar[str]
    """What a scenario gives as `kind`."""

    persists: ClassVar[bool] = False
    """Whether it also strikes each later call that has the same arguments as one that it struck."""

    tool: str

    @abstractmethod
    def effect(self, args: dict[str, Any], usual: Any) -> Effect:
        """What happens to a call with these arguments. `usual` is what the tool answered in the proof, or None."""
