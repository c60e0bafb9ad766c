"""Chooses the agents among the candidates, and asks where the choice is in doubt."""

from collections.abc import Sequence

from ..findings import FoundTool, short_form, without_empty
from ..flow.scopes import Scope
from ..vocabulary import Vocabulary
from ..wiring import Wiring
from ..worlds.services import Services
from .candidates import LEADING_NAME, Candidate, CandidateFinder, Rank
from .inputs import message_parameter

_MAX_AGENTS = 3
_MAX_NAMES_IN_QUESTION = 12


def write_agents(
    wiring: Wiring,
    vocabulary: Vocabulary,
    services: Services,
    tools: Sequence[FoundTool],
    handover_scopes: Sequence[Scope],
) -> None:
    """Write `agents`, with the likeliest first."""
    draft = wiring.draft
    candidates = CandidateFinder(wiring, vocabulary, services, tools, handover_scopes).candidates()
    best = _best(wiring, candidates)
    for candidate in best[:_MAX_AGENTS]:
        keys = without_empty(candidate.keys() or {})
        if keys:
            draft.put(("agents", candidate.name), short_form(keys), candidate.where)

    if not draft.get("agents"):
        question = "Which function takes the user's message and returns the reply? Only `orch run` needs one."
        draft.ask(question, "agents: {current: MODULE:FUNCTION}")
    elif len(best) > 1:
        names = ", ".join(candidate.name for candidate in best[:_MAX_NAMES_IN_QUESTION])
        draft.ask(f"Which of {names} is the agent? The first is the default.")
    elif best[0].rank is Rank.GUESS:
        question = f"{best[0].name} was taken for the agent, though it is not seen to give a model the tools. Is it?"
        draft.ask(question, where=best[0].where)
    if best and best[0].rank in (Rank.FACTORY, Rank.UNSETTLED_FACTORY):
        _ask_about_unsettled_function(wiring, candidates)


def _best(wiring: Wiring, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the candidates of the best rank, likeliest first, with one for each name."""
    if not candidates:
        return []
    best_rank = min(candidate.rank for candidate in candidates)
    best = [candidate for candidate in candidates if candidate.rank is best_rank]

    called_by_another: set[Scope] = set()
    for candidate in best:
        if candidate.function:
            called_by_another.update(wiring.calls.reached(candidate.function)[1:])
    outermost = [candidate for candidate in best if candidate.function not in called_by_another]

    by_name: dict[str, Candidate] = {}
    for candidate in sorted(outermost or best, key=_preference):
        by_name.setdefault(candidate.name, candidate)
    return list(by_name.values())


def _preference(candidate: Candidate) -> tuple[object, ...]:
    """Sort those that lead first and those that stream last, and otherwise as they come in the source."""
    leads = LEADING_NAME.search(f"{candidate.name} {candidate.where.file}")
    return not leads, "stream" in candidate.name, candidate.where


def _ask_about_unsettled_function(wiring: Wiring, candidates: Sequence[Candidate]) -> None:
    """A factory was chosen, but a function whose arguments are not all known may be the real agent."""
    functions = [
        candidate.function
        for candidate in candidates
        if candidate.rank is Rank.UNSETTLED_FUNCTION and candidate.function
    ]
    if not functions:
        return
    function = min(functions, key=lambda function: "stream" in function.name)
    wiring.draft.ask(
        f"{function.name} also takes the message, but needs more arguments. Is it what sets up the model? "
        "Then it is the agent.",
        f'agents: {{{function.name}: {{entry: "{wiring.entry(function)}", message: {message_parameter(function)}, '
        "args: {NAME: VALUE}}}",
        function.where,
    )
