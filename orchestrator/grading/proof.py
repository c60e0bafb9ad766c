"""The evidence that a scenario tests something: it is ready, it can be solved, and doing nothing fails.

For a deployed agent the same proof is made with less to go on. No tool can be called, so the solution's calls are taken
as they are written, and a check that only their results could settle is left to the trials.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.contract.checks import Goal
from orchestrator.contract.document import shown
from orchestrator.contract.faults import AnyFault
from orchestrator.contract.named_files import digests, files_beside_scenarios, files_of_scenario
from orchestrator.contract.scenario import Scenario
from orchestrator.lease.lease import Lease
from orchestrator.lease.testbed import Testbed
from orchestrator.records.codes import ProofCode
from orchestrator.records.results import CheckResult, Proof, ScenarioProof
from orchestrator.sandbox.disk import fingerprint

from .blind_checks import blind_checks
from .fault_reach import faults_that_cannot_strike
from .grade import grade
from .mutants import survivors
from .needs import parts_that_need_a_world, roles_without_a_model
from .play import Steps, needs_saved_result, play
from .reference import Reference, saved_by
from .run import Run

_PROOFS: dict[ProofCode, Proof] = {
    "check_broken": "broken",
    "check_broken_when_idle": "broken",
    "fault_cannot_strike": "broken",
    "setup_failed": "not_ready",
    "needs_world": "not_ready",
    "needs_model": "not_ready",
    "step_failed": "unsolvable",
    "solution_fails": "unsolvable",
    "solution_unknown": "unsolvable",
    "too_many_calls": "unsolvable",
    "not_repeatable": "unsolvable",
    "idle_agent_passes": "vacuous",
}
_VACUOUS = """an agent that does nothing passes
Add a check that only the right behaviour meets. If the right behaviour changes nothing, check a call or the reply:
  checks: [{called: TOOL}, {reply: {contains: TEXT}}]"""
_FROM_A_TRIAL = "To take the solution from a trial of your agent, see  orch draft scenarios --from-run  in the manual."
_WEAK = "a wrong agent would pass. Check the values that matter, or leave less out of the comparison."
_LEAVE_IT_OUT = "Choose the scenarios for this agent by name or with --tag, or check its calls and replies instead."


@dataclass(frozen=True)
class Proved:
    """A scenario with the result of its proof, which need not have held."""

    scenario: Scenario
    references: Sequence[Reference]
    report: ScenarioProof


class _Disproved(Exception):
    def __init__(self, code: ProofCode, *lines: str) -> None:
        self.fields = {"proof": _PROOFS[code], "code": code, "detail": "\n".join(lines)}


def prove(testbed: Testbed, scenario: Scenario, strict: bool, to_run: bool = True) -> Proved:
    """A proof that held is cached. Unless the scenario is `to_run`, it then costs no lease at all."""
    references: list[Reference] = []

    def afresh() -> tuple[list[str], int]:
        weak = _prove(testbed, scenario, references)
        return weak, len(references[0].calls)

    report = _described(scenario)
    try:
        name = f"proofs/{fingerprint(scenario.name)}"
        weak, calls = testbed.cached(name, proof_inputs(testbed, scenario), afresh, worth_keeping=lambda _: True)
        if to_run and not references:
            references = _play_solutions_once(testbed, scenario)
    except _Disproved as failure:
        return Proved(scenario, references, report.model_copy(update=failure.fields))
    report = report.model_copy(update={"weak": weak, "calls": calls})
    if weak:
        proof = "weak" if strict else "proved"
        report = report.model_copy(update={"proof": proof, "code": "mutant_passes", "detail": _WEAK})
    return Proved(scenario, references, report)


def prove_again(testbed: Testbed, scenario: Scenario) -> Proved:
    """For a scenario that another machine has proved: only play its solutions, to have references from this one."""
    report = _described(scenario)
    try:
        return Proved(scenario, _play_solutions_once(testbed, scenario), report)
    except _Disproved as failure:
        return Proved(scenario, [], report.model_copy(update=failure.fields))


def _described(scenario: Scenario) -> ScenarioProof:
    """Return all that is known of a scenario before its proof, which stands until it is disproved."""
    steps = scenario.file.solution
    return ScenarioProof(
        name=scenario.name,
        proof="proved",
        code="proved",
        file=shown(scenario.path),
        line=steps[0].place.line if steps else 1,
        task=scenario.task,
        tags=scenario.tags,
        goals=[written.preview.goal for written in scenario.file.checks if isinstance(written.preview, Goal)],
    )


def _prove(testbed: Testbed, scenario: Scenario, references: list[Reference]) -> list[str]:
    """Return the mutants that pass. `references` gains each solution as it is played, also if the proof then fails."""
    if not testbed.has_sandbox:
        _require_no_world(testbed, scenario)
    faults: list[AnyFault] = []
    for number, steps in enumerate(scenario.solutions):
        with play(testbed, scenario, steps) as (lease, run):
            references.append(Reference(testbed, scenario, steps, run))
            results = _settled(lease, steps, grade(lease, scenario, references, run).checks)
            if not (run.problem or run.set_up.unready):  # a fault may use what the set-up saves
                faults = [fault.resolve(lease.scope) for fault in scenario.file.faults]
        results += blind_checks(testbed, scenario, run)
        _require_solved(scenario, number, run, results)  # an exception inside a lease would cost its sandbox
        problem = references[-1].replays.problem_when_played_again() if run.trial.changes else ""
        if problem:
            raise _Disproved("not_repeatable", f"{_who(number)} worked once, and not when it was played again", problem)
    _require_faults_can_strike(scenario, faults, references)
    _require_idle_agent_fails(testbed, scenario, references)
    return survivors(testbed, scenario, references)


def _play_solutions_once(testbed: Testbed, scenario: Scenario) -> list[Reference]:
    """What trials are compared with has to come from this run, as it holds this run's clock."""
    references = []
    for number, steps in enumerate(scenario.solutions):
        with play(testbed, scenario, steps) as (lease, run):
            references.append(Reference(testbed, scenario, steps, run))
            results = grade(lease, scenario, references, run).checks
        _require_solved(scenario, number, run, results)
    return references


