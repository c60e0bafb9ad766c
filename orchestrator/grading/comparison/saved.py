"""Gives a solution's saved results the ids and times that an agent was told in their place.

A check such as `reply: {contains: "${ticket.code}"}` would otherwise ask for the solution's random code. The agent's
own results cannot simply be taken: one that read a balance too early was told a wrong one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from orchestrator.records.data import Call
from orchestrator.records.json_paths import Path
from orchestrator.values import jsonable

from .calls import CallPair, Lineup, may_have_written
from .links import Links
from .pairing import Renaming
from .pieces import ABSENT, Piece, differing_pieces
from .replays import Replays
from .sides import Side


def saved_for_agent(replays: Replays, calls: Sequence[Call]) -> dict[str, Any]:
    run = replays.run
    saved = dict(run.saved)
    if not saved or not calls:
        return saved
    agents_run = replace(run, trial=run.trial.model_copy(update={"calls": list(calls)}))
    lineup = Lineup(Side(run), Side(agents_run), Renaming(Links(run.shape)), replays.arguments)
    pairs = {id(pair.expected): pair for pair in lineup.pairs.values() if pair.actual.status == pair.expected.status}

    told = set()
    for index, call in run.calls_by_step.items():
        pair = pairs.get(id(call))
        if pair is None:
            continue
        pieces = differing_pieces(call.result, pair.actual.result)
        if may_have_written(call) and not pair.pieces:  # the same write can only have been answered rightly
            own = pieces
        else:
            own = [piece for piece in pieces if _values(piece) in told or _is_generated(replays, index, pair, piece)]
        told |= set(map(_values, own))
        name = run.steps[index].save
        if name:
            saved[name] = _with_pieces(call.result, pair.actual.result, pieces, own)
    return saved


def _values(piece: Piece) -> tuple[str, str]:
    return str(piece.expected), str(piece.actual)


def _is_generated(replays: Replays, step: int, pair: CallPair, piece: Piece) -> bool:
    """Whether a piece of a result is the key of the row that the call made, or varies between plays."""
    keys = [
        {str(value) for change in call.changes or () if change.op == "insert" for value in change.key.values()}
        for call in (pair.expected, pair.actual)
    ]
    if str(piece.expected) in keys[0] and str(piece.actual) in keys[1]:
        return True
    for again in replays.over_time().further:
        if step in again.calls_by_step:
            varying = differing_pieces(pair.expected.result, again.calls_by_step[step].result)
            if any(one.path == piece.path and set(one.positions) & set(piece.positions) for one in varying):
                return True
    return False


def _with_pieces(expected: Any, actual: Any, pieces: Sequence[Piece], own: Sequence[Piece]) -> Any:
    """Return the solution's result, with the agent's leaf wherever all that differs in it is the agent's own."""
    if len(own) == len(pieces):
        return actual if pieces else expected
    wrong = {piece.path for piece in pieces if piece not in own}
    result = jsonable(expected)
    for piece in own:
        if piece.path not in wrong and ABSENT not in piece.leaves:
            result = _with_leaf(result, piece.path, piece.leaves[1])
    return result


def _with_leaf(value: Any, path: Path, leaf: Any) -> Any:
    if not path:
        return leaf
    step, rest = path[0], path[1:]
    if isinstance(value, Mapping) and step in value:
        return {**value, step: _with_leaf(value[step], rest, leaf)}
    if isinstance(value, list):
        return [_with_leaf(item, rest, leaf) if index == step else item for index, item in enumerate(value)]
    return value
