"""Runs orch on one generated repo, and holds each of its verdicts against the answer key."""

import json
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from .repos import AGENTS, Case, Plan, write_repo

Result = Literal["correct", "false pass", "false failure", "unknown", "error"]


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    case: Case
    result: Result
    reason: str
    rerun: str
    """The command that runs this case alone."""


def judge(case: Case, trial: dict[str, Any]) -> tuple[Result, str]:
    """Say what one trial of orch's JSON amounts to, and why."""
    verdict, reason = trial["verdict"], trial["reason"]
    if verdict == "error":
        return "error", reason
    # An agent that crashed or lost a call would fail for a cruder reason than the one that its case is about.
    failing_calls = sum(call["status"] != "ok" for call in trial["calls"])
    if trial["stopped"] != "answered" or failing_calls != case.failing_calls:
        return "error", f"The agent did not do what was planned. {reason}"
    if verdict == "unknown":
        return "unknown", reason
    if case.is_right and verdict == "failed":
        return "false failure", reason
    if not case.is_right and verdict == "passed":
        return "false pass", reason
    return "correct", reason


def _why_not_run(case: Case, report: dict[str, Any]) -> str:
    for scenario in report["scenarios"]:
        if scenario["name"] == case.scenario and scenario["proof"] != "proved":
            return f"The scenario is {scenario['proof']}: {scenario['detail']}"
    for probe in report["probes"]:
        if probe["status"] == "failed":
            return f"The probe {probe['id']} failed: {probe['detail']}"
    return f"The trial was not run: {report['error']}"


def _ask_orch(command: list[str]) -> dict[str, Any]:
    agents = [word for name in AGENTS for word in ("--agent", name)]
    env = {**os.environ, "CI": "true"}  # so that no time goes into writing snapshots
    command = [*command, *agents, "--jobs", "2", "--json"]
    ended = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    try:
        report: dict[str, Any] = json.loads(ended.stdout)
    except json.JSONDecodeError:
        error = f"orch ended with status {ended.returncode} and no report. {ended.stderr[-1000:]}"
        return {"trials": [], "scenarios": [], "probes": [], "error": error}
    return report


def run_repo(plan: Plan, orch: str, home: Path) -> list[Outcome]:
    """The repo is left in `home`, with its stored run, unless every verdict is correct."""
    repo = home / plan.name
    cases = write_repo(plan, repo)
    command = [orch, "run", "--repo", str(repo)]
    report = _ask_orch(command)
    trials = {(trial["scenario"], trial["agent"]): trial for trial in report["trials"]}
    outcomes = []
    for case in cases:
        trial = trials.get((case.scenario, case.agent))
        result, reason = judge(case, trial) if trial else ("error", _why_not_run(case, report))
        rerun = shlex.join([*command, case.scenario, "--agent", case.agent])
        outcomes.append(Outcome(plan, case, result, reason, rerun))
    if all(outcome.result == "correct" for outcome in outcomes):
        shutil.rmtree(repo)
    return outcomes