def _require_no_world(testbed: Testbed, scenario: Scenario) -> None:
    with testbed.lease(scenario.scope, scenario.limits) as lease:
        parts = list(parts_that_need_a_world(testbed.contract, scenario, lease.scope))
    if parts:
        raise _Disproved("needs_world", "it needs a world, and an external agent has none", *parts, _LEAVE_IT_OUT)
    roles = roles_without_a_model(testbed.contract, scenario)
    if roles:
        keys = ", ".join(f"{role}: MODEL" for role in roles)
        advice = f"Add to orch.yaml:  model: {{{keys}}}"
        raise _Disproved("needs_model", "an external agent's own model cannot be borrowed", advice)


def _settled(lease: Lease, steps: Steps, results: Sequence[CheckResult]) -> list[CheckResult]:
    """Leave out the results that rest on what a tool would have returned, where no tool could be called."""
    if lease.has_sandbox:
        return list(results)
    replies = [written for written in steps if written.preview.reply is not None]
    replies_are_known = not any(needs_saved_result(lease, written) for written in replies)
    settled = []
    for result in results:
        fails_on_unknown_reply = result.key == "reply" and result.status == "failed" and not replies_are_known
        if result.code not in ("unsaved", "unreported") and not fails_on_unknown_reply:
            settled.append(result)
    return settled


def _require_solved(scenario: Scenario, number: int, run: Run, results: Sequence[CheckResult]) -> None:
    who = _who(number)
    unready = run.set_up.unready
    if run.problem or unready:  # a check cannot be blamed for a result that was never saved
        results = [result for result in results if result.code != "unresolved"]
    _reject_any([*unready, *results], "broken", "check_broken", "a check is broken")
    _reject_any(
        unready, "failed", "setup_failed", "the world is not as the scenario expects it before the agent starts"
    )
    _reject_any(unready, "unknown", "setup_failed", "it cannot be settled that the world is as the scenario expects it")
    if run.problem:
        raise _Disproved("step_failed", f"a step of {who} went wrong", run.problem)
    _reject_any(results, "failed", "solution_fails", f"{who} does not pass the scenario's own checks")
    _reject_any(results, "unknown", "solution_unknown", f"the checks cannot be settled on {who}")
    if len(run.trial.calls) > scenario.limits.tool_calls:
        raise _Disproved("too_many_calls", f"{who} makes more calls than limits.tool_calls lets an agent make")


def _require_faults_can_strike(scenario: Scenario, faults: Sequence[AnyFault], references: Sequence[Reference]) -> None:
    steps = [written.preview for solution in scenario.solutions for written in solution]
    # A step that writes by itself stands for calls that are not named, and a bare reply leaves out the look-ups.
    names_its_calls = all(step.call or step.reply is not None for step in steps)
    solutions = None
    if names_its_calls and any(step.call for step in steps) and not scenario.file.others:
        solutions = [[call.tool for call in reference.calls] for reference in references]
    complaints = list(faults_that_cannot_strike(faults, scenario.limits, solutions))
    if complaints:
        raise _Disproved("fault_cannot_strike", "a fault cannot strike, so no trial would test it", *complaints)


def _require_idle_agent_fails(testbed: Testbed, scenario: Scenario, references: Sequence[Reference]) -> None:
    with play(testbed, scenario, [], saved=saved_by(references)) as (lease, idle):
        results = grade(lease, scenario, references, idle).checks
    lead = "a check breaks when the agent does nothing, where it should fail"
    _reject_any(results, "broken", "check_broken_when_idle", lead)
    if all(result.status == "passed" for result in results):
        advice = [_FROM_A_TRIAL] if testbed.has_sandbox else []
        raise _Disproved("idle_agent_passes", _VACUOUS, *advice)


def _reject_any(results: Sequence[CheckResult], status: str, code: ProofCode, lead: str) -> None:
    found = [f"{result.name}: {result.detail}" for result in results if result.status == status]
    if found:
        raise _Disproved(code, lead, *found)


def _who(number: int) -> str:
    return f"alternative {number}" if number else "the solution"


def proof_inputs(testbed: Testbed, scenario: Scenario) -> object:
    """Return what a proof depends on besides the testbed, whose copy of the repo leaves out the scenarios' folder."""

    def shared_digests() -> dict[str, str]:
        beside = files_beside_scenarios(testbed.contract)
        not_scenarios = [path for path in beside if path.suffix.lower() not in (".yaml", ".yml")]
        return digests(testbed.contract, not_scenarios)

    own_files = [scenario.digest, digests(testbed.contract, files_of_scenario(testbed.contract, scenario))]
    shared_files = testbed.once("beside the scenarios", shared_digests)
    contract = {key: value for key, value in testbed.contract.raw.items() if key not in ("agents", "model")}
    return scenario.name, own_files, shared_files, contract, testbed.contract.agents_worlds, scenario.passed_variables
