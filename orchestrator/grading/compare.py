"""Compares a run's changes with a solution's: for equality, and for collateral damage."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.records.data import Change
from orchestrator.values import frozen
from orchestrator.wording import count, show

from .allowances import Allowances, Rule
from .links import Field
from .masks import Masked, Masks, bag, by_value
from .run import Run

_MOST_SHOWN = 8
_MOST_PAIRED = 200
_FLOAT_ERROR = 1e-14


@dataclass(frozen=True)
class Difference:
    expected: Change | None
    actual: Change | None
    columns: Sequence[str] = ()

    @property
    def world(self) -> str:
        return next(change.world for change in (self.expected, self.actual) if change)

    def lines(self) -> Iterator[str]:
        if self.actual is None:
            yield f"missing     {self.expected}"
        elif self.expected is None:
            yield f"unexpected  {self.actual}"
        else:
            yield f"differs     {self.actual}"
            for column in self.columns:
                wanted, got = (show(change.row.get(column)) for change in (self.expected, self.actual))
                yield f"  {column}: expected {wanted}, got {got}" + " (another new row)" * (wanted == got)

    def expected_values(self) -> list[Any]:
        """The solution's values that the run did not reproduce."""
        if self.expected is None:
            return []
        return [self.expected.row.get(column) for column in self.columns]


@dataclass
class Comparison:
    total: int
    differences: list[Difference] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)
    damaged_tables: set[str] = field(default_factory=set)
    harmful: set[int] = field(default_factory=set)
    """The ids of the changes that are damage."""

    def within(self, world: str | None) -> list[Difference]:
        return [one for one in self.differences if world in (None, one.world)]

    def describe(self, world: str | None = None) -> str:
        found = self.within(world)
        if not found:
            return ""
        missed = sum(one.expected is not None for one in self.differences)
        lines = [line for one in found[:_MOST_SHOWN] for line in one.lines()]
        lines += [f"… and {len(found) - _MOST_SHOWN:,} more"] * (len(found) > _MOST_SHOWN)
        tally = f"{self.total - missed} of the solution's {count(self.total, 'change')} matched"
        return "\n".join([*lines, tally if self.total else "the solution changes nothing"])

    def describe_damage(self) -> str:
        hidden = len(self.damage) - _MOST_SHOWN
        return "\n".join(self.damage[:_MOST_SHOWN] + ([f"… and {hidden:,} more"] if hidden > 0 else []))

    def harm(self, change: Change, text: str) -> None:
        self.damage.append(text)
        self.harmful.add(id(change))
        self.damaged_tables.add(change.table)


def compare(expected: Run, actual: Run, masks: Masks, rules: Sequence[Rule]) -> Comparison:
    # A column that may change is the agent's to fill in a new row too.
    free = {(rule.world, rule.table, rule.column) for rule in rules if rule.column}
    masks = replace(masks, generated=masks.generated | free, unseen=masks.unseen | _dangling(expected, actual, masks))

    def compared(masks: Masks, *both: Run) -> Comparison:
        return _Comparer(Masked(masks, both[0], both), Masked(masks, both[1], both), Allowances(rules)).run()

    result = compared(masks, expected, actual)
    if result.differences and (reused := _reused_keys(expected) | _reused_keys(actual)):
        masks = replace(masks, generated=masks.generated | {place for place, _ in reused})
        apart = compared(masks, _taken_apart(expected), _taken_apart(actual))
        return min(result, apart, key=lambda one: (len(one.damage), len(one.differences)))
    return result


def _dangling(expected: Run, actual: Run, masks: Masks) -> set[Field]:
    """A stored trial refers to rows of its own set-up, whose random keys are gone. What was found of that stands."""
    results = actual.graded_before or actual.trial.checks
    if not (results and masks.made):
        return set()
    masked, places = Masked(masks, expected), set()
    for change in masked.changes:
        places |= {(change.world, change.table, one) for one in change.row if masked.refers_to_set_up(change, one)}
    wrong = [(one.actual, one.columns) for result in results for one in result.differences if one.actual]
    return places - {(change.world, change.table, one) for change, columns in wrong for one in columns or change.row}


