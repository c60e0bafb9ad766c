"""Grades a stored trial again, without its agent.

It takes the phases of a trial, with the stored changes written to the worlds in place of the conversation. Rows do not
tell all that happened, so a check that needs more than they show keeps its stored result while it is unedited.
"""

from collections.abc import Collection, Sequence

from orchestrator.contract.checks import waits
from orchestrator.contract.scenario import Scenario
from orchestrator.errors import OrchError
from orchestrator.grading.checking import Checked
from orchestrator.grading.collecting import collect
from orchestrator.grading.comparison.sides import row_name
from orchestrator.grading.entries import CheckEntry, check_entries
from orchestrator.grading.grade import grade
from orchestrator.grading.harm import certain_harm
from orchestrator.grading.proof import Proved
from orchestrator.grading.reference import saved_by
from orchestrator.grading.run import Run, SetUp
from orchestrator.grading.setting_up import set_up
from orchestrator.grading.stored import as_stored
from orchestrator.grading.stray_write import stray_write
from orchestrator.grading.verdict import Breakdown, Findings, decide
from orchestrator.lease.lease import Lease
from orchestrator.lease.luck import Luck, fresh_seed
from orchestrator.lease.restore import restore
from orchestrator.lease.testbed import Testbed
from orchestrator.records.codes import SOLUTION_CALLS
from orchestrator.records.conversation import Conversation
from orchestrator.records.definitions import SCHEMA
from orchestrator.records.results import CheckResult, Trial

_Tables = Collection[tuple[str, str]]
"""Each with its world."""


def regrade_trial(testbed: Testbed, proved: Proved, stored: Trial) -> Trial:
    was_graded = stored.stopped and stored.checks
    if not was_graded or stored.code == "world_unreadable":  # no check is at fault, and its changes are not known
        return stored
    scenario = proved.scenario
    ungraded = stored.model_copy(update={"checks": [], "outcomes": [], "others": []})
    try:
        luck = Luck(stored.seed or fresh_seed(), testbed.toolbox.sites)
        with testbed.lease(
            scenario.scope, scenario.limits, luck=luck, passed_variables=scenario.passed_variables
        ) as lease:
            prepared = _set_up_again(lease, scenario, ungraded)
            unrestored = restore(lease, stored.changes)
            kept = _results_that_stand(lease, scenario, stored, unrestored)
            shows_calls = lease.has_sandbox or _showed_calls(lease, scenario, stored)
            saved = saved_by(proved.references, stored.calls)
            run = collect(lease, scenario, prepared, ungraded, saved, shows_calls=shows_calls, unwatched=kept)
            run = _as_stored(lease, run, stored, unrestored)
            grades = grade(lease, scenario, proved.references, run, kept=kept)
    except OrchError as error:
        return _decided(stored, Findings(breakdown=Breakdown("not_run", f"it cannot be regraded: {error}")))

    checks = _with_what_rows_do_not_show(grades.checks, stored, run, proved.references[0].run)
    regraded = {"checks": checks, "outcomes": list(grades.outcomes), "masked": list(grades.masked)}
    trial = run.trial.model_copy(update={**regraded, "others": stored.others})
    solutions = [reference.run.trial for reference in proved.references]
    findings = Findings(
        _conversation_of(stored),
        checks=checks,
        harm=certain_harm(checks, solutions, trial),
        stray_write=stray_write(testbed, scenario, solutions, trial),
    )
    return _decided(trial, findings)


def _decided(trial: Trial, findings: Findings) -> Trial:
    decision = decide(findings)
    return trial.model_copy(update={"verdict": decision.verdict, "code": decision.code, "reason": decision.reason})


def end_state(lease: Lease, scenario: Scenario, stored: Trial) -> set[tuple[str, str]]:
    """Bring the worlds to how a trial left them, other actors' changes included. Return the tables that failed."""
    _set_up_again(lease, scenario, stored)
    # The agent may have edited what others added. Their other changes come last, each by itself.
    batches = [[change for change in stored.others if change.op == "insert"], stored.changes]
    batches += [[change] for change in stored.others if change.op != "insert"]
    unrestored = set()
    for changes in batches:
        unrestored |= restore(lease, changes)
        lease.begin()
    return unrestored


def _set_up_again(lease: Lease, scenario: Scenario, trial: Trial) -> SetUp:
    prepared = set_up(lease, scenario, trial)
    if prepared.unready:
        raise OrchError(f"the set-up of {scenario.name} does not hold now: {prepared.unready[0].detail}")
    return prepared


