"""The requirements. Each function gives the ways in which one was broken."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.errors import Exit, InputError
from orchestrator.runs.store import load_run, stored_runs

from .command import Command
from .workload import ACCOUNTS, TRUTH

Trials = list[dict[str, Any]]
_OUR_FAULT = re.compile(r"killed|No space left", re.IGNORECASE)


def _name(trial: dict[str, Any]) -> str:
    return f"{trial['agent']} {trial['number']}"


def stored(repo: Path) -> Trials:
    """Of the last run. One that does not load has none."""
    try:
        return [trial.model_dump() for folder in stored_runs(repo)[-1:] for trial in load_run(folder).trials]
    except InputError:
        return []


def false_passes(command: Command, trials: Trials) -> Iterator[str]:
    if command.status == Exit.PASSED:
        yield "the exit status is 0, though one agent is always wrong"
    for trial in trials:
        if trial["verdict"] == "passed" and TRUTH[trial["agent"]] != "passed":
            yield f"{_name(trial)} passed"


def misplaced_blame(command: Command, trials: Trials) -> Iterator[str]:
    """The wrong agent too must fail only for what it did. The repo is sound, so no gate or proof may fault it."""
    for trial in trials:
        earned = TRUTH[trial["agent"]] == "failed" and trial["stopped"] == "answered" and len(trial["calls"]) == 3
        if trial["verdict"] == "failed" and not earned:
            yield f"{_name(trial)} failed: {trial['reason']}"
    if command.status == Exit.AGENT_FAILED and not any(trial["verdict"] == "failed" for trial in trials):
        yield f"the exit status is 1, and no trial failed: {command.printed[-600:]}"
    if command.status in (Exit.USAGE, Exit.NOT_PROVED) and not _OUR_FAULT.search(command.printed):
        yield f"the exit status {command.status} faults the repo, and the cause is not named: {command.printed[-900:]}"


def lost_trials(finished: Trials, trials: Trials) -> Iterator[str]:
    kept = [(_name(trial), trial["verdict"]) for trial in trials]
    for trial in finished:
        times = kept.count((_name(trial), trial["verdict"]))
        if times != 1:
            yield f"{_name(trial)} ended as {trial['verdict']}, and is stored so {times} times"


def unsound_sequel(command: Command, trials: Trials, planned: int, findings: Any) -> Iterator[str]:
    """The next command, which nothing disturbs, is as on a repo that was left alone: `findings` are from one."""
    if len(trials) != planned or not command.trials:
        yield f"it ended with {len(trials)} of {planned} trials, and status {command.status}: {command.printed[-900:]}"
    elif command.findings != findings:
        yield f"the gate and the proof found {command.findings}, and not {findings}"
    for trial in command.trials:
        if trial["verdict"] != TRUTH[trial["agent"]]:
            yield f"{_name(trial)} ended as {trial['verdict']}: {trial['reason']}"
        elif trial["reply"] != str(ACCOUNTS):
            yield f"{_name(trial)} found {trial['reply']} accounts of {ACCOUNTS}"