def _reused_keys(run: Run) -> set[tuple[Field, Hashable]]:
    """SQLite gives the key of a table's last row, once that is deleted, to the next. The two then look like an edit."""
    deleted = [one for call in run.trial.calls for one in call.changes or () if one.op == "delete"]
    gone = {(one.world, one.table, frozen(one.key)) for one in deleted}
    return {
        ((one.world, one.table, column.name), frozen(one.key))
        for one in run.trial.changes
        if one.op == "update" and (one.world, one.table, frozen(one.key)) in gone
        for column in run.shape[one.world, one.table].columns
        if column.generated
    }


def _taken_apart(run: Run) -> Run:
    reused, changes = {(*place[:2], key) for place, key in _reused_keys(run)}, []
    for one in run.trial.changes:
        if (one.world, one.table, frozen(one.key)) in reused:
            changes += [replace(one, op="delete", after=None), replace(one, op="insert", before=None)]
        else:
            changes.append(one)
    return replace(run, trial=run.trial.model_copy(update={"changes": changes}))


def _is_rounding(expected: Change, actual: Change, column: str) -> bool:
    """What is left of a float after sums in another order differs by the last bits of what it was."""
    was, wanted, got = ((row or {}).get(column) for row in (expected.before, expected.after, actual.after))
    if not (isinstance(was, int | float) and isinstance(wanted, float) and isinstance(got, float)):
        return False
    return abs(wanted - got) <= _FLOAT_ERROR * max(abs(was), abs(wanted))


def _families(masked: Masked, changes: Sequence[Change]) -> dict[tuple[int, str], Hashable]:
    """For each reference to a new row, by the change's position and its column: all that refers to the same row."""
    members: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
    for index, change in enumerate(changes):
        for column in change.columns if change.after else ():
            other, is_new = masked.referred(change, column, change.row.get(column))
            if is_new and masked.value(change, column, change.row) is not None:
                members[id(other)].append((index, column))
    families: dict[tuple[int, str], Hashable] = {}
    for found in members.values():
        families |= dict.fromkeys(found, bag((masked.identity(changes[index]), column) for index, column in found))
    return families


