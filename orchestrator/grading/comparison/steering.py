"""Tells where free text has landed from what it has made a tool decide.

A tool that stores a reason may also store its length or its hash, and those are the agent's words in another form. But
if the word "urgent" doubles a fee, that fee is wrong. The solution's own words are padded to tell them apart: what is
made of the text changes with them, and what is decided by its meaning does not.
"""

from collections.abc import Sequence
from typing import Any

from orchestrator.grading.run import Run
from orchestrator.records.json_paths import Pattern, members_of

from .atoms import atoms, tokens
from .calls import SAME_CAUSE, Arguments, Lineup
from .examining import Examination, Finding
from .pieces import ABSENT
from .replays import Replays, Series
from .sides import Side, table_of
from .times import is_the_time_that_passed

Cell = tuple[str, str, str, Pattern]
"""A world, a table, a column and a path into it."""
_PADDING = "xq"
_PLAYS_TO_SEE_CHANCE = 19


def cell_of(finding: Finding) -> Cell:
    return (*table_of(finding.change), finding.column, members_of(finding.piece.path) if finding.piece else ())


def are_plainly_words(findings: Sequence[Finding], lineup: Lineup) -> bool:
    """Whether these differences are made of the two texts and nothing else, so that no play is needed."""
    worded = [pair for pair in lineup.pairs.values() if pair.wording]
    texts = [
        " ".join(atom for atom in atoms(args) if isinstance(atom, str)).casefold()
        for args in ([pair.expected.args for pair in worded], [pair.actual.args for pair in worded])
    ]
    for finding in findings:
        assert finding.piece
        for value, text in zip((finding.piece.expected, finding.piece.actual), texts, strict=True):
            words = [token for token in tokens(str(value).casefold()) if token.isalnum()]
            if value not in (None, ABSENT) and not (isinstance(value, str) and all(word in text for word in words)):
                return False
    return True


def steered_cells(replays: Replays, trial: Run, lineup: Lineup, reworded: Series) -> tuple[Run, set[Cell]]:
    """Return a play in the agent's place but in the solution's words, and where the agent's words decide otherwise."""
    in_own_words = replays.in_place_of(trial, lineup, lambda own, theirs: own).first
    padded = replays.in_place_of(trial, lineup, _padded).first
    if in_own_words.problem or padded.problem:
        return in_own_words, set()
    steered = _differing(in_own_words, reworded.first) - _differing(in_own_words, padded)
    for count in range(1, _PLAYS_TO_SEE_CHANCE + 1):
        if not steered:
            break
        reworded.extend_to(count)
        steered -= _differing(reworded.first, reworded.further[count - 1])
    return in_own_words, steered


def _padded(own: Any, theirs: Any) -> Any:
    """An agent may leave its words out, with all that follows from that."""
    if theirs is ABSENT or not theirs or not isinstance(theirs, str):
        return theirs
    return f"{_PADDING} {own if isinstance(own, str) else ''} {_PADDING}"


def _differing(first: Run, second: Run) -> set[Cell]:
    examination = Examination(Side(first), Side(second), (), Arguments())
    cells = set()
    for finding in examination.findings:
        is_a_value = finding.piece and finding.expected and finding.actual
        if is_a_value and not is_the_time_that_passed(examination, finding, SAME_CAUSE, follows_clock=True):
            cells.add(cell_of(finding))
    return cells
