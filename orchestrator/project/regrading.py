"""`regrade`: today's checks on a stored run's trials. The result is a new run, and the old one stays as it is."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

from orchestrator.errors import InputError, OrchError
from orchestrator.grading.proof import Proved
from orchestrator.records.results import Report
from orchestrator.runs.store import RunStore, find_run, load_run
from orchestrator.wording import count

from .inputs import inputs_of
from .plan import Plan
from .running import collect
from .staging import Stage, regraded_on
from .workspace import Workspace


class Regrading:
    def __init__(self, plan: Plan, report: Report) -> None:
        self._stored = stored = load_run(find_run(plan.repo, plan.run))
        if stored.redacted:
            raise InputError(
                f"{plan.run} was written with --redact, so it has no values to grade. Give the stored run."
            )
        if not stored.trials:
            raise InputError(f"the run {stored.run} has no trials to regrade. Give another.")
        self.workspace, self._report = Workspace(plan.repo, plan.sandbox, stored.now), report
        self.scenarios = self.workspace.scenarios_of(stored, {trial.scenario for trial in stored.trials})
        self.strict = bool(stored.plan and stored.plan.strict)
        report.plan, report.model, report.source = stored.plan, stored.model, [stored.run]
        report.state_verified = stored.state_verified
        report.min_pass_rate = stored.min_pass_rate if plan.min_pass_rate is None else plan.min_pass_rate

    def prepare(self, testbed: Stage, stack: ExitStack) -> None:
        # Those of all shards, so that regraded shards can still be merged.
        chosen = {*(self._stored.plan.scenarios if self._stored.plan else ())}
        scenarios = [one for one in self.workspace.scenarios((), ()) if one.name in chosen]
        self._report.inputs = inputs_of(testbed, scenarios, self._report)
        if not self._stored.state_verified:
            self._report.inputs["deployment"] = self._stored.inputs.get("deployment", "")

    def run(self, testbed: Stage, proofs: Sequence[Proved], stack: ExitStack) -> None:
        if self._report.gate == "failed":  # an empty run would become `last`, and hide the one to regrade
            return
        by_name = {proved.scenario.name: proved for proved in proofs}
        trials = [trial for trial in self._stored.trials if trial.scenario in by_name]
        self._report.planned = len(trials) + max(self._stored.planned - len(self._stored.trials), 0)
        store = stack.enter_context(closing(RunStore.create(self.workspace.repo, self._report)))
        store.begin()
        collect(testbed, lambda trial: regraded_on(testbed, by_name[trial.scenario], trial), trials, store)
        unpassed = {trial.key: trial.verdict for trial in self._report.trials if trial.verdict != "passed"}
        moved = sum(unpassed.get(trial.key, "passed") != trial.verdict for trial in trials)
        testbed.reporter.note(f"Regraded {self._stored.run}: {moved:,} of {len(trials):,} verdicts changed.")
        # What the agent never met must not pass by being left out.
        gaps = [f"{one.name}, which was blocked" for one in self._stored.scenarios if one.proof != "proved"]
        if (left := self._stored.planned - len(self._stored.trials)) > 0:
            gaps.insert(0, count(left, "trial"))
        if gaps:
            raise OrchError(f"the run {self._stored.run} lacks {'; '.join(gaps[:5])}. Run the agent for the rest.")
