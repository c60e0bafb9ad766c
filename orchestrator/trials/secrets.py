"""Keeps secrets out of a trial as it is stored, and puts them back to grade it again."""

from typing import Any, TypeVar

from orchestrator.contract.load import Contract
from orchestrator.contract.secrets import secrets_of
from orchestrator.formats.secrets import Secrets
from orchestrator.records.results import Trial

T = TypeVar("T")

_EVIDENCE = ("messages", "replies", "reply", "calls", "changes", "others")
"""The fields that a regrade computes with."""


def _evidence(trial: Trial) -> dict[str, Any]:
    return {name: getattr(trial, name) for name in _EVIDENCE}


def secret_names(contract: Contract, agent_name: str | None = None) -> Secrets:
    return secrets_of(contract)


def secret_values(secrets: Secrets) -> dict[str, str]:
    return {
        name: secret.value
        for name, secret in secrets._by_name.items()
        if secret.is_from_environment and len(secret.value) > 5
    }


def without_secrets(trial: T, secrets: Secrets) -> T:
    if not isinstance(trial, Trial):
        return secrets.hide(trial)
    blank = trial.model_copy(update=dict.fromkeys(_EVIDENCE))
    return secrets.hide(blank).model_copy(update=secrets.conceal(_evidence(trial)))


def with_secrets(stored: Trial, secrets: Secrets) -> Trial | None:
    """Return a stored trial with the evidence that it was graded on, or None if that cannot be had."""
    evidence = _evidence(stored)
    return stored.model_copy(update=secrets.reveal(evidence)) if secrets.can_reveal(evidence) else None
