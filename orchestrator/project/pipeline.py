"""provision, prove, run and regrade: each does the stages of the one before it, and adds to the same report."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

from orchestrator.contract.scenario import Scenario
from orchestrator.contract.secrets import secrets_of
from orchestrator.errors import BuildError, ClockCannotBeSet, Exit, OrchError
from orchestrator.grading.proof import Proved, prove
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.lease.testbed import Testbed
from orchestrator.plugin.reporters import Reporter
from orchestrator.records.notes import PublicNote
from orchestrator.records.results import Report
from orchestrator.runs.exit_status import exit_status
from orchestrator.sandbox.disk import state_path
from orchestrator.trials.passed_variables import with_passed_variables

from .editor_schemas import keep_schemas
from .gating import gate, note_ignored_files
from .plan import Plan
from .regrading import Regrading
from .running import Running
from .snapshots import SnapshotStage
from .workspace import Workspace

__all__ = ["Plan", "execute", "prove_all", "reporting"]


@contextmanager
def reporting(command: str) -> Iterator[tuple[Report, ExitStack]]:
    """However far the command gets, the report says how it ended, before the stack is left."""
    report = Report(command=command, started=datetime.now(UTC))
    with ExitStack() as stack:
        stopped_by = None
        try:
            yield report, stack
        except OrchError as error:
            report.error = str(error)
            stopped_by = error.exit_status
        except OSError as error:
            report.error = str(error)
            stopped_by = Exit.ERROR
        except KeyboardInterrupt:
            report.error = "interrupted"
            stopped_by = Exit.INTERRUPTED
        report.exit_status = exit_status(report, stopped_by)


def execute(plan: Plan, reporter: Reporter) -> Report:
    with reporting(plan.command) as (report, stack):
        report.min_pass_rate = plan.min_pass_rate
        if plan.command == "provision":
            _provision(stack, plan, report, reporter)
        elif plan.command == "prove":
            _prove(stack, plan, report, reporter)
        else:
            _run(stack, plan, report, reporter)
    return report


def prove_all(
    testbed: Testbed, scenarios: Sequence[Scenario], strict: bool, report: Report, snapshots: SnapshotStage | None
) -> list[Proved]:
    """Prove the scenarios, unless the report's gate has failed. Return those that may run."""
    if report.gate == "failed":
        return []
    for scenario in scenarios:
        testbed.require_clock(scenario.clock_demand)
    scenarios = [with_passed_variables(testbed.contract, scenario, report.model or None) for scenario in scenarios]
    to_run = report.command != "prove"
    secrets = secrets_of(testbed.contract)
    with secrets.hidden_from_errors():
        proofs = testbed.each(lambda scenario: prove(testbed, scenario, strict, to_run), scenarios, "proving")
        if snapshots:
            proofs = snapshots.run(testbed, proofs)
    report.scenarios = secrets.hide([proved.report for proved in proofs])
    failures = [
        proof.detail for proof in report.scenarios if proof.proof not in ("proved", "weak", "vacuous", "changed")
    ]
    note_ignored_files(testbed, failures)
    testbed.reporter.proved(report)
    return [proved for proved in proofs if proved.report.proof == "proved"]


def _provision(stack: ExitStack, plan: Plan, report: Report, reporter: Reporter) -> None:
    # Only this command needs discovery, which is slow to import.
    from .empty_worlds import fill_empty_worlds
    from .first_contract import take_out_clock, write_first_contract

    draft = write_first_contract(plan.repo, reporter)
    workspace = Workspace(plan.repo, plan.sandbox, plan.clock)
    _note_open_questions(workspace, reporter)
    testbed_stack = stack.enter_context(ExitStack())

    def reopen() -> SandboxTestbed:
        testbed_stack.close()
        return Workspace(plan.repo, plan.sandbox, plan.clock).open(testbed_stack, reporter, plan.jobs, plan.outputs)

    def without_clock() -> Workspace | None:
        if draft and take_out_clock(plan.repo, draft):
            return Workspace(plan.repo, plan.sandbox, plan.clock)
        return None

    if workspace.contract.connect_only:
        reporter.note(PublicNote("Every agent is external, so no world is built and no tool is probed."))
        testbed = _connect(workspace, (), plan, reporter)
    else:
        testbed = fill_empty_worlds(_open_or(without_clock, workspace, testbed_stack, plan, reporter), draft, reopen)
    gate(testbed).add_to(report, testbed)


