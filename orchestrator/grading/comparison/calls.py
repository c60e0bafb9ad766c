"""Lines the agent's calls up with the solution's, to tell whether two rows have the same *cause*.

The same tool, given the same arguments, can only have written something else by chance, by the clock or by the order of
the calls. So a piece that is seen to vary is excused where the cause is the same. Where it is not, that piece may also
hide a wrong argument, as a salted hash does.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from orchestrator.formats.names import words
from orchestrator.records.data import Call, Change
from orchestrator.records.json_paths import Pattern, covers, members_of
from orchestrator.values import jsonable, matches

from .atoms import atoms, looks_like_an_id
from .pairing import Renaming
from .pieces import ABSENT, Piece, differing_pieces
from .sides import Side, table_of

_WORDS_FOR_A_KEY = {"id", "key", "number", "no", "ref", "reference", "code"}


@dataclass(frozen=True)
class Arguments:
    """What is known of the tools' arguments, by tool."""

    defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    free_text: Mapping[str, Sequence[Pattern]] = field(default_factory=dict)


@dataclass(frozen=True)
class CallPair:
    expected: Call
    actual: Call
    index: int
    """Of the agent's call."""
    pieces: Sequence[Piece]
    """How the arguments differ, apart from free text and from ids that stand for the same thing."""
    wording: Sequence[Pattern]
    """The free text that differs."""


@dataclass(frozen=True)
class Cause:
    """How the calls that wrote one of the agent's rows compare with those that wrote the solution's."""

    is_same: bool
    has_same_tools: bool
    pieces: Sequence[Piece] = ()
    """How their arguments differ."""
    expected_calls: Sequence[Call] = ()
    actual_calls: Sequence[Call] = ()

    @property
    def contradicts(self) -> bool:
        """Whether the agent did something else, and did not just add or leave out an argument."""
        if self.is_same:
            return False
        return not self.pieces or any(ABSENT not in piece.leaves for piece in self.pieces)

    def solution_gave(self, atom: Any) -> bool:
        return _is_among(atom, self.expected_calls)

    def agent_gave(self, atom: Any) -> bool:
        return _is_among(atom, self.actual_calls)


SAME_CAUSE = Cause(is_same=True, has_same_tools=True)


def _is_among(atom: Any, calls: Sequence[Call]) -> bool:
    return any(matches(atom, given) for call in calls for given in atoms(call.args))


def may_have_written(call: Call) -> bool:
    return bool(call.changes) or (call.changes is None and call.code != "not_run")


