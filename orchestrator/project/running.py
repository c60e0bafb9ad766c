"""`run`: which trials there are, which of them are still to do, and storing each as it ends."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, TypeVar

from orchestrator.errors import Exit, InputError
from orchestrator.grading.proof import Proved
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.plugin.reporters import Reporter
from orchestrator.records.results import Report, RunPlan, Trial
from orchestrator.runs.resume import resume
from orchestrator.runs.store import RunStore, find_run, load_run
from orchestrator.runs.summary import conclude
from orchestrator.sandbox.choose import sandbox_name
from orchestrator.trials.jobs import Job, plan_jobs, require_fault_kinds
from orchestrator.wording import count

from .inputs import inputs_of
from .plan import Plan
from .staging import Stage, refuse_for_external, trial_on
from .workspace import Workspace

if TYPE_CHECKING:
    from orchestrator.cluster.connection import Scheduler

T = TypeVar("T")


class Running:
    def __init__(self, plan: Plan, report: Report, reporter: Reporter, workspace: Workspace | None = None) -> None:
        """Mistakes in the command and the files show here, before anything is started."""
        self.workspace = workspace = workspace or Workspace(plan.repo, plan.sandbox)
        self._asked, self._report = plan, report
        self._store: RunStore | None = None
        self._scheduler: Scheduler | None = None
        self._all = workspace.scenarios(plan.names, plan.tags)
        self._plan = RunPlan(
            scenarios=[scenario.name for scenario in self._all],
            agents=workspace.agents(plan.agents),
            trials=plan.trials,
            faults=list(dict.fromkeys(plan.faults)),
            strict=plan.strict,
            shard=plan.shard,
        )
        report.model = plan.model or workspace.contract.file.model.mode
        if plan.failed:
            self._only_the_failures(reporter)
        if workspace.are_external(self._plan.agents):
            report.state_verified, report.model = False, "live"
            refuse_for_external(plan.model, self._plan.faults, plan.scheduler)
        require_fault_kinds(self._plan.faults, workspace.contract.reading.registry)
        self._places = {name: index for index, name in enumerate(self._plan.scenarios)}
        self._only = None if self._plan.only is None else set(self._plan.only)
        # How many trials a fault gives a scenario is known only from its proof.
        numbers = range(1, (plan.shard[1] if plan.shard and self._plan.faults else self._plan.trials) + 1)
        wanted = [one for one in self._all if one.name in self._places]
        self.scenarios = [one for one in wanted if any(self._in_shard(one.name, number) for number in numbers)]
        self.strict, report.plan = self._plan.strict, self._plan

    def _only_the_failures(self, reporter: Reporter) -> None:
        asked, last = self._asked, load_run(find_run(self.workspace.repo, "last"))
        if asked.resume and last.plan and last.plan.only is not None and len(last.trials) < last.planned:
            self._plan, self._report.model = last.plan, asked.model or last.model  # it is this command, broken off
            return
        if not last.plan or (last.gate != "passed" and last.state_verified):
            raise InputError(f"--failed: the last run, {last.run}, did not get as far as its trials. Run without it.")
        agents = self.workspace.agents(asked.agents or last.plan.agents)
        only = [one.key for one in last.trials if one.verdict != "passed"]
        blocked = [one.name for one in last.scenarios if one.proof != "proved"]
        only += [(name, agent, n + 1) for name in blocked for agent in agents for n in range(last.plan.trials)]
        only = [key for key in only if key[0] in self._plan.scenarios and key[1] in agents]
        if (left := last.planned - len(last.trials)) > 0:
            lacks = f"the last run, {last.run}, left {count(left, 'trial')} undone"
            if not only:  # running nothing would pass for a whole run that had no failure
                raise InputError(f"--failed: {lacks}, and none that it ran is to be run again. Use --resume.")
            reporter.note(f"--failed: {lacks}. Only --resume runs those.")
        names = list(dict.fromkeys(key[0] for key in only))
        self._plan = last.plan.model_copy(
            update={"scenarios": names, "agents": agents, "shard": asked.shard, "only": only}
        )
        self._report.model = asked.model or last.model or self._report.model
        reporter.note(f"{count(len(only), 'trial')} of {last.run} did not pass." + " They run again." * bool(only))

    def _in_shard(self, scenario: str, number: int) -> bool:
        """All agents' trials of one number go to one shard, so that each shard compares like with like."""
        index, total = self._plan.shard or (1, 1)
        return (self._places[scenario] * self._plan.trials + number - 1) % total == index - 1

    def prepare(self, testbed: Stage, stack: ExitStack) -> None:
        if self._asked.scheduler is not None:  # a wrong address should not wait for the gate and the proofs
            from orchestrator.cluster.connection import Scheduler

            testbed.reporter.progress("connecting to the scheduler", 0, 0)
            self._scheduler = stack.enter_context(closing(Scheduler(self._asked.scheduler)))
        self._report.inputs = inputs_of(testbed, self._all, self._report)
        if self._asked.resume and (store := resume(testbed, self._report)):
            self._store = stack.enter_context(closing(store))

    def run(self, testbed: Stage, proofs: Sequence[Proved], stack: ExitStack) -> None:
        plan, report = self._plan, self._report
        assert report.model
        if self._store and report.gate == "failed":  # the stored run stays as it is, for when the gate passes again
            report.trials = []
            return
        jobs = plan_jobs(testbed, proofs, plan.agents, plan.trials, plan.faults, report.model) if proofs else []
        jobs = [
            job
            for job in jobs
            if self._in_shard(job.key[0], job.number) and (self._only is None or job.key in self._only)
        ]
        report.planned = len(jobs)
        store = self._store or stack.enter_context(closing(RunStore.create(self.workspace.repo, report)))
        store.begin()
        done = {trial.key for trial in report.trials}
        todo: list[Job] = [job for job in jobs if job.key not in done]
        if todo and not isinstance(testbed, SandboxTestbed):
            testbed.warn()
        if self._scheduler and todo and isinstance(testbed, SandboxTestbed):
            _store_each(testbed, self._on_cluster(self._scheduler, testbed, todo, store), store, self._asked.fail_fast)
        else:
            collect(testbed, lambda job: trial_on(testbed, job, store.tell), todo, store, self._asked.fail_fast)

    def _on_cluster(
        self, scheduler: "Scheduler", testbed: SandboxTestbed, jobs: Sequence[Job], store: RunStore
    ) -> Generator[Trial, None, None]:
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


def collect(
    testbed: Stage, work: Callable[[T], Trial], items: Sequence[T], store: RunStore, fail_fast: bool = False
) -> None:
    with closing(testbed.as_completed(work, items)) as finished:
        _store_each(testbed, (trial for _, trial in finished), store, fail_fast)


def _store_each(testbed: Stage, trials: Generator[Trial, None, None], store: RunStore, fail_fast: bool) -> None:
    report = store.report
    try:
        testbed.reporter.progress("trials", len(report.trials), report.planned)
        with closing(trials):
            for trial in trials:
                store.add(trial, testbed.reporter.reads_passes)
                testbed.reporter.trial(trial)
                testbed.reporter.progress("trials", len(report.trials), report.planned)
                if fail_fast and trial.verdict != "passed" and (left := report.planned - len(report.trials)):
                    testbed.reporter.note(f"Stopped at the first that did not pass. --resume runs the other {left:,}.")
                    # Whatever the rate so far: a part of a run cannot meet --min-pass-rate.
                    report.exit_status = max(report.exit_status, Exit.AGENT_FAILED)
                    break
    finally:
        conclude(report, report.plan.agents if report.plan and report.planned else [])
