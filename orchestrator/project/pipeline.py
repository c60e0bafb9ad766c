"""provision, prove and run: each does the one before it, and adds to the same report."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from orchestrator.gate import run_gate
from orchestrator.lease.lab import Lab
from orchestrator.plugin.errors import BuildError, Exit, OrchError
from orchestrator.plugin.reporters import Reporter
from orchestrator.plugin.results import Mode, Probe, Report, Trial, WorldSummary
from orchestrator.plugin.text import suggest
from orchestrator.scenarios.proof import prove
from orchestrator.trials.jobs import Job, plan_jobs, require_fault_kinds
from orchestrator.trials.store import RunStore
from orchestrator.trials.summary import conclude
from orchestrator.trials.trial import run_trial

from .blame import whose_fault
from .empty_worlds import fill_empty_worlds
from .first_contract import write_first_contract
from .workspace import Workspace


@dataclass(frozen=True)
class Plan:
    command: str
    repo: Path
    sandbox: str | None = None
    jobs: int | None = None
    names: Sequence[str] = ()
    tags: Sequence[str] = ()
    strict: bool = False
    agents: Sequence[str] = ()
    trials: int = 1
    faults: Sequence[str] = ()
    min_pass_rate: float | None = None
    model: Mode | None = None
    outputs: Sequence[Path] = ()
    """Files that reporters write, which the agent must not see."""


def execute(plan: Plan, reporter: Reporter) -> Report:
    """However far it gets, the report says how it ended."""
    report = Report(command=plan.command, min_pass_rate=plan.min_pass_rate)
    with ExitStack() as stack:
        try:
            _stages(stack, plan, report, reporter)
        except OrchError as error:
            report.error, report.exit_status = str(error), max(report.exit_status, error.exit_status)
        except OSError as error:
            report.error, report.exit_status = str(error), Exit.ERROR
        except KeyboardInterrupt:
            report.error, report.exit_status = "interrupted", Exit.INTERRUPTED
    return report


def _stages(stack: ExitStack, plan: Plan, report: Report, reporter: Reporter) -> None:
    draft = write_first_contract(plan.repo, reporter) if plan.command == "provision" else None
    workspace = Workspace(plan.repo, plan.sandbox)
    for one in workspace.contract.file.open_questions if plan.command == "provision" else ():
        reporter.note(
            f"Open question{f' ({one.where})' * bool(one.where)}: {one.question}" + f"\n    {one.fill}" * bool(one.fill)
        )
    scenarios = workspace.scenarios(plan.names, plan.tags) if plan.command != "provision" else []
    agents = workspace.agents(plan.agents) if plan.command == "run" else []
    require_fault_kinds(plan.faults, workspace.contract.reading.registry)
    reporter.progress("preparing the sandbox", 0, 0)
    first = stack.enter_context(ExitStack())
    try:
        lab = workspace.open(first, reporter, plan.jobs, plan.outputs)
    except BuildError as error:
        raise BuildError(f"{error}\n{whose_fault(str(error), workspace.contract)}".rstrip()) from None

    def reopen() -> Lab:
        first.close()
        return Workspace(plan.repo, plan.sandbox).open(first, reporter, plan.jobs, plan.outputs)

    if plan.command == "provision":
        lab = fill_empty_worlds(lab, draft, reopen)
    _gate(lab, report)
    if report.gate == "failed" or not scenarios:
        return
    proofs = lab.each(lambda scenario: prove(lab, scenario, plan.strict), scenarios, "proving")
    report.scenarios = [proved.report for proved in proofs]
    runnable = [proved for proved in proofs if proved.report.proof == "proved"]
    report.exit_status = Exit.PASSED if len(runnable) == len(proofs) else Exit.NOT_PROVED
    reporter.proved(report)
    if agents and runnable:
        report.model = plan.model or workspace.contract.file.model.mode
        jobs = plan_jobs(lab, runnable, agents, plan.trials, plan.faults, report.model)
        store = stack.enter_context(closing(RunStore(workspace.repo, report)))
        _trials(lab, jobs, agents, report, store)


def _gate(lab: Lab, report: Report) -> None:
    report.sandbox, report.isolation = lab.sandbox.name, lab.sandbox.isolation
    for name, world in lab.contract.file.worlds.items():
        tables = dict(lab.worlds.counts[name])
        report.worlds[name] = WorldSummary(
            kind=world.kind.id, tables=tables, stand_in=world.kind.stands_in(world.options)
        )
        for entry in world.keys.ignore:
            if {entry.lower(), entry.lower().rpartition(".")[0]}.isdisjoint(map(str.lower, tables)):
                lab.reporter.note(f"{name} ignores {entry}, which is not in its baseline. {suggest(entry, tables)}")
    report.probes = _with_faults(run_gate(lab), lab)
    if changed := lab.toolbox.import_changes:
        lab.reporter.note(
            f"Importing the tools changes {', '.join(changed)}, and that counts as the agent's doing. "
            "If it only fills an empty store, make it a `build` step; otherwise list the tables under `ignore`."
        )
    report.gate = "failed" if any(probe.status == "failed" for probe in report.probes) else "passed"
    report.exit_status = Exit.NOT_PROVED if report.gate == "failed" else Exit.PASSED
    lab.reporter.gated(report)


def _with_faults(probes: list[Probe], lab: Lab) -> list[Probe]:
    """A tool that cannot be imported, or that fails on an import of its own, is not mended by other arguments."""
    fault = cache(lambda error: whose_fault(error, lab.contract))

    def explained(probe: Probe) -> Probe:
        on_import = probe.id.endswith(":reach") or re.search(
            r"(?m)^(ModuleNotFound|Import|Syntax)Error: ", probe.detail
        )
        fix = fault(probe.detail.partition("\n")[2]) if probe.status == "failed" and on_import else ""
        return probe.model_copy(update={"fix": fix or probe.fix})

    return [explained(probe) for probe in probes]


def _trials(lab: Lab, jobs: list[Job], agents: list[str], report: Report, store: RunStore) -> None:
    total = len(jobs)
    ended: dict[int, Trial] = {}
    lab.reporter.progress("trials", 0, total)
    try:
        with closing(lab.as_completed(lambda job: run_trial(lab, job, store.tell), jobs)) as finished:
            for index, trial in finished:
                store.add(trial)
                ended[index] = trial
                lab.reporter.trial(trial)
                lab.reporter.progress("trials", len(ended), total)
    finally:
        report.trials = [ended[index] for index in sorted(ended)]
        conclude(report, agents)
