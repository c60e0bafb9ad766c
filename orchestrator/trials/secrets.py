"""Keeps secrets out of a trial as it is stored, and puts them back to grade it again."""

from typing import Any

from orchestrator.formats.secrets import Secrets
from orchestrator.records.results import Trial

_EVIDENCE = ("messages", "replies", "reply", "calls", "changes", "others", "set_up_rows")
"""The fields that a regrade computes with."""


def _evidence(trial: Trial) -> dict[str, Any]:
    return {name: getattr(trial, name) for name in _EVIDENCE}


def without_secrets(trial: Trial, secrets: Secrets) -> Trial:
    blank = trial.model_copy(update=dict.fromkeys(_EVIDENCE))
    return secrets.hide(blank).model_copy(update=secrets.conceal(_evidence(trial)))


def with_secrets(stored: Trial, secrets: Secrets) -> Trial | None:
    """Return a stored trial with the evidence that it was graded on, or None if that cannot be had."""
    evidence = _evidence(stored)
    return stored.model_copy(update=secrets.reveal(evidence)) if secrets.can_reveal(evidence) else None
