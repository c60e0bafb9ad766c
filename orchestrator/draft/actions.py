"""What a model can do. A mistake in a request becomes an answer for the model, never an exception for the user."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from orchestrator.errors import Exit, OrchError
from orchestrator.wording import suggest

from .saved import ActionRequest

_MAX_DEPTH = 20
_MAX_PROBLEMS = 10


class Rejected(Exception):
    """A request cannot be done. The message tells the model what was wrong, and what to do instead."""


class MissingSeam(OrchError):
    """The contract lacks something that only the user can add. Unlike other mistakes, this ends the draft."""

    exit_status = Exit.NOT_PROVED


class Arguments(BaseModel):
    """The arguments of an action. A subclass's name and docstrings are sent to the model, in its schema."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _accept_model_habits(cls, value: Any, info: ValidationInfo) -> Any:
        """Accept null for an argument that is left out, and JSON text for a nested value, as models send both."""
        field = cls.model_fields[info.field_name or ""]
        if value is None and not field.is_required():
            return field.get_default(call_default_factory=True)
        if isinstance(value, str) and get_origin(field.annotation) in (dict, list):
            with suppress(ValueError):
                return _parse_json(value)
        return value


A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Action(Generic[A]):
    """A function that the model can call."""

    name: str
    arguments: type[A]
    do: Callable[[A], str]
    limits: str = ""
    """What the model is told if it gives any other argument."""

    @property
    def described(self) -> tuple[str, dict[str, Any]]:
        """The action's description, and the JSON Schema of its arguments."""
        schema = self.arguments.model_json_schema()
        return schema.pop("description"), schema


def perform(actions: Mapping[str, Action[Any]], request: ActionRequest) -> tuple[bool, str]:
    """Do what the model asked, and return whether it was done and the answer.

    Every error becomes an answer. A request without one is made again when the draft resumes, so a request that raised
    would end every later run too.
    """
    if request.name not in actions:
        return False, f"there is no action {request.name}. {suggest(request.name, actions)}"
    action = actions[request.name]
    try:
        return True, action.do(_parse_arguments(action, request.arguments))
    except MissingSeam:
        raise
    except (Rejected, OrchError) as refusal:
        return False, str(refusal)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        return False, f"orch cannot take this ({cause}). Check its shape, or put it another way."


def readable(arguments: str) -> dict[str, Any]:
    """Return the arguments as a JSON object, or else an empty one: a provider refuses a history with anything else."""
    try:
        value = _parse_json(arguments)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _parse_arguments(action: Action[A], text: str) -> A:
    try:
        return action.arguments.model_validate(_parse_json(text))
    except ValidationError as error:
        problems = [_describe_problem(action, problem) for problem in error.errors()[:_MAX_PROBLEMS]]
        raise Rejected("\n".join(problems)) from None
    except ValueError as error:
        raise Rejected(f"the arguments are not valid JSON: {error}. If they were cut off, send less at once.") from None


def _describe_problem(action: Action[Any], problem: Mapping[str, Any]) -> str:
    place = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
        known = ", ".join(action.arguments.model_fields)
        advice = action.limits or f"{action.name} takes: {known}."
        return f"{place} cannot be given. {advice}"
    return f"{place or 'the arguments'}: {problem['msg']}"


def _parse_json(text: str) -> Any:
    """Parse a model's JSON. Raises `ValueError` for anything that could not be stored or sent back."""
    too_deep = ValueError(f"it is nested more than {_MAX_DEPTH} levels deep")
    try:
        value = json.loads(text.strip() or "{}", parse_constant=_refuse_constant)
        depth = _depth(value)
    except RecursionError:
        raise too_deep from None
    if depth > _MAX_DEPTH:
        raise too_deep
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # raises for half a surrogate pair
    return value


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is no JSON value")


def _depth(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return 1
    return 1 + max(map(_depth, value), default=0)
