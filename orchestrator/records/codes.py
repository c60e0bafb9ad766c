"""Stable codes for why a check, a proof or a trial came out as it did.

Each result has a code beside its message. Programs, orch included, read the code, so that a message can be reworded
without changing any verdict. Codes are added, and never renamed or removed.
"""

from typing import Literal

CheckCode = Literal[
    # passed
    "holds",
    # failed
    "unmet",
    "forbidden",
    "contradicted",
    "differs",
    "damage",
    "dropped",
    "put_back",
    "too_early",
    "missing_table",
    "setup_failed",
    # unknown
    "undecided",
    "own_wording",
    "chance",
    "other_order",
    "unfinished",
    "stale",
    "other_actor",
    "unreported",
    "unsaved",
    "not_regraded",
    # broken
    "raised",
    "unresolved",
    "cannot_fail",
]

MaskCode = Literal["key", "time", "chance", "replayed", "free_text", "ignored", "may_change", "rounding"]

ProofCode = Literal[
    # proved
    "proved",
    # weak
    "mutant_passes",
    # vacuous
    "idle_agent_passes",
    # changed
    "tool_changed",
    # unsolvable
    "step_failed",
    "solution_fails",
    "solution_unknown",
    "too_many_calls",
    "not_repeatable",
    # not_ready
    "setup_failed",
    "needs_world",
    "needs_model",
    # broken
    "check_broken",
    "check_broken_when_idle",
    "fault_cannot_strike",
    "snapshot_unreadable",
]

TrialCode = Literal[
    # passed
    "passed",
    # failed
    "check_failed",
    "crashed",
    "over_limit",
    "world_wrecked",
    # unknown
    "check_unknown",
    "world_unreadable",
    "secret_lost",
    # error
    "check_broken",
    "setup_failed",
    "agent_unavailable",
    "model_unavailable",
    "model_url_hard_coded",
    "missing_dependency",
    "missing_setting",
    "missing_file",
    "wrong_store",
    "other_actor_failed",
    "call_not_recorded",
    "disk_full",
    "world_unavailable",
    "not_run",
    "internal_error",
]

DECIDING_STATUSES: dict[TrialCode, str] = {
    "check_failed": "failed",
    "check_broken": "broken",
    "check_unknown": "unknown",
}
"""The codes that a check gives its trial, gravest first, each with that check's status."""

# The keys of the checks that orch makes without their being written in a scenario.
SAME_AS_SOLUTION = "same_as_solution"
COLLATERAL_DAMAGE = "collateral_damage"
SOLUTION_CALLS = "solution_calls"
CLAIM = "claim"
