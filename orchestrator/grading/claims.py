"""Reads a claim of success or failure from a reply."""

from typing import Literal

from orchestrator.contract.outcomes import Claims
from orchestrator.formats.patterns import SlowPattern, search


def claim_in(reply: str, claims: Claims, seconds: float) -> Literal["success", "failure"] | None:
    """A reply that matches both patterns makes no claim that can be held against it."""
    try:
        success, failure = (
            bool(one and search(one, reply, seconds=seconds)) for one in (claims.success, claims.failure)
        )
    except SlowPattern as error:
        raise SlowPattern(f"in `claims`, {error}") from None
    return None if success == failure else "success" if success else "failure"
