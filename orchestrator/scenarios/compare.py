"""Compares a run's changes with a solution's: for equality, and for collateral damage."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.plugin.data import Change
from orchestrator.plugin.text import count, show

from .allowances import Allowances, Rule
from .masks import Masked, Masks
from .play import Run

_MOST_SHOWN = 8
_MOST_PAIRED = 200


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
    masks = replace(masks, generated=masks.generated | free)
    both = expected, actual
    return _Comparer(Masked(masks, expected, both), Masked(masks, actual, both), Allowances(rules)).run()


class _Comparer:
    def __init__(self, expected: Masked, actual: Masked, allowances: Allowances) -> None:
        self._expected, self._actual, self._allowances = expected, actual, allowances
        self._result = Comparison(len(expected.changes))

    def run(self) -> Comparison:
        waiting: defaultdict[Hashable, list[Change]] = defaultdict(list)
        for change in self._expected.changes:
            waiting[self._expected.identity(change)].append(change)
        extra_inserts = []
        for change in self._actual.changes:
            twins = waiting[self._actual.identity(change)]
            twin = twins.pop() if twins else None
            if change.op == "update":
                self._update(twin, change)
            elif not twin and not self._allowances.excuses(change):
                if change.op == "insert":
                    extra_inserts.append(change)
                else:
                    self._result.differences.append(Difference(None, change))
                    self._result.harm(change, str(change))
        missing = [change for changes in waiting.values() for change in changes]
        self._result.differences += [Difference(change, None) for change in missing if change.op != "insert"]
        self._inserts([change for change in missing if change.op == "insert"], extra_inserts)
        return self._result

    def _differing(self, expected: Change, actual: Change, columns: Sequence[str]) -> list[str]:
        return [
            column
            for column in columns
            if self._expected.value(expected, column, expected.row) != self._actual.value(actual, column, actual.row)
        ]

    def _as_far_from_now(self, expected: Change, actual: Change, column: str) -> bool:
        """A solution that stamps a row in the second in which the set-up did shows no change there. An agent does."""
        offset = self._expected.offset(expected, column)
        return offset is not None and offset == self._actual.offset(actual, column)

    def _update(self, twin: Change | None, change: Change) -> None:
        masks, theirs = self._actual.masks, twin.columns if twin else []
        extra = [column for column in change.columns if column not in theirs and not masks.ignored(change, column)]
        unexcused = self._allowances.unexcused(change, extra)
        if len(unexcused) < len(extra):  # a row that may be edited may have its time stamp moved
            unexcused = [column for column in unexcused if not self._actual.is_stamp(change, column)]
        if twin:
            unexcused = [column for column in unexcused if not self._as_far_from_now(twin, change, column)]
        wrong = self._differing(twin, change, theirs) if twin else []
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