def _note_open_questions(workspace: Workspace, reporter: Reporter) -> None:
    for question in workspace.contract.file.open_questions:
        where = f" ({question.where})" if question.where else ""
        fill = f"\n    {question.fill}" if question.fill else ""
        reporter.note(f"Open question{where}: {question.question}{fill}")


def _prove(stack: ExitStack, plan: Plan, report: Report, reporter: Reporter) -> None:
    workspace = Workspace(plan.repo, plan.sandbox, plan.clock)
    scenarios = workspace.scenarios(plan.names, plan.tags)
    snapshots = SnapshotStage(workspace, plan.update_snapshots, plan.outputs)
    if workspace.contract.connect_only:
        testbed = _connect(workspace, (), plan, reporter)
    else:
        testbed = _open(workspace, stack, plan, reporter)
    gate(testbed).add_to(report, testbed)
    prove_all(testbed, scenarios, plan.strict, report, snapshots)


def _run(stack: ExitStack, plan: Plan, report: Report, reporter: Reporter) -> None:
    work = Regrading(plan, report) if plan.command == "regrade" else Running(plan, report, reporter)
    # A regrade has the tools of its run, whatever has been pinned since.
    snapshots = (
        None if plan.command == "regrade" else SnapshotStage(work.workspace, plan.update_snapshots, plan.outputs)
    )
    if work.is_external:
        testbed = _connect(work.workspace, work.agents_to_ask, plan, reporter)
    else:
        testbed = _open_or(work.without_clock, work.workspace, stack, plan, reporter)
    with secrets_of(testbed.contract).hidden_from_errors():
        work.prepare(testbed, stack)
        gate(testbed).add_to(report, testbed)
        proofs = prove_all(testbed, work.scenarios, work.strict, report, snapshots)
        work.run(testbed, proofs, stack)


def _open(workspace: Workspace, stack: ExitStack, plan: Plan, reporter: Reporter) -> SandboxTestbed:
    reporter.progress("preparing the sandbox", 0, 0)
    state = state_path(workspace.repo)
    if state.parent != workspace.repo:
        reporter.note(PublicNote("This checkout is read-only, so another folder stands in for .orch", f": {state}"))
    keep_schemas(workspace.contract, always=plan.command == "provision")
    try:
        return workspace.open(stack, reporter, plan.jobs, plan.outputs)
    except BuildError as error:
        from .build_failures import explain_build_error

        raise BuildError(f"{error}\n{explain_build_error(error, workspace.contract)}".rstrip()) from None


def _open_or(
    without_clock: Callable[[], Workspace | None],
    workspace: Workspace,
    stack: ExitStack,
    plan: Plan,
    reporter: Reporter,
) -> SandboxTestbed:
    """Only a started sandbox and its servers show whether the clock can be set. If not, try the other workspace."""
    attempt = stack.enter_context(ExitStack())
    try:
        return _open(workspace, attempt, plan, reporter)
    except ClockCannotBeSet:
        other = without_clock()
        if other is None:
            raise
    attempt.close()
    return _open(other, stack, plan, reporter)


def _connect(workspace: Workspace, agents: Sequence[str], plan: Plan, reporter: Reporter) -> Testbed:
    keep_schemas(workspace.contract, always=plan.command == "provision")
    return workspace.connect(agents, reporter, plan.jobs)
