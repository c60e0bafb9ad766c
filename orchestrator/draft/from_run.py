"""`orch draft scenarios --from-run`: a trial that the user accepts becomes a proved scenario, with no model."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from orchestrator.contract.load import Contract
from orchestrator.contract.scenario import FOLDER, Scenario, load_scenarios
from orchestrator.errors import Exit, InputError
from orchestrator.grading.compare import compare
from orchestrator.grading.proof import prove
from orchestrator.grading.reference import Reference
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.plugin.reporters import Reporter
from orchestrator.project.gating import gate
from orchestrator.project.workspace import Workspace
from orchestrator.records.results import Report, Trial
from orchestrator.runs.selection import full_name, trials_named
from orchestrator.runs.store import find_run, load_run
from orchestrator.trials.secrets import secret_names
from orchestrator.values import jsonable
from orchestrator.wording import show

from .changes import FileChange
from .editing import as_yaml
from .inheriting import as_written, faults_met, moved, new_name
from .listing import first_of
from .results import Drafted, Dropped
from .retracing import Retraced, retrace

_ANY_REPLY = {"reply": {"matches": "."}}
_FIRST_TRIAL = """To get a first trial, let any reply pass, and run it again:
    solution: [{reply: anything}]
    checks: [{reply: {matches: .}}]"""
_MOST_LISTED = 20


class _Rejected(Exception):
    pass


def from_run(
    repo: Path, run: str, trial: str | None, name: str | None, sandbox: str | None, reporter: Reporter
) -> Drafted:
    stored = load_run(find_run(repo, run))
    if stored.redacted:
        raise InputError(f"{run} was written with --redact, so it lacks what was said and done. Give the stored run.")
    accepted = _chosen(stored, trial)
    workspace = Workspace(repo, sandbox, stored.now)
    _require_usable(accepted, workspace.contract)
    if accepted.scenario not in {one.name for one in stored.scenarios}:
        raise InputError(f"{run} does not say which task {full_name(accepted)} met. Give a run that orch stored.")
    (original,) = workspace.scenarios_of(stored, {accepted.scenario})
    name = new_name(workspace.repo, original, name)
    path, raw = workspace.repo / FOLDER / f"{name}.yaml", as_written(workspace.repo, original)
    header = f"From the trial {full_name(accepted)} ({accepted.verdict}) of the run {stored.run}."
    drafted = Drafted(notes=list(_account(stored, accepted)))
    # The trial is retraced with its own `${today}`. What is offered has to hold today as well.
    earlier_day = workspace.contract.reading.scope.now.date() != datetime.now(UTC).date()
    try:
        with ExitStack() as stack:
            testbed = _gated(workspace, stack, reporter)
            retraced = retrace(testbed, original, raw, accepted)
            drafted.notes += retraced.notes
            for data, remarks in (candidates := list(_candidates(original, raw, accepted, retraced, path))):
                text = as_yaml(data, header)
                try:
                    _prove(testbed, name, path, text, accepted)
                    drafted.notes += remarks
                    break
                except _Rejected:
                    if data is candidates[-1][0]:
                        raise
        if earlier_day:
            with ExitStack() as stack:
                _prove(Workspace(repo, sandbox).open(stack, reporter), name, path, text)
    except _Rejected as rejection:
        error = f"{full_name(accepted)} cannot be made a scenario"
        return replace(drafted, dropped=[Dropped(name, str(rejection))], status=Exit.NOT_PROVED, error=error)
    return replace(drafted, changes=[FileChange(path, None, text)])


def _chosen(stored: Report, name: str | None) -> Trial:
    tried = {one.scenario for one in stored.trials}
    for proof in stored.scenarios:
        if proof.proof != "proved" and (not tried or f"{name}:".startswith(f"{proof.name}:")):
            way = _FIRST_TRIAL if proof.proof == "vacuous" else "`orch prove` shows why."
            raise InputError(f"the run {stored.run} has no trial of {proof.name}, which was {proof.proof}. {way}")
    found = trials_named(stored, name)
    if len(found) > 1:
        choices = "\n  ".join(first_of([f"{full_name(one)}  {one.verdict}" for one in found], _MOST_LISTED))
        raise InputError(f"{len(found):,} trials of the run {stored.run} fit. Choose one with --trial:\n  {choices}")
    return found[0]


def _require_usable(trial: Trial, contract: Contract) -> None:
    name, reason = full_name(trial), trial.reason.partition("\n")[0]
    if (agent := contract.file.agents.get(trial.agent)) and agent.external:
        raise InputError(
            f"{name} is of an external agent, whose calls orch cannot make again to prove them. "
            "Write the scenario by hand, from what `orch report` shows."
        )
    if trial.verdict == "error":
        raise InputError(f"{name} ended in an error, so it shows no behaviour to accept: {reason}")
    if len(trial.replies) < len(trial.messages) or trial.stopped not in ("answered", "no_answer"):
        raise InputError(f"{name} broke off, so it is no whole answer: {reason}")
    if not trial.messages:
        raise InputError(f"{name} was stored without its conversation. Run it again.")
    needed = json.dumps(jsonable([trial.messages, [one.args for one in trial.calls], [c.row for c in trial.changes]]))
    for secret in secret_names(contract):
        if f"<{secret}>" in needed:
            raise InputError(
                f"{name} holds the value of {secret} in a message, a call or a row. That was redacted when the run "
                "was stored, and has no place in a scenario. Write this one by hand."
            )


def _account(stored: Report, trial: Trial) -> Iterator[str]:
    yield f"Trial {full_name(trial)} of the run {stored.run}"
    for turn, (message, reply) in enumerate(zip(trial.messages, trial.replies, strict=False), 1):
        yield f"user: {show(message, 1000)}"
        for call in (one for one in trial.calls if one.turn == turn):
            yield f"call: {call}  {call.status}" + f" (fault: {call.fault})" * bool(call.fault)
        yield f"reply: {show(reply, 1000)}"
    yield from first_of([f"change: {change}" for change in trial.changes], _MOST_LISTED) or ["change: none"]
    yield f"verdict: {trial.verdict}" + f" ({' '.join(trial.reason.split())[:300]})" * bool(trial.reason)


def _gated(workspace: Workspace, stack: ExitStack, reporter: Reporter) -> SandboxTestbed:
    reporter.progress("preparing the sandbox", 0, 0)
    testbed = workspace.open(stack, reporter)
    if failed := [probe.id for probe in gate(testbed).probes if probe.status == "failed"]:
        raise _Rejected(
            f"the gate fails on {', '.join(first_of(failed, _MOST_LISTED))}. `orch provision` shows how to mend that."
        )
    return testbed


def _candidates(
    original: Scenario, raw: Mapping[str, Any], trial: Trial, retraced: Retraced, path: Path
) -> Iterator[tuple[dict[str, Any], list[str]]]:
    """With what the original asked and allowed, and then without: that may rest on the solution that it had."""
    folders = original.path.parent, path.parent
    passed = [check for check in moved(retraced.passed, *folders) if check != _ANY_REPLY]
    asks_more = bool(passed or raw.get("may_change") or raw.get("claims"))
    for inherits in (True, False) if asks_more else (False,):
        checks = [*passed, *([{"same_as_solution": True}] if trial.changes and passed else [])] if inherits else []
        checks += retraced.conduct if not trial.changes else []
        data = {
            **{key: raw.get(key) for key in ("tags", "rules", "vars", "limits")},
            "instruction": retraced.instruction[0] if len(retraced.instruction) == 1 else retraced.instruction,
            **{key: moved(raw.get(key), *folders) for key in ("setup", "ready", "others")},
            "faults": faults_met(original, trial),
            "solution": retraced.solution,
            "checks": [check for index, check in enumerate(checks) if check not in checks[:index]],
            **{key: raw.get(key) for key in ("may_change", "claims") if inherits},
        }
        remark = "The original's checks, may_change and claims are left out: it is not proved with them."
        remarks = [remark] * (asks_more and not inherits)
        yield {key: value for key, value in data.items() if value or key == "solution"}, remarks


def _prove(testbed: SandboxTestbed, name: str, path: Path, text: str, trial: Trial | None = None) -> None:
    try:
        (scenario,) = load_scenarios(name, path, testbed.contract, text)
    except InputError as error:
        raise _Rejected(f"it would not be valid: {error}") from None
    proved = prove(testbed, scenario, strict=True)
    # This comes first: a solution that lacks the trial's changes is often vacuous too, which is not the cause.
    if (
        trial
        and proved.references
        and not (proved.references[0].run.problem or proved.references[0].run.set_up.unready)
    ):
        _require_reproduced(proved.references[0], trial)
    if (report := proved.report).proof != "proved":
        raise _Rejected("\n".join([f"it would be {report.proof}: {report.detail}", *report.weak]))


def _require_reproduced(reference: Reference, trial: Trial) -> None:
    # Stored rows are JSON, so the solution's are compared as they would have been stored.
    played = replace(reference.run, trial=Trial.model_validate(reference.run.trial.model_dump(mode="json")))
    started = trial.started or played.started
    then = replace(played, trial=trial, started=started, ended=started + timedelta(seconds=trial.seconds))
    comparison = compare(played, then, reference.masks, ())
    if comparison.differences:
        if any(one.expected for one in comparison.differences):
            time.sleep(1.05)  # two plays within one second agree on a value that comes from the clock
        reference.rerun()
        comparison = compare(played, then, reference.masks, ())
    if comparison.differences:
        raise _Rejected(
            f"its calls, made again, do not bring about its changes\n{comparison.describe()}\n"
            "An agent that writes around its tools cannot be turned into a scenario: list what it writes with "
            "under `tools`. If the repo or the day has changed since, run the agent again."
        )
