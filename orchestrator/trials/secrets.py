"""Keeps the values of `pass_env` out of what is shown and stored."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestrator.formats.secrets import SHORTEST, hider
from orchestrator.records.data import Call, Change

T = TypeVar("T")


def secret_values(names: Sequence[str]) -> dict[str, str]:
    """Of those variables that are set, and long enough to be a secret."""
    return {name: text for name in names if len(text := os.environ.get(name, "").strip()) >= SHORTEST}


def without_secrets(value: T, names: Sequence[str]) -> T:
    """A copy in which each of these variables' values is replaced by its name."""
    secrets = [(text, f"<{name}>") for name, text in secret_values(names).items()]
    redacted: T = _mapped(hider(*secrets), value) if secrets else value
    return redacted


def _mapped(hide: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, str):
        return hide(value)
    if isinstance(value, bytes):
        return hide(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if isinstance(value, dict):
        return {_mapped(hide, key): _mapped(hide, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_mapped(hide, item) for item in value)
    if isinstance(value, Call | Change):
        return replace(value, **{name: _mapped(hide, item) for name, item in vars(value).items()})
    if isinstance(value, BaseModel):
        return value.model_copy(update={name: _mapped(hide, item) for name, item in vars(value).items()})
    return value
