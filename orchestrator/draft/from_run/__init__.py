"""`orch draft scenarios --from-run`: turn a trial that the user accepts into a proved scenario, with no model."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from orchestrator.contract.clock import clock_of_run
from orchestrator.contract.load import Contract
from orchestrator.contract.scenario import FOLDER, Scenario
from orchestrator.contract.secrets import secrets_of
from orchestrator.errors import Exit, InputError
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.plugin.reporters import Reporter
from orchestrator.project.gating import gate
from orchestrator.project.workspace import Workspace
from orchestrator.records.results import Report, Trial
from orchestrator.runs.selection import full_name, trials_named
from orchestrator.runs.store import find_run, load_run
from orchestrator.wording import show

from ..changes import FileChange
from ..editing import as_yaml
from ..listing import first_of
from ..results import Drafted, Dropped
from .original import as_written, faults_met, new_name, with_moved_paths
from .proving import NotProved, require_proved
from .replay import Replayed, replay

_ANY_REPLY = {"reply": {"matches": "."}}
_FIRST_TRIAL = """To get a first trial, let any reply pass, and run it again:
    solution: [{reply: anything}]
    checks: [{reply: {matches: .}}]"""
_INHERITED_LEFT_OUT = "The original's checks, may_change and claims are left out: it is not proved with them."
_MAX_LISTED = 20


def from_run(
    repo: Path, run: str, trial: str | None, name: str | None, sandbox: str | None, reporter: Reporter
) -> Drafted:
    """Propose a new scenario whose solution is what the agent did in one trial of a stored run."""
    stored = load_run(find_run(repo, run))
    if stored.redacted:
        raise InputError(f"{run} was written with --redact, so it lacks what was said and done. Give the stored run.")
    accepted = _choose_trial(stored, trial)
    workspace = Workspace(repo, sandbox, clock_of_run(stored, accepted))
    _require_usable(accepted, workspace.contract)
    if accepted.scenario not in {proof.name for proof in stored.scenarios}:
        raise InputError(f"{run} does not say which task {full_name(accepted)} met. Give a run that orch stored.")

    (original,) = workspace.scenarios_of(stored, {accepted.scenario})
    name = new_name(workspace.repo, original, name)
    path = workspace.repo / FOLDER / f"{name}.yaml"
    original_keys = as_written(workspace.repo, original)
    header = f"From the trial {full_name(accepted)} ({accepted.verdict}) of the run {stored.run}."
    drafted = Drafted(notes=list(_describe_trial(stored, accepted)))
    present = Workspace(repo, sandbox)
    is_from_another_day = workspace.contract.clock.instant.now.date() != present.contract.clock.instant.now.date()
    try:
        with ExitStack() as stack:
            testbed = _open_gated(workspace, stack, reporter)
            replayed = replay(testbed, original, original_keys, accepted)
            drafted.notes += replayed.notes
            scenario = _NewScenario(original, original_keys, accepted, replayed, path)
            try:
                text = as_yaml(scenario.data(inherit=scenario.can_inherit), header)
                require_proved(testbed, name, path, text, accepted)
            except NotProved:
                if not scenario.can_inherit:
                    raise
                # What the original asked and allowed may rest on the solution that it had.
                text = as_yaml(scenario.data(inherit=False), header)
                require_proved(testbed, name, path, text, accepted)
                drafted.notes.append(_INHERITED_LEFT_OUT)
        # The trial was replayed with its own `${today}`. What is offered has to hold at the next run's time as well.
        if is_from_another_day:
            with ExitStack() as stack:
                require_proved(present.open(stack, reporter), name, path, text)
    except NotProved as reason:
        drafted.dropped = [Dropped(name, str(reason))]
        drafted.status = Exit.NOT_PROVED
        drafted.error = f"{full_name(accepted)} cannot be made a scenario"
    else:
        drafted.changes = [FileChange(path, None, text)]
    return drafted


def _choose_trial(stored: Report, name: str | None) -> Trial:
    for proof in stored.scenarios:
        is_meant = not stored.trials or f"{name}:".startswith(f"{proof.name}:")
        if is_meant and proof.proof != "proved":
            advice = _FIRST_TRIAL if proof.proof == "vacuous" else "`orch prove` shows why."
            raise InputError(f"the run {stored.run} has no trial of {proof.name}, which was {proof.proof}. {advice}")
    trials = trials_named(stored, name)
    if len(trials) > 1:
        choices = "\n  ".join(first_of([f"{full_name(trial)}  {trial.verdict}" for trial in trials], _MAX_LISTED))
        raise InputError(f"{len(trials):,} trials of the run {stored.run} fit. Choose one with --trial:\n  {choices}")
    return trials[0]


def _require_usable(trial: Trial, contract: Contract) -> None:
    name = full_name(trial)
    reason = trial.reason.partition("\n")[0]
    agent = contract.file.agents.get(trial.agent)
    if agent and agent.external:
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

    arguments = [call.args for call in trial.calls]
    rows = [change.row for change in trial.changes]
    held = secrets_of(contract).names_in([trial.messages, arguments, rows])
    if held:
        raise InputError(
            f"{name} holds the value of {held[0]} in a message, a call or a row. That was redacted when the run "
            "was stored, and has no place in a scenario. Write this one by hand."
        )


def _describe_trial(stored: Report, trial: Trial) -> Iterator[str]:
    """Yield what was said and done, so that the user sees what they are accepting."""
    yield f"Trial {full_name(trial)} of the run {stored.run}"
    for turn, (message, reply) in enumerate(zip(trial.messages, trial.replies, strict=False), 1):
        yield f"user: {show(message, 1000)}"
        for call in trial.calls:
            if call.turn == turn:
                fault = f" (fault: {call.fault})" if call.fault else ""
                yield f"call: {call}  {call.status}{fault}"
        yield f"reply: {show(reply, 1000)}"

    changes = [f"change: {change}" for change in trial.changes]
    yield from first_of(changes or ["change: none"], _MAX_LISTED)
    verdict = f"verdict: {trial.verdict}"
    if trial.reason:
        verdict += f" ({' '.join(trial.reason.split())[:300]})"
    yield verdict


def _open_gated(workspace: Workspace, stack: ExitStack, reporter: Reporter) -> SandboxTestbed:
    reporter.progress("preparing the sandbox", 0, 0)
    testbed = workspace.open(stack, reporter)
    failed = [probe.id for probe in gate(testbed).probes if probe.status == "failed"]
    if failed:
        listed = ", ".join(first_of(failed, _MAX_LISTED))
        raise NotProved(f"the gate fails on {listed}. `orch provision` shows how to mend that.")
    return testbed


class _NewScenario:
    """Puts the new scenario together from the original and the replayed trial."""

    def __init__(
        self, original: Scenario, original_keys: Mapping[str, Any], trial: Trial, replayed: Replayed, path: Path
    ) -> None:
        self._original = original
        self._keys = original_keys
        self._trial = trial
        self._replayed = replayed
        self._folder = path.parent
        self._passed_checks = [check for check in self._moved(replayed.passed_checks) if check != _ANY_REPLY]
        self.can_inherit = bool(self._passed_checks or original_keys.get("may_change") or original_keys.get("claims"))

    def data(self, inherit: bool) -> dict[str, Any]:
        """Return the scenario's keys. With `inherit`, they include the original's checks, may_change and claims."""
        data = {key: self._keys.get(key) for key in ("tags", "rules", "vars", "limits")}
        messages = self._replayed.instruction
        data["instruction"] = messages[0] if len(messages) == 1 else messages
        for key in ("setup", "ready", "others"):
            data[key] = self._moved(self._keys.get(key))
        data["faults"] = faults_met(self._original, self._trial)
        data["solution"] = self._replayed.solution
        data["checks"] = self._checks(inherit)
        if inherit:
            data["may_change"] = self._keys.get("may_change")
            data["claims"] = self._keys.get("claims")
        return {key: value for key, value in data.items() if value or key == "solution"}

    def _checks(self, inherit: bool) -> list[Any]:
        checks = list(self._passed_checks) if inherit else []
        if not self._trial.changes:
            checks += self._replayed.conduct_checks
        elif checks:
            checks.append({"same_as_solution": True})  # a check that reads the world would switch this off
        distinct = []
        for check in checks:
            if check not in distinct:
                distinct.append(check)
        return distinct

    def _moved(self, entries: Any) -> list[Any]:
        return with_moved_paths(entries, self._original.path.parent, self._folder)
