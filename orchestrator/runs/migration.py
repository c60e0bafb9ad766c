"""Gives codes to the results that orch 0.1 stored, which had only messages.

This is the one place that reads a message. It is safe, as the words that 0.1 wrote can no longer change.
"""

import re
from typing import Any

from orchestrator.records.codes import COLLATERAL_DAMAGE, SAME_AS_SOLUTION, SOLUTION_CALLS

_Json = dict[str, Any]

_FAULTS_IN_PLACE_OF_THE_TOOL = ("unavailable", "rate_limited", "timeout", "malformed", "false_success")
_KEYS_BY_NAME = {
    "same_as_solution": SAME_AS_SOLUTION,
    "no collateral damage": COLLATERAL_DAMAGE,
    "the solution's calls": SOLUTION_CALLS,
}
_PROOF_CODES = {
    "it needs a world": "needs_world",
    "an external agent's own model": "needs_model",
    "the world is not as": "setup_failed",
    "a check is broken": "check_broken",
    "a check breaks when": "check_broken_when_idle",
    "an agent that does nothing": "idle_agent_passes",
    "a wrong agent would pass": "mutant_passes",
    "a step of": "step_failed",
    "the checks cannot be settled": "solution_unknown",
    ".* worked once": "not_repeatable",
    ".* makes more calls": "too_many_calls",
}
_ERROR_CODES = {
    "the set-up that was proved": "setup_failed",
    "the model's provider failed": "model_unavailable",
    "the agent's model URL is hard-coded": "model_url_hard_coded",
    ".* succeeded and changed nothing": "wrong_store",
    "another actor's step": "other_actor_failed",
    "the disk was full": "disk_full",
    "a fault in orch": "internal_error",
}


def report_with_codes(report: _Json) -> _Json:
    scenarios = [_proof_with_code(proof) for proof in report.get("scenarios", [])]
    trials = [trial_with_codes(trial) for trial in report.get("trials", [])]
    return {**report, "scenarios": scenarios, "trials": trials}


def trial_with_codes(trial: _Json) -> _Json:
    if trial.get("code"):
        return trial
    checks = [_check_with_code(check) for check in trial.get("checks", [])]
    calls = [_call_with_code(call) for call in trial.get("calls", [])]
    return {**trial, "checks": checks, "calls": calls, "code": _trial_code(trial, checks)}


def _code_by_opening(message: str, codes: dict[str, str], otherwise: str) -> str:
    for opening, code in codes.items():
        if re.match(opening, message):
            return code
    return otherwise


def _proof_with_code(proof: _Json) -> _Json:
    # A run that was redacted has lost its messages.
    usual = {"proved": "proved", "weak": "mutant_passes", "vacuous": "idle_agent_passes", "broken": "check_broken"}
    usual |= {"not_ready": "setup_failed", "unsolvable": "solution_fails"}
    code = proof.get("code") or _code_by_opening(proof.get("detail", ""), _PROOF_CODES, usual[proof["proof"]])
    return {**proof, "code": code}


def _trial_code(trial: _Json, checks: list[_Json]) -> str:
    verdict = trial["verdict"]
    if verdict == "passed":
        return "passed"
    if verdict == "error":
        has_broken_check = any(check["status"] == "broken" for check in checks)
        return _code_by_opening(trial["reason"], _ERROR_CODES, "check_broken" if has_broken_check else "not_run")
    if verdict == "unknown":
        changes_were_compared = any(check["key"] == COLLATERAL_DAMAGE for check in checks)
        return "world_unreadable" if trial["outcomes"] and not changes_were_compared else "check_unknown"
    if trial["stopped"] == "crash":
        return "crashed"
    if trial["stopped"] in ("answered", "no_answer") and len(trial["replies"]) == len(trial["messages"]):
        return "check_failed"
    return "over_limit"


def _check_with_code(check: _Json) -> _Json:
    """The key of a check that is written in the scenario was not stored, and stays empty."""
    key = check.get("key", "")
    if not key and not check["digest"] and check["status"] != "broken":
        key = _KEYS_BY_NAME.get(check["name"], "")
    return {**check, "key": key, "code": _check_code(check, key)}


def _check_code(check: _Json, key: str) -> str:
    if check["status"] == "passed":
        return "holds"
    if check["status"] == "broken":
        return "raised"
    if check["digest"]:
        return "undecided" if check["status"] == "unknown" else "unmet"
    if check["status"] == "unknown":
        return "unreported" if key == SOLUTION_CALLS else "other_actor"
    if key == COLLATERAL_DAMAGE:
        return "dropped" if " was dropped" in check["detail"] else "damage"
    return "differs"


def _call_with_code(call: _Json) -> _Json:
    detail = call["detail"]
    lacks_result = detail.startswith("no result was reported")
    lacks_arguments = detail.endswith("no arguments were reported")
    code = "made"
    if call["fault"] in _FAULTS_IN_PLACE_OF_THE_TOOL:
        code = "not_run"
    elif lacks_result:
        code = "name_only" if lacks_arguments else "no_result"
    elif lacks_arguments:
        code = "no_arguments"
    ran = re.search(r"\nThe tool itself ran: (ok|refused|crashed|timeout),", detail) if call["fault"] else None
    return {**call, "code": code, "tool_status": ran[1] if ran else None}