def _results_that_stand(lease: Lease, scenario: Scenario, stored: Trial, unrestored: _Tables) -> dict[int, Checked]:
    """For each check that cannot be run again: its stored result if it is unedited, and otherwise `unknown`."""
    by_digest = {result.digest: result for result in reversed(stored.checks)}
    outcomes = {outcome.name: outcome for outcome in stored.outcomes}
    standing = {}
    for index, entry in check_entries(lease.contract, scenario).items():
        earlier = by_digest.get(entry.digest)
        obstacle = _obstacle(lease, scenario, entry, stored, unrestored, was_graded=earlier is not None)
        if not obstacle:
            continue
        fresh = entry.result("unknown", "not_regraded", f"this check is new, and {obstacle}. Run the agent again.")
        if earlier:
            where_it_is_now = {"file": fresh.file, "line": fresh.line, "key": fresh.key}
            standing[index] = Checked(earlier.model_copy(update=where_it_is_now), outcomes.get(earlier.name))
        else:
            standing[index] = Checked(fresh)
    return standing


def _obstacle(
    lease: Lease, scenario: Scenario, entry: CheckEntry, stored: Trial, unrestored: _Tables, was_graded: bool
) -> str:
    """Return why a check is not run again, if it is not."""
    check = entry.preview
    if check.needs_model:
        return "no model is asked in a regrade"
    if waits(check):
        was_unverified = any(outcome.state == "unknown" for outcome in stored.outcomes)
        was_stale = any(result.code == "stale" for result in stored.checks)
        was_eventful = stored.others or lease.contract.has_services or was_unverified or was_stale
        # The stored result saw more than the final rows, so it is the better one unless `claims` may have been edited.
        stored_is_better = was_graded and not scenario.file.claims
        if was_eventful or unrestored or stored_is_better or not check.can_be_regraded():
            return "what happened after the agent cannot be watched again"
    if not check.can_be_regraded():
        return "it cannot be made on a stored trial"
    if unrestored and check.reads_world and check.reads_rows:
        return f"{', '.join(sorted(table for _, table in unrestored))} cannot be brought back from a stored run"
    return ""


def _as_stored(lease: Lease, run: Run, stored: Trial, unrestored: _Tables) -> Run:
    """Give a run the times of the stored trial, and its changes to the tables that were not restored."""
    changes = [change for change in run.trial.changes if (change.world, change.table) not in unrestored]
    changes += [change for change in stored.changes if (change.world, change.table) in unrestored]
    lease.count_as_agents(changes)
    return as_stored(run, stored, lease.changes())


def _showed_calls(lease: Lease, scenario: Scenario, stored: Trial) -> bool:
    """Whether a deployed agent's answers had a place for calls. A check on calls that was settled shows that."""
    agent = lease.contract.file.agents.get(stored.agent)
    if stored.calls or (agent and agent.tool_events is True):
        return True
    on_calls = {entry.digest for entry in check_entries(lease.contract, scenario).values() if entry.preview.tools()}
    settled = [result for result in stored.checks if result.status in ("passed", "failed")]
    return any(result.digest in on_calls or result.key == SOLUTION_CALLS for result in settled)


def _with_what_rows_do_not_show(
    checks: Sequence[CheckResult], stored: Trial, run: Run, solution: Run
) -> list[CheckResult]:
    """Keep a comparison's stored result where it rests on more than a stored trial has."""
    codes = {"dropped", "other_actor", "unfinished"}
    by_calls = {row_name(change) for call in stored.calls for change in call.changes or ()}
    if not by_calls or not by_calls.issuperset(map(row_name, stored.changes)):  # no call tells how a row came about
        codes |= {"too_early", "put_back"}
    earlier = {result.name: result for result in stored.checks if not result.digest}
    # orch 0.1 did not store the set-up's rows, so a reference to one with a random key cannot be followed again.
    has_lost_rows = not stored.seed and set(map(row_name, run.made)) != set(map(row_name, solution.made))
    # Nor did it store changes to the schema.
    has_lost_rows |= not stored.seed and any(change.table == SCHEMA.name for change in solution.trial.changes)
    results = []
    for result in checks:
        kept = earlier.get(result.name)
        if kept and (kept.code in codes or (has_lost_rows and result.status != "passed")):
            results.append(kept)
        else:
            results.append(result)
    return results


def _conversation_of(stored: Trial) -> Conversation:
    broke_off = stored.stopped not in ("answered", "no_answer") or len(stored.replies) < len(stored.messages)
    return Conversation(
        stored.messages, stored.replies, stopped=stored.stopped, failure=stored.reason if broke_off else ""
    )