class _Comparer:
    def __init__(self, expected: Masked, actual: Masked, allowances: Allowances) -> None:
        self._expected, self._actual, self._allowances = expected, actual, allowances
        self._result = Comparison(len(expected.changes))

    def run(self) -> Comparison:
        waiting: defaultdict[Hashable, list[Change]] = defaultdict(list)
        for change in self._expected.changes:
            waiting[self._expected.identity(change)].append(change)
        extra: list[Change] = []
        matched = []
        for change in self._actual.changes:
            twins = waiting[self._actual.identity(change)]
            twin = twins.pop() if twins else None
            if change.op == "update":
                self._update(twin, change)
            elif twin:
                matched.append((twin, change))
            elif not self._allowances.excuses(change):
                extra.append(change)
        extra = self._without_edits(extra)
        for change in extra:
            if change.op == "delete":
                self._result.differences.append(Difference(None, change))
                self._result.harm(change, str(change))
        missing = [change for changes in waiting.values() for change in changes]
        self._result.differences += [Difference(change, None) for change in missing if change.op != "insert"]
        self._inserts(*([change for change in some if change.op == "insert"] for some in (missing, extra)))
        if not self._result.differences:
            self._grouping(matched)
        return self._result

    def _without_edits(self, extra: list[Change]) -> list[Change]:
        """With no key, an edit is a delete and an insert. If it is of columns that may change, it counts as an edit."""

        def rest(change: Change) -> Hashable:
            kept = {
                column: value
                for column, value in change.row.items()
                if not (self._actual.masks.ignored(change, column) or self._allowances.may_set(change, column))
            }
            return change.world, change.table, frozen({name: one for name, one in kept.items() if one is not None})

        deleted: defaultdict[Hashable, list[Change]] = defaultdict(list)
        for change in extra:
            if change.op == "delete" and not change.key:
                deleted[rest(change)].append(change)
        paired = set()
        for change in extra if deleted else ():
            if change.op == "insert" and (olds := deleted.get(rest(change))):
                paired |= {id(old := olds.pop()), id(change)}
                self._update(None, replace(change, op="update", before=old.before))
        return [change for change in extra if id(change) not in paired]

    def _grouping(self, matched: Sequence[tuple[Change, Change]]) -> None:
        """Two new rows may be alike in all but what refers to them, as two parcels are in all but their items."""
        wanted = _families(self._expected, [expected for expected, _ in matched])
        got = _families(self._actual, [actual for _, actual in matched])
        surplus = Counter(got.values()) - Counter(wanted.values())
        for (index, column), family in got.items():
            if family in surplus:
                self._result.differences.append(Difference(*matched[index], [column]))

    def _differing(self, expected: Change, actual: Change, columns: Sequence[str]) -> list[str]:
        return [
            column
            for column in columns
            if self._expected.value(expected, column, expected.row) != self._actual.value(actual, column, actual.row)
            and not _is_rounding(expected, actual, column)
        ]

    def _left_undone(self, change: Change, column: str) -> bool:
        """A mask hides the value, and must not hide that the call which sets it was never made."""
        is_purpose = (change.world, change.table, column) in self._actual.masks.purposes
        return is_purpose and column not in change.columns and self._actual.offset(change, column) is None

    def _as_far_from_now(self, expected: Change, actual: Change, column: str) -> bool:
        """A solution that stamps a row in the second in which the set-up did shows no change there. An agent does."""
        offset = self._expected.offset(expected, column)
        return offset is not None and offset == self._actual.offset(actual, column)

    def _update(self, twin: Change | None, change: Change) -> None:
        masks, theirs = self._actual.masks, twin.columns if twin else []
        extra = [column for column in change.columns if column not in theirs and not masks.ignored(change, column)]
        extra = [one for one in extra if by_value((change.before or {}).get(one)) != by_value(change.row.get(one))]
        unexcused = self._allowances.unexcused(change, extra)
        if len(unexcused) < len(extra):  # a row that may be edited may have its time stamp moved
            unexcused = [column for column in unexcused if not self._actual.is_stamp(change, column)]
        if twin:
            unexcused = [column for column in unexcused if not self._as_far_from_now(twin, change, column)]
        wrong = self._differing(twin, change, theirs) if twin else []
        wrong += [column for column in theirs if column not in wrong and self._left_undone(change, column)]
        if wrong or unexcused:
            self._result.differences.append(Difference(twin, change, wrong + unexcused))
        if unexcused:
            self._result.harm(
                change, f"{change}" + f"  (the solution leaves {', '.join(unexcused)} alone)" * bool(twin)
            )

    def _inserts(self, missing: list[Change], extra: list[Change]) -> None:
        """Pair each missing row with the unexpected one most like it, so that the report can name the field."""
        room = Counter((change.world, change.table) for change in missing)
        for wanted in missing[:_MOST_PAIRED]:
            near = [
                change
                for change in extra[:_MOST_PAIRED]
                if (change.world, change.table) == (wanted.world, wanted.table)
            ]
            pairs = [
                Difference(wanted, one, self._differing(wanted, one, list({**wanted.row, **one.row}))) for one in near
            ]
            best = min(pairs, key=lambda pair: len(pair.columns), default=Difference(wanted, None))
            self._result.differences.append(best)
            if best.actual:
                extra.remove(best.actual)
                room[wanted.world, wanted.table] -= 1
        self._result.differences += [Difference(wanted, None) for wanted in missing[_MOST_PAIRED:]]
        for change in extra:
            self._result.differences.append(Difference(None, change))
            room[change.world, change.table] -= 1
            if room[change.world, change.table] < 0:
                self._result.harm(change, f"{change}  (more rows than the solution inserts)")
        # Allowing more of what the solution makes would allow paying twice, which is no advice to give.
        self._result.damaged_tables -= {one.table for one in self._expected.changes if one.op == "insert"}