class Lineup:
    def __init__(self, expected: Side, actual: Side, renaming: Renaming, arguments: Arguments) -> None:
        self.pairs: dict[int, CallPair] = {}
        """By the index of the solution's call."""
        self._expected = expected
        self._actual = actual
        self._renaming = renaming
        self._arguments = arguments
        self._told: set[tuple[str, str]] = set()
        """The ids that the solution and the agent were given in answer to the same call."""
        self._unpaired = dict(enumerate(actual.calls))

        for index in range(len(expected.calls)):
            self._pair(index, only_if_equal=True)
        for index in range(len(expected.calls)):
            if index not in self.pairs:
                self._pair(index, only_if_equal=False)

    def _pair(self, index: int, only_if_equal: bool) -> None:
        call = self._expected.calls[index]
        candidates = []
        for other_index, other in self._unpaired.items():
            # A call that was turned away does not stand for one that wrote.
            did_nothing = other.status != "ok" and not other.changes
            if other.tool == call.tool and not (did_nothing and call.status == "ok"):
                candidates.append(self._compared(index, other_index))

        def distance(pair: CallPair) -> tuple[bool, int, int]:
            return bool(pair.actual.changes) != bool(call.changes), len(pair.pieces), len(pair.wording)

        best = min(candidates, key=distance, default=None)
        if best is None or (only_if_equal and best.pieces):
            return
        self.pairs[index] = best
        del self._unpaired[best.index]
        if not best.pieces:
            for piece in differing_pieces(call.result, best.actual.result):
                if may_have_written(call) and looks_like_an_id(piece.expected):
                    self._told.add((str(piece.expected), str(piece.actual)))

    def _compared(self, index: int, other_index: int) -> CallPair:
        call, other = self._expected.calls[index], self._actual.calls[other_index]
        defaults = self._arguments.defaults.get(call.tool, {})
        given = jsonable({**defaults, **call.args}), jsonable({**defaults, **other.args})
        free_text = self._arguments.free_text.get(call.tool, ())
        pieces = []
        wording = []
        for piece in differing_pieces(*given):
            if {str(leaf) for leaf in piece.leaves} == {"None", str(ABSENT)} or matches(*piece.leaves):
                continue
            if covers(free_text, piece.path):
                wording += [pattern for pattern in free_text if covers([pattern], piece.path)]
            elif not self._stands_for_the_same(piece, index):
                pieces.append(piece)
        return CallPair(call, other, other_index, pieces, list(dict.fromkeys(wording)))

    def _stands_for_the_same(self, piece: Piece, index: int) -> bool:
        """Whether two arguments name a row that each run had made before this call, or an id that each was told."""
        if (str(piece.expected), str(piece.actual)) in self._told:
            return True
        if self._passes_on_a_result(piece, index):
            return True
        name = words((members_of(piece.path) or ("",))[-1])
        for key in {str(piece.expected), str(piece.leaves[0])}:
            for row, _, other_key in self._renaming.changed.get(key, ()):
                was_there = self._was_made_before(row, index)
                if not was_there or str(other_key) not in (str(piece.actual), str(piece.leaves[1])):
                    continue
                if not key.isdigit() or looks_like_an_id(key) or names_a_key_of(name, row.table):
                    return True
                if self._refers_to(row, index, members_of(piece.path)[0]):
                    return True
        return False

    def _source_of(self, index: int, argument: str) -> int | None:
        """Return the solution's call from whose saved result another call takes an argument."""
        run, calls = self._expected.run, self._expected.calls
        steps = {id(call): step for step, call in run.calls_by_step.items()}
        source = run.argument_sources.get((steps.get(id(calls[index]), -1), argument))
        if source is None:
            return None
        return next((earlier for earlier, call in enumerate(calls) if steps.get(id(call)) == source), None)

    def _passes_on_a_result(self, piece: Piece, index: int) -> bool:
        """Whether the solution and the agent each pass on what the same call told them, such as a short code."""
        source = self._source_of(index, members_of(piece.path)[0])
        pair = None if source is None else self.pairs.get(source)
        if pair is None or pair.pieces:
            return False
        told = differing_pieces(pair.expected.result, pair.actual.result)
        return any((str(one.expected), str(one.actual)) == (str(piece.expected), str(piece.actual)) for one in told)

    def _refers_to(self, row: Change, index: int, argument: str) -> bool:
        """Whether an argument of the solution's is surely a new row's key, and does not just happen to equal it."""
        name = words(argument)
        if names_a_key_of(name, row.table) and not _WORDS_FOR_A_KEY.issuperset(name):
            return True
        if not _WORDS_FOR_A_KEY.intersection(name[-1:]):
            return False
        is_from_its_result = self._source_of(index, argument) in self._expected.writers(row)[:1]
        return is_from_its_result and not self._renaming.links.is_about_another(argument, row)

    def keys_of_other_rows(self, change: Change) -> list[str]:
        """Return the keys that the calls behind a row share with the agent's, though there they name other rows."""
        keys = []
        for index in self._expected.writers(change):
            for argument, key in self._expected.calls[index].args.items():
                agents_keys = [
                    agents_key
                    for row, _, agents_key in self._renaming.changed.get(str(key), ())
                    if self._was_made_before(row, index) and self._refers_to(row, index, argument)
                ]
                if not agents_keys or any(self._was_called_with(index, argument, one) for one in agents_keys):
                    continue
                if self._was_called_with(index, argument, key):
                    keys.append(str(key))
        return keys

    def _was_made_before(self, row: Change, index: int) -> bool:
        return all(writer < index for writer in self._expected.writers(row)[:1])

    def _was_called_with(self, index: int, argument: str, key: Any) -> bool:
        """Whether the agent made a call of the solution's, with this key as one of its arguments."""
        for other_index, other in enumerate(self._actual.calls):
            has_key = other.tool == self._expected.calls[index].tool and str(other.args.get(argument)) == str(key)
            if has_key and not self._compared(index, other_index).pieces:
                return True
        return False

    @property
    def surplus(self) -> Collection[Call]:
        """The agent's calls that stand for none of the solution's."""
        return self._unpaired.values()

    @property
    def has_wording(self) -> bool:
        return any(pair.wording for pair in self.pairs.values())

    @cached_property
    def is_identical(self) -> bool:
        """Whether the agent made the solution's very calls, reads included, in their order."""
        if self.surplus or len(self.pairs) < len(self._expected.calls):
            return False
        return all(pair.index == index and not (pair.pieces or pair.wording) for index, pair in self.pairs.items())

    @cached_property
    def moved(self) -> set[int]:
        """The solution's writing calls that the agent made in another order."""
        places = {index: pair.index for index, pair in self.pairs.items() if may_have_written(pair.expected)}
        moved = set()
        for first in places:
            for second in places:
                if first < second and places[first] > places[second]:
                    moved |= {first, second}
        return moved

    def shares_a_table_with_another_moved_call(self, change: Change) -> bool:
        """Whether a new row of the solution's may hold something, such as a running total, that the order decides."""

        def inserts_there(index: int) -> bool:
            changes = self._expected.calls[index].changes or ()
            return any(one.op == "insert" and table_of(one) == table_of(change) for one in changes)

        own = self._expected.writers(change)[:1]
        return bool(self.moved & set(own)) and any(inserts_there(index) for index in self.moved - set(own))

    def cause(self, expected: Change | None, actual: Change | None) -> Cause:
        own = self._expected.writers(expected) if expected else []
        theirs = self._actual.writers(actual) if actual else []
        is_loose = bool(expected and self._expected.was_written_between_calls(expected))
        is_agents_loose = bool(actual and self._actual.was_written_between_calls(actual))
        if is_agents_loose and not is_loose and all(call.changes is not None for call in self._actual.calls):
            return self._cause(own, theirs, can_be_same=False)
        if is_loose or is_agents_loose or not (expected and actual):
            return self._cause_of_all
        cause = self._cause(own, theirs, can_be_same=True)
        # Calls that overlap are each credited with the other's changes.
        return cause if cause.is_same or not self._cause_of_all.is_same else self._cause_of_all

    @cached_property
    def _cause_of_all(self) -> Cause:
        """For a row that no call is known to have written: any call that could write may be behind it."""
        solution = self._expected.run
        calls = self._expected.calls
        is_all_calls = bool(calls) and all(step.call or step.reply is not None for step in solution.steps.values())
        wrote_late = any(map(self._expected.was_written_between_calls, self._expected.changes))
        tools = {call.tool for call in calls if may_have_written(call) or wrote_late}
        own = [index for index, call in enumerate(calls) if call.tool in tools and call.status == "ok"]
        paired = {self.pairs[index].index for index in own if index in self.pairs}
        theirs = [index for index, call in enumerate(self._actual.calls) if index in paired or call.changes]
        return self._cause(own, theirs, can_be_same=is_all_calls)

    def _cause(self, own: Sequence[int], theirs: Sequence[int], can_be_same: bool) -> Cause:
        calls = [self._expected.calls[index] for index in own]
        others = [self._actual.calls[index] for index in theirs]
        pairs = [self.pairs[index] for index in own if index in self.pairs]
        if len(own) == len(theirs) == 1 and calls[0].tool == others[0].tool:
            pairs = [self._compared(own[0], theirs[0])]  # of two equal calls, either may have been paired
        are_paired = len(pairs) == len(own) and {pair.index for pair in pairs} == set(theirs)
        pieces = [piece for pair in pairs for piece in pair.pieces]
        has_same_tools = sorted(call.tool for call in calls) == sorted(call.tool for call in others)
        return Cause(can_be_same and are_paired and not pieces, has_same_tools, pieces, calls, others)


def names_a_key_of(name: Sequence[str], table: str) -> bool:
    """Whether the words of an argument or a column, such as `ticket`, `ticket_no` or `id`, fit a table's key."""
    rest = [word for word in name if word not in _WORDS_FOR_A_KEY]
    return bool(name) and (not rest or rest[-1] in words(table))
