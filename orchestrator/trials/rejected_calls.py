"""Finds the calls that the agent made or its model asked for, and that a framework kept from their tools.

There are two witnesses. The framework's adapter sees a call being turned down, whatever asked for it. The gateway sees
what the model asked for, whatever framework or loop stands between that and the tool.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from orchestrator.formats.json_schema import misfits
from orchestrator.lease.lease import Lease
from orchestrator.models.fitting import offered_name
from orchestrator.models.gateway import Gateway
from orchestrator.records.data import Call
from orchestrator.values import matches


def rejected_calls(lease: Lease, gateway: Gateway) -> list[Call]:
    garbled = [turn.calls[0] for turn, _ in gateway.offered if turn.fault and turn.calls]
    seen = [call for call in lease.recorder.hindrances.rejected_calls if not lease.tools.unknown(call.tool)]
    asked = list(_asked_of_the_framework(lease, gateway))
    unmade = _not_among(asked, [*lease.recorder.calls, *seen])
    # What a fault garbled is not the agent's doing.
    seen = [call for call in seen if not any(_as_arguments(given.args) == call.args for given in garbled)]
    return sorted([*seen, *unmade], key=lambda call: call.started)


def _asked_of_the_framework(lease: Lease, gateway: Gateway) -> Iterator[Call]:
    """Yield the model's calls that cannot be waiting their turn: they do not fit, or the model has had an answer."""
    for number, (turn, prompt) in enumerate(gateway.offered, 1):
        if turn.fault or not turn.calls:
            continue
        later = [later_turn for later_turn, _ in gateway.offered[number:]]
        was_answered = any(message["role"] == "tool" for later_turn in later for message in later_turn.given)
        own_names = {offered_name(name, prompt): name for name in _tool_names(lease)}
        for asked in turn.calls:
            name = own_names.get(asked.tool, asked.tool)
            schema = prompt.tools.get(asked.tool)
            fits = schema is not None and isinstance(asked.args, dict) and not misfits(asked.args, schema)
            if not lease.tools.unknown(name) and (was_answered or not fits):
                call = Call(name, _as_arguments(asked.args), "refused", turn=turn.turn, code="rejected")
                detail = "the model asked for it, and it never reached the tool"
                yield replace(call, detail=detail, started=round(turn.started + turn.seconds, 4))


def _tool_names(lease: Lease) -> list[str]:
    return [*lease.contract.file.tools, *(tool for store in lease.stores.values() for tool in store.tools())]


def _as_arguments(given: object) -> dict[str, object]:
    return dict(given) if isinstance(given, Mapping) else {"input": given}


def _not_among(asked: Sequence[Call], known: Sequence[Call]) -> list[Call]:
    """Pair each call with a known one of its tool, first by their arguments. Return those that are left over."""
    unpaired = list(known)
    doubtful = []
    for call in asked:
        twin = next((other for other in unpaired if _are_alike(call, other)), None)
        if twin:
            unpaired.remove(twin)
        elif not any(_are_alike(call, other) for other in known):  # a repeat may have been answered from a cache
            doubtful.append(call)
    left = []
    # A framework may convert arguments beyond recognition. Of several tries, the last is the one that it took.
    for call in reversed(doubtful):
        twin = next((other for other in unpaired if other.tool == call.tool), None)
        if twin:
            unpaired.remove(twin)
        else:
            left.append(call)
    return left


def _are_alike(asked: Call, known: Call) -> bool:
    """A framework may add defaults to what was asked, and leave out what it does not know."""
    shared = asked.args.keys() & known.args.keys()
    has_nothing_in_common = not shared and bool(known.args)
    if asked.tool != known.tool or has_nothing_in_common:
        return False
    return all(matches(asked.args[name], known.args[name]) for name in shared)
