"""Puts what a comparison found into the words and the records of a report."""

from collections.abc import Hashable, Iterator, Sequence

from orchestrator.records.codes import MaskCode
from orchestrator.records.json_paths import members_of
from orchestrator.records.results import Difference, Masked
from orchestrator.wording import count, show

from .examining import Doubt, Excuse, Finding

MOST_SHOWN = 8

_REASONS: dict[MaskCode, str] = {
    "key": "a generated key, which stands for the same row",
    "time": "a time that is as far from the agent's call as from the solution's",
    "chance": "it varies when the solution is played again",
    "replayed": "the solution writes the same when it is played with the trial's seeds and instants",
    "free_text": "the agent's own words for an argument under `free_text`",
    "ignored": "the world's `ignore` lists it",
    "may_change": "`may_change` allows it",
    "rounding": "it differs in the last bits of a float, or as 50.0 does from 50",
}
_DOUBTS: dict[Doubt, str] = {
    "chance": "That may be chance which orch cannot seed, or may come from what the agent did differently.",
    "other_order": "The agent made the solution's calls in another order, and these values depend on it.",
    "own_wording": "The agent was never given the solution's words, and chose its own.",
}


def differences(findings: Sequence[Finding]) -> list[Difference]:
    """Return one for each row."""
    by_row: dict[Hashable, Difference] = {}
    for finding in findings:
        rows = id(finding.expected), id(finding.actual)
        if rows not in by_row:
            by_row[rows] = Difference.model_construct(expected=finding.expected, actual=finding.actual, columns=[])
        if finding.column and finding.column not in by_row[rows].columns:
            by_row[rows].columns.append(finding.column)
    return list(by_row.values())


def describe(findings: Sequence[Finding], total: int) -> str:
    """`total` is how many changes the solution makes."""
    rows = differences(findings)
    lines = [line for difference in rows[:MOST_SHOWN] for line in _lines(difference, findings)]
    if len(rows) > MOST_SHOWN:
        lines.append(f"… and {len(rows) - MOST_SHOWN:,} more")
    matched = total - sum(difference.expected is not None for difference in rows)
    if total:
        lines.append(f"{matched} of the solution's {count(total, 'change')} matched")
    else:
        lines.append("the solution changes nothing")
    for finding in findings[:MOST_SHOWN]:
        if finding.doubt:
            lines += [_DOUBTS[finding.doubt], finding.advice]
    return "\n".join(dict.fromkeys(lines) if findings[0].doubt else lines)


def _lines(difference: Difference, findings: Sequence[Finding]) -> Iterator[str]:
    expected, actual = difference.expected, difference.actual
    if actual is None:
        yield f"missing     {expected}"
        return
    if expected is None:
        yield f"unexpected  {actual}"
        return
    yield f"differs     {actual}"
    lines = []
    for finding in findings:
        if finding.expected is expected and finding.piece:
            lines.append(_line(finding))
    yield from list(dict.fromkeys(lines))[:MOST_SHOWN]


def _line(finding: Finding) -> str:
    assert finding.piece and finding.expected and finding.actual
    if finding.names_another_row:
        return f"  {finding.column}: the agent's key {finding.piece.actual} names another new row than the solution's"
    if finding.piece.path:
        wanted, got = map(show, finding.piece.leaves)
        return f"  {'.'.join([finding.column, *members_of(finding.piece.path)])}: expected {wanted}, got {got}"
    wanted, got = (show(change.row.get(finding.column)) for change in (finding.expected, finding.actual))
    if wanted != got:
        return f"  {finding.column}: expected {wanted}, got {got}"
    if finding.expected.row.get(finding.column) == finding.actual.row.get(finding.column):
        return f"  {finding.column}: expected {wanted}, got {got} (another new row)"
    return f"  {finding.column}: expected {show(finding.piece.expected)}, got {show(finding.piece.actual)} within it"


def describe_damage(difference: Difference) -> str:
    change = difference.actual
    assert change
    if difference.expected:
        return f"{change}  (the solution leaves {', '.join(difference.columns)} alone)"
    if change.op == "insert":
        return f"{change}  (more rows than the solution inserts)"
    return str(change)


def masked(excuses: Sequence[Excuse]) -> list[Masked]:
    """Return one entry for each column, or path into one, and reason."""
    entries: dict[Hashable, Masked] = {}
    counted = set()
    for excuse in excuses:
        finding, piece = excuse.finding, excuse.finding.piece
        assert piece
        change = finding.change
        path = ".".join(members_of(piece.path))
        place = change.world, change.table, finding.column, path, excuse.code
        if place not in entries:
            wanted, got = piece.leaves if excuse.code == "free_text" else (piece.expected, piece.actual)
            entries[place] = Masked(
                world=change.world,
                table=change.table,
                column=finding.column,
                path=path,
                code=excuse.code,
                reason=_REASONS[excuse.code],
                expected=wanted,
                actual=got,
                count=0,
            )
        if (place, id(finding.actual)) not in counted:
            counted.add((place, id(finding.actual)))
            entries[place].count += 1
    return list(entries.values())
