"""What further plays of a solution show: the pieces that come out differently though no agent is there."""

from collections import Counter, defaultdict
from collections.abc import Hashable

from orchestrator.grading.run import Run
from orchestrator.records.json_paths import members_of

from .calls import SAME_CAUSE, Arguments
from .examining import Examination, Finding
from .links import Field
from .sides import Side, row_name, table_of
from .times import is_the_time_that_passed


class Variation:
    """What varies in one play's changes. It is marked in that play's own rows, token by token."""

    def __init__(self, play: Run) -> None:
        self.plays = 0
        self.has_other_rows = False
        """Whether some play changed other rows altogether."""
        self.fields: set[Field] = set()
        """The columns in which anything but a time varies."""
        self._side = Side(play)
        self._positions: defaultdict[Hashable, set[int]] = defaultdict(set)
        self._clocks: set[Hashable] = set()

    def add(self, again: Run) -> None:
        examination = Examination(self._side, Side(again), (), Arguments())
        for finding in examination.findings:
            if not (finding.piece and finding.expected):
                self.has_other_rows = True
            elif is_the_time_that_passed(examination, finding, SAME_CAUSE, follows_clock=True):
                self._clocks.add(_column_of(finding))
            else:
                self._positions[_leaf_of(finding)].update(finding.piece.positions)
                self.fields.add((*table_of(finding.expected), finding.column))
        self.plays += 1

    def covers(self, finding: Finding) -> bool:
        """Whether all of a finding's piece has been seen to vary."""
        if not (finding.piece and finding.expected):
            return False
        positions = self._positions.get(_leaf_of(finding))
        return positions is not None and positions.issuperset(finding.piece.positions)

    def follows_clock(self, finding: Finding) -> bool:
        return _column_of(finding) in self._clocks


def _leaf_of(finding: Finding) -> Hashable:
    assert finding.piece
    return row_name(finding.change), finding.column, finding.piece.path


def _column_of(finding: Finding) -> Hashable:
    assert finding.piece
    return table_of(finding.change), finding.column, members_of(finding.piece.path)


def tally(run: Run) -> Counter[Hashable]:
    """Count a run's inserts, updates and deletes in each table."""
    return Counter((*table_of(change), change.op) for change in run.trial.changes)
