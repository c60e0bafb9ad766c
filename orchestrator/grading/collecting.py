"""The collect phase: waits for late effects, stops all that still runs, and notes the evidence."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from orchestrator.contract.checks import waits
from orchestrator.contract.claims import Claims
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.scope import Scope
from orchestrator.errors import WorldUnavailable, WorldWrecked
from orchestrator.formats.patterns import search
from orchestrator.lease.lease import Lease, Shape
from orchestrator.records.results import Claim, Trial

from .entries import check_entries
from .run import Run, SetUp, Watched
from .watching import watch_all


class WorldsLost(WorldUnavailable):
    """The worlds could not be read at the end. What the checks that wait saw before that is still evidence."""

    def __init__(self, cause: WorldUnavailable, run: Run) -> None:
        super().__init__(str(cause))
        self.run = run
        """It has no changes, as they are not known."""


class WreckedByAgent(WorldWrecked):
    """A world could be read when the agent began, and what was done to it since has left it unreadable."""


def collect(
    lease: Lease,
    scenario: Scenario,
    set_up: SetUp,
    trial: Trial,
    saved: Mapping[str, Any],
    *,
    is_trial: bool = True,
    shows_calls: bool = True,
    unwatched: Collection[int] = (),
) -> Run:
    """`trial` has the conversation and its calls, and `saved` the solutions' results, which checks may name.

    The checks whose indexes are `unwatched` do not get to wait.
    """
    scope = lease.scope.plus(saved)
    claim = trial.claim or _claim_in_reply(lease, scenario, trial, scope, is_trial)
    trial = trial.model_copy(update={"claim": claim})
    watched: dict[int, Watched] = {}
    if scenario.waits:
        lease.await_background(spare_services=True)
        lease.kill(spare_services=True)
        entries = check_entries(lease.contract, scenario)
        waiting = {index: entry for index, entry in entries.items() if waits(entry.preview) and index not in unwatched}
        watched = watch_all(lease, waiting, trial.calls, scope, set_up.shape, in_proof=not is_trial)

    def run_of(trial: Trial, ended: datetime, shape: Shape) -> Run:
        ignore = {name: world.keys.ignore for name, world in lease.contract.file.worlds.items()}
        run = Run(trial, is_trial, set_up, set_up.started, ended, scope.now, ignore, shape, watched, shows_calls)
        return replace(run, clock_can_move=lease.clock.can_move, changes_by_turn=lease.changes_by_turn)

    try:
        lease.await_background()
        lease.kill()  # so that nothing changes while it is graded
        ended = lease.clock.now()
        trial = _with_changes(lease, trial)  # first, as this may find that a database has been wrecked
        return replace(run_of(trial, ended, lease.shape()), unfinished=lease.unfinished)
    except WorldUnavailable as error:
        if is_trial and isinstance(error, WorldWrecked):
            raise WreckedByAgent(f"the agent wrecked a world: {error}") from None
        raise WorldsLost(error, run_of(trial, lease.clock.now(), {})) from None


def _with_changes(lease: Lease, trial: Trial) -> Trial:
    lease.freeze_changes()
    history = lease.recorder.history
    others = [event.change for event in history.events if event.origin != "agent"] if history else []
    # A service may have made calls while it was watched. In a regrade none is made, and the stored ones stand.
    calls = lease.recorder.calls or trial.calls
    return trial.model_copy(update={"calls": calls, "changes": lease.changes(), "others": others})


def _claim_in_reply(lease: Lease, scenario: Scenario, trial: Trial, scope: Scope, is_trial: bool) -> Claim | None:
    claims = _claims_for(lease, scenario, trial.agent if is_trial else None, scope)
    if claims is None:
        return None
    return claims.claim_in(trial.reply, partial(search, seconds=lease.limits.check_time))


def _claims_for(lease: Lease, scenario: Scenario, agent_name: str | None, scope: Scope) -> Claims | None:
    """A scenario's patterns win over an agent's, and those over the contract's."""
    own = scenario.file.claims
    if own:
        # Without a sandbox, a saved result may never be known.
        return own.resolve(scope) if lease.has_sandbox else own.preview
    agent = lease.contract.file.agents.get(agent_name or "")
    if agent and agent.claims:
        return agent.claims
    return lease.contract.file.claims
