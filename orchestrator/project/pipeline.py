"""provision, prove and run: each does the one before it, and adds to the same report."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

from orchestrator.contract.scenario import Scenario
from orchestrator.errors import BuildError, Exit, OrchError
from orchestrator.grading.proof import Proved
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.plugin.reporters import Reporter
from orchestrator.records.results import Report

from .editor_schemas import keep_schemas
from .gating import gate
from .plan import Plan
from .regrading import Regrading
from .running import Running
from .staging import Stage, proof_on
from .workspace import Workspace

__all__ = ["Plan", "execute", "prove_all", "reporting"]


@contextmanager
def reporting(command: str) -> Iterator[tuple[Report, ExitStack]]:
    """However far the command gets, the report says how it ended, before the stack is left."""
    report = Report(command=command, started=datetime.now(UTC))
    with ExitStack() as stack:
        try:
            yield report, stack
        except OrchError as error:
            report.error, report.exit_status = str(error), max(report.exit_status, error.exit_status)
        except OSError as error:
            report.error, report.exit_status = str(error), Exit.ERROR
        except KeyboardInterrupt:
            report.error, report.exit_status = "interrupted", Exit.INTERRUPTED


def execute(plan: Plan, reporter: Reporter) -> Report:
    with reporting(plan.command) as (report, stack):
        report.min_pass_rate = plan.min_pass_rate
        if plan.command == "provision":
            _provision(stack, plan, report, reporter)
        elif plan.command == "prove":
            workspace = Workspace(plan.repo, plan.sandbox)
            scenarios = workspace.scenarios(plan.names, plan.tags)
            external = workspace.contract.connect_only
            stage = _connect(workspace, (), plan, reporter) if external else _open(workspace, stack, plan, reporter)
            prove_all(stage, scenarios, plan.strict, report)
        else:
            _run(stack, plan, report, reporter)
    return report


def _open(workspace: Workspace, stack: ExitStack, plan: Plan, reporter: Reporter) -> SandboxTestbed:
    reporter.progress("preparing the sandbox", 0, 0)
    keep_schemas(workspace.contract, always=plan.command == "provision")
    try:
        return workspace.open(stack, reporter, plan.jobs, plan.outputs)
    except BuildError as error:
        from .build_failures import whose_fault

        raise BuildError(f"{error}\n{whose_fault(str(error), workspace.contract)}".rstrip()) from None


def _connect(workspace: Workspace, agents: Sequence[str], plan: Plan, reporter: Reporter) -> Stage:
    keep_schemas(workspace.contract, always=plan.command == "provision")
    return workspace.connect(agents, reporter, plan.jobs)


def _provision(stack: ExitStack, plan: Plan, report: Report, reporter: Reporter) -> None:
    # Only this command needs discovery, which is slow to import.
    from .empty_worlds import fill_empty_worlds
    from .first_contract import write_first_contract

    draft = write_first_contract(plan.repo, reporter)
    workspace, first = Workspace(plan.repo, plan.sandbox), stack.enter_context(ExitStack())
    for one in workspace.contract.file.open_questions:
        where, fill = f" ({one.where})" * bool(one.where), f"\n    {one.fill}" * bool(one.fill)
        reporter.note(f"Open question{where}: {one.question}{fill}")
    if workspace.contract.connect_only:
        reporter.note("Every agent is external, so no world is built and no tool is probed.")
        gate(_connect(workspace, (), plan, reporter), report)
        return

    def reopen() -> SandboxTestbed:
        first.close()
        return Workspace(plan.repo, plan.sandbox).open(first, reporter, plan.jobs, plan.outputs)

    gate(fill_empty_worlds(_open(workspace, first, plan, reporter), draft, reopen), report)


def prove_all(testbed: Stage, scenarios: Sequence[Scenario], strict: bool, report: Report) -> list[Proved]:
    """The gate, and then the proofs. Gives the scenarios that may run."""
    gate(testbed, report)
    if report.gate == "failed":
        return []
    proofs = testbed.each(
        lambda scenario: proof_on(testbed, scenario, strict, report.command != "prove"), scenarios, "proving"
    )
    report.scenarios = [proved.report for proved in proofs]
    runnable = [proved for proved in proofs if proved.report.proof == "proved"]
    report.exit_status = Exit.PASSED if len(runnable) == len(proofs) else Exit.NOT_PROVED
    testbed.reporter.proved(report)
    return runnable


def _run(stack: ExitStack, plan: Plan, report: Report, reporter: Reporter) -> None:
    work = Regrading(plan, report) if plan.command == "regrade" else Running(plan, report, reporter)
    testbed: Stage
    if report.state_verified:
        testbed = _open(work.workspace, stack, plan, reporter)
    else:  # a regrade asks no agent, and so needs no token
        agents = report.plan.agents if report.plan and plan.command != "regrade" else ()
        testbed = _connect(work.workspace, agents, plan, reporter)
    work.prepare(testbed, stack)
    work.run(testbed, prove_all(testbed, work.scenarios, work.strict, report), stack)
