"""`regrade`: today's checks on a stored run's trials. The result is a new run, and the old one stays as it is."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial

from orchestrator.contract.clock import clock_of_run
from orchestrator.contract.load import Contract
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.secrets import secrets_of
from orchestrator.errors import InputError, OrchError
from orchestrator.grading.proof import Proved
from orchestrator.lease.testbed import Testbed
from orchestrator.records.notes import PublicNote
from orchestrator.records.results import Report, Trial
from orchestrator.runs.regrade import regrade_trial
from orchestrator.runs.store import RunStore, find_run, load_run
from orchestrator.trials.passed_variables import with_passed_variables
from orchestrator.trials.secrets import with_secrets, without_secrets
from orchestrator.wording import count

from .inputs import files_of, inputs_of, require_same_code
from .instants import at_their_instants
from .plan import Plan
from .storing import Trials, as_they_end, store_each
from .workspace import Workspace

_SECRET_LOST = (
    "it holds a secret that was hidden as it was stored, and that cannot be put back for the edited checks. "
    "Set the variable that the trial names, or run the agent again."
)


def _unless_the_date_may_decide(testbed: Testbed, stored: Trial, regraded: Trial) -> Trial:
    """Where the clock cannot be set, a check that comes out otherwise on a later day may do so only for the date."""
    is_same_day = testbed.instant.now.date() == datetime.now(UTC).date()
    if is_same_day or not testbed.has_sandbox or not testbed.clock_obstacle:
        return regraded
    if regraded.verdict == stored.verdict or regraded.verdict not in ("passed", "failed"):
        return regraded
    earlier = {(check.name, check.digest): check.status for check in stored.checks}
    for check in regraded.checks:
        if earlier.get((check.name, check.digest), check.status) != check.status:
            reason = (
                f"{check.name} now has another result, and that may be for the date: the trial is from "
                f"{testbed.instant}, and {testbed.clock_obstacle}. Run the agent again."
            )
            return regraded.model_copy(update={"verdict": "unknown", "code": "check_unknown", "reason": reason})
    return regraded


def _require_no_passed_variables(stored: Report, contract: Contract, scenarios: Sequence[Scenario]) -> None:
    """The trials that were recorded had the values and the replayed ones had not, so no one solution fits them all."""
    if any(with_passed_variables(contract, scenario, "record").passed_variables for scenario in scenarios):
        raise InputError(
            f"the run {stored.run} was made with --model refresh, so only some of its trials had the values of "
            "pass_env. Run it with --model replay, and regrade that."
        )


class Regrading:
    agents_to_ask: Sequence[str] = ()
    """None, so a regrade needs no deployment's token."""

    def __init__(self, asked: Plan, report: Report) -> None:
        stored = load_run(find_run(asked.repo, asked.run))
        if stored.redacted:
            raise InputError(
                f"{asked.run} was written with --redact, so it has no values to grade. Give the stored run."
            )
        if not stored.trials:
            raise InputError(f"the run {stored.run} has no trials to regrade. Give another.")
        self.workspace = Workspace(asked.repo, asked.sandbox, clock_of_run(stored))
        self.scenarios = self.workspace.scenarios_of(stored, {trial.scenario for trial in stored.trials})
        require_same_code(stored, self.workspace.contract)
        if stored.model == "refresh":
            _require_no_passed_variables(stored, self.workspace.contract, self.scenarios)
        self.strict = bool(stored.plan and stored.plan.strict)
        self.is_external = not stored.state_verified
        self._stored = stored
        self._outputs = asked.outputs
        self._report = report
        report.plan = stored.plan
        report.model = stored.model
        report.source = [stored.run]
        report.state_verified = stored.state_verified
        if asked.min_pass_rate is None:
            report.min_pass_rate = stored.min_pass_rate

    def without_clock(self) -> None:
        """Trials that had a clock cannot be graded without it."""

    def prepare(self, testbed: Testbed, stack: ExitStack) -> None:
        stored = self._stored
        # The inputs cover the scenarios of all shards, so that regraded shards can still be merged.
        chosen = set(stored.plan.scenarios) if stored.plan else set()
        scenarios = [scenario for scenario in self.workspace.scenarios((), ()) if scenario.name in chosen]
        self._report.inputs = inputs_of(testbed, scenarios, stored.plan, stored.model)
        self._report.files = files_of(testbed.contract, scenarios)
        if self.is_external:
            self._report.inputs["deployment"] = stored.inputs.get("deployment", "")

    def run(self, testbed: Testbed, proofs: Sequence[Proved], stack: ExitStack) -> None:
        if self._report.gate == "failed":  # an empty run would become `last`, and hide the one to regrade
            return
        by_name = {proved.scenario.name: proved for proved in proofs}
        trials = [trial for trial in self._stored.trials if trial.scenario in by_name]
        never_run = max(self._stored.planned - len(self._stored.trials), 0)
        self._report.planned = len(trials) + never_run
        store = stack.enter_context(RunStore.create(self.workspace.repo, self._report))
        store.begin()
        regraded = self._regrade_all(testbed, [(by_name[trial.scenario], trial) for trial in trials])
        store_each(regraded, store, testbed.reporter)
        changed = self._count_changed_verdicts(trials)
        testbed.reporter.note(
            PublicNote(f"Regraded {self._stored.run}: {changed:,} of {len(trials):,} verdicts changed.")
        )
        self._require_whole(never_run)

    def _regrade_all(self, first: Testbed, trials: Sequence[tuple[Proved, Trial]]) -> Trials:
        clock_of = partial(clock_of_run, self._stored)
        with closing(at_their_instants(self.workspace, first, trials, clock_of, self._outputs)) as groups:
            for testbed, group in groups:
                yield from as_they_end(testbed, partial(self._regrade, testbed), group)

    def _regrade(self, testbed: Testbed, proved_and_stored: tuple[Proved, Trial]) -> Trial:
        """Grade the values that the agent wrote, and not the names that stand for secrets in the stored trial."""
        proved, stored = proved_and_stored
        secrets = secrets_of(testbed.contract)
        trial = with_secrets(stored, secrets)
        if trial:
            regraded = without_secrets(regrade_trial(testbed, proved, trial), secrets)
            return _unless_the_date_may_decide(testbed, stored, regraded)
        is_unedited = self._stored.files == self._report.files
        if is_unedited or not (stored.stopped and stored.checks):
            return stored
        return stored.model_copy(update={"verdict": "unknown", "code": "secret_lost", "reason": _SECRET_LOST})

    def _count_changed_verdicts(self, before: Sequence[Trial]) -> int:
        # The report may keep no number for a trial that passed, so only the others can be looked up.
        unpassed = {trial.key: trial.verdict for trial in self._report.trials if trial.verdict != "passed"}
        return sum(unpassed.get(trial.key, "passed") != trial.verdict for trial in before)

    def _require_whole(self, never_run: int) -> None:
        """What the agent never met must not pass by being left out."""
        gaps = [count(never_run, "trial")] if never_run else []
        gaps += [f"{proof.name}, which was blocked" for proof in self._stored.scenarios if proof.proof != "proved"]
        if gaps:
            raise OrchError(f"the run {self._stored.run} lacks {'; '.join(gaps[:5])}. Run the agent for the rest.")
