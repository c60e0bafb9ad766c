"""The evidence that a scenario tests something: it is ready, it can be solved, and doing nothing fails."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.contract.checks import Goal
from orchestrator.contract.document import shown
from orchestrator.contract.scenario import FOLDER, Scenario
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.records.results import CheckResult, Proof, ScenarioProof
from orchestrator.sandbox.disk import file_digest, fingerprint

from .blind_checks import blind_checks
from .grade import equality_checks, grade
from .mutants import survivors
from .play import Run, play
from .reference import Reference, saved_by

_VACUOUS = """an agent that does nothing passes
Add a check that only the right behaviour meets. If the right behaviour changes nothing, check a call or the reply:
  checks: [{called: TOOL}, {reply: {contains: TEXT}}]
To take the solution from a trial of your agent, see  orch draft scenarios --from-run  in the manual."""
_WEAK = "a wrong agent would pass. Check the values that matter, or add to the checks:  - same_as_solution: true"


@dataclass(frozen=True)
class Proved:
    scenario: Scenario
    references: Sequence[Reference]
    report: ScenarioProof


class _Disproved(Exception):
    def __init__(self, proof: Proof, detail: str) -> None:
        self.proof, self.detail = proof, detail


def _reject(proof: Proof, results: Sequence[CheckResult], status: str, lead: str) -> None:
    if found := [f"{result.name}: {result.detail}" for result in results if result.status == status]:
        raise _Disproved(proof, "\n".join([lead, *found]))


def _require_solved(scenario: Scenario, run: Run, results: list[CheckResult], who: str) -> None:
    if run.problem or run.unready:  # a check cannot be blamed for a result that was never saved
        results = [result for result in results if "${" not in result.detail]
    _reject("broken", [*run.unready, *results], "broken", "a check is broken")
    _reject("not_ready", run.unready, "failed", "the world is not as the scenario expects it before the agent starts")
    if run.problem:
        raise _Disproved("unsolvable", f"a step of {who} went wrong\n{run.problem}")
    _reject("unsolvable", results, "failed", f"{who} does not pass the scenario's own checks")
    _reject("unsolvable", results, "unknown", f"the checks cannot be settled on {who}")
    if len(run.trial.calls) > scenario.limits.tool_calls:
        raise _Disproved("unsolvable", f"{who} makes more calls than limits.tool_calls lets an agent make")


def _prove(testbed: SandboxTestbed, scenario: Scenario, references: list[Reference]) -> list[str]:
    for number, steps in enumerate(scenario.solutions):
        who = f"alternative {number}" if number else "the solution"
        with play(testbed, scenario, steps) as run:
            references.append(Reference(testbed, scenario, steps, run))
            results = grade(scenario, references, run)
        results += blind_checks(scenario, run, testbed.toolbox.found)
        _require_solved(scenario, run, results, who)  # an exception inside a lease would cost its sandbox
        if run.trial.changes and (problem := references[-1].rerun()):
            raise _Disproved("unsolvable", f"{who} worked once, and not when it was played again\n{problem}")
    with play(testbed, scenario, [], saved=saved_by(references)) as idle:
        results = grade(scenario, references, idle)
        exact = any(check.world is None for check in equality_checks(scenario, idle.lease))
    _reject("broken", results, "broken", "a check breaks when the agent does nothing, where it should fail")
    if all(result.status == "passed" for result in results):
        raise _Disproved("vacuous", _VACUOUS)
    # Where the changes must equal a solution's, a mutant that passes has the same changes, and so is no mistake.
    return [] if exact and not scenario.file.may_change else survivors(testbed, scenario, references)


def _inputs(testbed: SandboxTestbed, scenario: Scenario) -> object:
    """The testbed's own fingerprint has the agent's copy, which leaves out the scenarios' folder."""

    def shared() -> list[str]:
        files = sorted((testbed.contract.repo / FOLDER).rglob("*"))
        return [
            file_digest(one) for one in files if one.is_file() and one.suffix.lower() not in (".yaml", ".yml", ".pyc")
        ]

    own = [scenario.digest, *(file_digest(path) for path in scenario.answer_files if path.is_file())]
    contract = {key: value for key, value in testbed.contract.raw.items() if key not in ("agents", "model")}
    return scenario.name, own, testbed.once("beside the scenarios", shared), contract, testbed.contract.agents_worlds


def _played_once(testbed: SandboxTestbed, scenario: Scenario) -> list[Reference]:
    """What trials are compared with has to come from this run, as it holds this run's clock."""
    references = []
    for steps in scenario.solutions:
        with play(testbed, scenario, steps) as run:
            references.append(Reference(testbed, scenario, steps, run))
            references[-1].owes_rerun = bool(run.trial.changes)
            results = grade(scenario, references, run)
        _require_solved(scenario, run, results, "the solution" if len(references) == 1 else "an alternative")
    return references


def prove_again(testbed: SandboxTestbed, scenario: Scenario) -> Proved:
    """For a scenario that another machine has proved: only its solutions are played, for references from here."""
    try:
        return Proved(scenario, _played_once(testbed, scenario), ScenarioProof(name=scenario.name, proof="proved"))
    except _Disproved as failure:
        return Proved(scenario, [], ScenarioProof(name=scenario.name, proof=failure.proof, detail=failure.detail))


def unproved_report(scenario: Scenario) -> ScenarioProof:
    """All that is known of it before its proof, which stands until it is disproved."""
    report = ScenarioProof(name=scenario.name, proof="proved", file=shown(scenario.path), tags=scenario.tags)
    steps = scenario.file.solution
    report.line, report.task = steps[0].place.line if steps else 1, scenario.task
    report.goals = [check.preview.goal for check in scenario.file.checks if isinstance(check.preview, Goal)]
    return report


def prove(testbed: SandboxTestbed, scenario: Scenario, strict: bool, to_run: bool = True) -> Proved:
    """A proof that held is cached. Unless it is `to_run`, the scenario then costs no lease at all."""
    references: list[Reference] = []
    report = unproved_report(scenario)

    def afresh() -> tuple[list[str], int]:
        return _prove(testbed, scenario, references), len(references[0].run.trial.calls)

    try:
        name = f"proofs/{fingerprint(scenario.name)}"
        report.weak, report.calls = testbed.cached(name, _inputs(testbed, scenario), afresh, lambda _: True)
        references = references or (_played_once(testbed, scenario) if to_run else [])
    except _Disproved as failure:
        report.proof, report.detail, report.weak = failure.proof, failure.detail, []
    if report.weak:
        report.proof, report.detail = "weak" if strict else "proved", _WEAK
    return Proved(scenario, references, report)
