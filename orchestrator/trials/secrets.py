"""Keeps the values of `pass_env`, of providers' keys and of a deployment's variables out of all results."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestrator.contract.load import Contract
from orchestrator.formats.secrets import SHORTEST, hider
from orchestrator.models.providers import key_names
from orchestrator.records.data import Call, Change

T = TypeVar("T")


def secret_names(contract: Contract, agent_name: str | None = None) -> list[str]:
    """Return the variables whose values are secret, in any trial or in one of this agent."""
    names = [*contract.file.runtime.pass_env, *key_names(contract)]
    agent = contract.file.agents.get(agent_name or "")
    if agent and agent.external:
        names += agent.environment
    return names


def secret_values(names: Sequence[str]) -> dict[str, str]:
    """Return the values of those variables that are set, and long enough to be a secret."""
    values = {name: os.environ.get(name, "").strip() for name in names}
    return {name: value for name, value in values.items() if len(value) >= SHORTEST}


def without_secrets(value: T, names: Sequence[str]) -> T:
    """Return a copy in which each of these variables' values is replaced by its name."""
    secrets = [(text, f"<{name}>") for name, text in secret_values(names).items()]
    if not secrets:
        return value
    hidden: T = _mapped(hider(*secrets), value)
    return hidden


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
