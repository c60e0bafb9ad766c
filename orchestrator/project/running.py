"""`run`: which trials there are, which of them are still to do, and where they run."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING

from orchestrator.contract.scenario import Scenario
from orchestrator.errors import InputError
from orchestrator.grading.proof import Proved
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.lease.testbed import Testbed
from orchestrator.plugin.reporters import Reporter
from orchestrator.records.results import Mode, Report, RunPlan
from orchestrator.runs.resume import clock_to_resume, resume
from orchestrator.runs.store import RunStore, find_run, load_run
from orchestrator.sandbox.choose import sandbox_name
from orchestrator.trials.jobs import Job, plan_jobs, require_fault_kinds
from orchestrator.trials.trial import run_trial

from .failed import plan_for_failures
from .inputs import files_of, inputs_of
from .instants import clock_of_recordings, jobs_at_their_instants
from .plan import Plan
from .storing import Trials, as_they_end, store_each
from .workspace import Workspace

if TYPE_CHECKING:
    from orchestrator.cluster.connection import Scheduler


class Running:
    def __init__(self, asked: Plan, report: Report, reporter: Reporter) -> None:
        """Mistakes in the command and the files show here, before anything is started."""
        self.workspace = Workspace(asked.repo, asked.sandbox, asked.clock)
        self._asked = asked
        self._report = report
        self._resumed: RunStore | None = None
        self._scheduler: Scheduler | None = None
        self._chosen_scenarios = self.workspace.scenarios(asked.names, asked.tags)
        self._mode: Mode = asked.model or self.workspace.contract.file.model.mode
        self._plan = RunPlan(
            scenarios=[scenario.name for scenario in self._chosen_scenarios],
            agents=self.workspace.agents(asked.agents),
            trials=asked.trials,
            faults=list(dict.fromkeys(asked.faults)),
            strict=asked.strict,
            shard=asked.shard,
            clock=asked.clock,
        )
        if asked.failed:
            last = load_run(find_run(self.workspace.repo, "last"))
            self._plan = plan_for_failures(self.workspace, asked, self._plan, last, reporter)
            self._mode = asked.model or last.model or self._mode
            if self._plan.clock != asked.clock:
                self._move_to(self.workspace.at(self._plan.clock))
        self.is_external = self.workspace.are_external(self._plan.agents)
        if self.is_external:
            self._mode = "live"
        report.model = self._mode
        report.state_verified = not self.is_external
        if self.is_external:
            refuse_for_external(asked.model, self._plan.faults, asked.scheduler)
        require_fault_kinds(self._plan.faults, self.workspace.contract.reading.registry)
        report.plan = self._plan

        self.agents_to_ask: Sequence[str] = self._plan.agents
        self.strict = self._plan.strict
        self._places = {name: index for index, name in enumerate(self._plan.scenarios)}
        self._as_asked = self.workspace
        self._take_stored_instant()

    @property
    def scenarios(self) -> list[Scenario]:
        return [scenario for scenario in self._chosen_scenarios if self._may_have_trials(scenario.name)]

    def _take_stored_instant(self) -> None:
        clock = clock_to_resume(self.workspace.repo, self._report) if self._asked.resume else None
        self._is_at_recorded_time = False
        if clock is None and self._mode in ("replay", "refresh"):
            names = [scenario.name for scenario in self.scenarios]
            clock = clock_of_recordings(self.workspace.contract, names, self._plan.agents)
            self._is_at_recorded_time = clock is not None
        if clock:
            self._move_to(self.workspace.at(clock))

    def _move_to(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._chosen_scenarios = workspace.scenarios(self._asked.names, self._asked.tags)

    def without_clock(self) -> Workspace | None:
        """Where the clock cannot be set, a replay goes on at the real time, and its recordings' dates are shifted."""
        if not self._is_at_recorded_time:
            return None
        self._move_to(self._as_asked)
        return self.workspace

    def _note_recorded_time(self, testbed: Testbed) -> None:
        asked = self._as_asked.contract.clock
        if testbed.clock_obstacle:
            testbed.reporter.note(f"The replay cannot run at its recordings' time, as {testbed.clock_obstacle}.")
        elif asked.demand and asked.instant.now != testbed.instant.now:
            testbed.reporter.note(
                f"The replay runs at {testbed.instant}, as it was recorded. To run at {asked.instant}, record again."
            )

    def prepare(self, testbed: Testbed, stack: ExitStack) -> None:
        """Do what can fail at once, such as on a wrong address, and so should not wait for the gate and the proofs."""
        if self._asked.scheduler is not None:
            from orchestrator.cluster.connection import Scheduler

            testbed.reporter.progress("connecting to the scheduler", 0, 0)
            self._scheduler = stack.enter_context(closing(Scheduler(self._asked.scheduler)))
        if self._is_at_recorded_time:
            self._note_recorded_time(testbed)
        self._report.inputs = inputs_of(testbed, self._chosen_scenarios, self._plan, self._mode)
        self._report.files = files_of(testbed.contract, self._chosen_scenarios)
        if self._asked.resume:
            self._resumed = resume(testbed, self._report)
        if self._resumed:
            stack.enter_context(self._resumed)

    def run(self, testbed: Testbed, proofs: Sequence[Proved], stack: ExitStack) -> None:
        report = self._report
        if self._resumed and report.gate == "failed":  # the stored run stays as it is, for when the gate passes again
            report.trials = []
            return
        jobs = self._jobs(testbed, proofs)
        report.planned = len(jobs)
        store = self._resumed or stack.enter_context(RunStore.create(self.workspace.repo, report))
        store.begin()
        done = {trial.key for trial in report.trials}
        to_do = [job for job in jobs if job.key not in done]
        if to_do:
            testbed.warn_of_side_effects()
        store_each(self._trials(testbed, to_do, store), store, testbed.reporter, self._asked.fail_fast)

    def _trials(self, first: Testbed, jobs: Sequence[Job], store: RunStore) -> Trials:
        with closing(jobs_at_their_instants(self.workspace, first, jobs, self._asked.outputs)) as groups:
            for testbed, group in groups:
                if self._scheduler:
                    assert isinstance(testbed, SandboxTestbed)  # --scheduler is refused for an external agent
                    yield from self._on_cluster(self._scheduler, testbed, group, store)
                else:
                    yield from as_they_end(testbed, partial(run_trial, testbed, tell=store.tell), group)

    def _jobs(self, testbed: Testbed, proofs: Sequence[Proved]) -> list[Job]:
        if not proofs:
            return []
        plan = self._plan
        jobs = plan_jobs(testbed, proofs, plan.agents, plan.trials, plan.faults, self._mode)
        if plan.only is not None:
            only = set(plan.only)
            jobs = [job for job in jobs if job.key in only]
        return [job for job in jobs if self._is_in_shard(job.proved.scenario.name, job.number)]

    def _may_have_trials(self, scenario: str) -> bool:
        if scenario not in self._places:
            return False
        if self._plan.faults:  # how many trials a fault gives a scenario is known only from its proof
            return True
        return any(self._is_in_shard(scenario, number) for number in range(1, self._plan.trials + 1))

    def _is_in_shard(self, scenario: str, number: int) -> bool:
        """All agents' trials of one number go to one shard, so that each shard compares like with like."""
        index, total = self._plan.shard or (1, 1)
        return (self._places[scenario] * self._plan.trials + number - 1) % total == index - 1

    def _on_cluster(
        self, scheduler: "Scheduler", testbed: SandboxTestbed, jobs: Sequence[Job], store: RunStore
    ) -> Trials:
        from orchestrator.cluster.archive import RunArchive
        from orchestrator.cluster.dispatch import Dispatch
        from orchestrator.cluster.messages import Ready

        def show(worker: Ready) -> None:
            """The weakest isolation must not hide behind the caller's."""
            for key in ("sandbox", "isolation"):
                used = {*getattr(self._report, key).split(", "), getattr(worker, key)}
                setattr(self._report, key, ", ".join(sorted(used)))
            store.begin()

        scenarios = list({job.key[0]: job.proved.scenario for job in jobs}.values())
        with closing(RunArchive(testbed, scenarios, sandbox_name(self._asked.sandbox), jobs[0].mode)) as archive:
            yield from Dispatch(scheduler, testbed, store.tell, self._asked.jobs).trials(jobs, archive, show)


def refuse_for_external(model: Mode | None, faults: Sequence[str] = (), scheduler: str | None = None) -> None:
    """Raise for a flag that needs a sandbox."""

    def refusal(flag: str, why: str) -> InputError:
        return InputError(f"{flag} does not go with an external agent: {why}. Leave it out.")

    if model not in (None, "live"):
        raise refusal(f"--model {model}", "orch does not stand between it and its model")
    if faults:
        raise refusal("--fault", "orch does not stand between it and its tools")
    if scheduler is not None:
        raise refusal("--scheduler", "its trials need no workers, and --jobs sets how many run at once")
