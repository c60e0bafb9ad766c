"""What a model can do. A mistake in a request is an answer for the model, never an exception for the user."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from orchestrator.errors import Exit, OrchError
from orchestrator.wording import suggest

from .saved import Request

_DEEPEST = 20


class Rejected(Exception):
    """Says what was wrong with a request, and what to do instead."""


class MissingSeam(OrchError):
    """Something that only the user can add. It ends the draft, where other mistakes go back to the model."""

    exit_status = Exit.NOT_PROVED


class Arguments(BaseModel):
    """Its docstring describes the action to the model."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _as_models_write(cls, value: Any, info: ValidationInfo) -> Any:
        """Models give null for what they leave out, and JSON text for a nested value."""
        field = cls.model_fields[info.field_name or ""]
        if value is None and not field.is_required():
            return field.get_default(call_default_factory=True)
        if isinstance(value, str) and get_origin(field.annotation) in (dict, list):
            with suppress(ValueError):
                return _parsed(value)
        return value


A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Action(Generic[A]):
    name: str
    arguments: type[A]
    do: Callable[[A], str]
    limits: str = ""
    """Why it takes no other arguments."""

    @property
    def described(self) -> tuple[str, dict[str, Any]]:
        schema = self.arguments.model_json_schema()
        return schema.pop("description"), schema


def _depth(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, inner), default=0)


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is no JSON value")


def _parsed(text: str) -> Any:
    with suppress(RecursionError):
        if _depth(value := json.loads(text.strip() or "{}", parse_constant=_no_constant)) <= _DEEPEST:
            json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # half a surrogate pair cannot be written
            return value
    raise ValueError(f"it is nested more than {_DEEPEST} levels deep")


def readable(arguments: str) -> dict[str, Any]:
    """A provider refuses a history that holds arguments which are not a JSON object."""
    with suppress(ValueError):
        if isinstance(value := _parsed(arguments), dict):
            return value
    return {}


def _arguments(action: Action[A], text: str) -> A:
    try:
        return action.arguments.model_validate(_parsed(text))
    except ValidationError as error:
        known = ", ".join(action.arguments.model_fields)
        problems = [
            f"{'.'.join(map(str, one['loc']))} cannot be given. {action.limits or f'{action.name} takes: {known}.'}"
            if one["type"] == "extra_forbidden" and len(one["loc"]) == 1
            else f"{'.'.join(map(str, one['loc'])) or 'the arguments'}: {one['msg']}"
            for one in error.errors()[:10]
        ]
        raise Rejected("\n".join(problems)) from None
    except ValueError as error:
        raise Rejected(f"the arguments are not valid JSON: {error}. If they were cut off, send less at once.") from None


def perform(actions: Mapping[str, Action[Any]], request: Request) -> tuple[bool, str]:
    """Whether it was done, and the answer.

    A request without an answer is made again when the draft resumes, so one that raised would end every later run.
    """
    try:
        if request.name not in actions:
            raise Rejected(f"there is no action {request.name}. {suggest(request.name, actions)}")
        action = actions[request.name]
        return True, action.do(_arguments(action, request.arguments))
    except MissingSeam:
        raise
    except (Rejected, OrchError) as refusal:
        return False, str(refusal)
    except Exception as error:
        return (
            False,
            f"orch cannot take this ({type(error).__name__}: {error}). Check its shape, or put it another way.",
        )
