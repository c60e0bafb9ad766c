"""Holds each finding against the evidence. It is excused, or it is left in doubt, or it stands."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from orchestrator.formats.names import words
from orchestrator.records.codes import MaskCode
from orchestrator.records.json_paths import members_of
from orchestrator.values import NUMERAL

from .atoms import is_random_uuid, looks_like_an_id
from .calls import Cause
from .evidence import Variation
from .examining import Examination, Excuse, Finding
from .keys import Counters, is_made_of_a_renamed_key, is_own_key, mentions_a_renamed_key
from .links import Field
from .sides import table_of
from .times import is_now, is_the_time_that_passed

_WORDS_FOR_AN_EDIT = {"updated", "update", "modified", "changed", "edited", "touched", "mtime"}


@dataclass(frozen=True)
class Evidence:
    variation: Variation
    """Of the play that the trial is examined against."""
    over_time: Variation
    """Of the solution's first play, against ones that were made later and with other seeds."""
    counts_in_any_order: Callable[[Field], bool]
    """Whether a key still counts up when the solution makes its calls the other way round."""
    had_trials_luck: bool
    """Whether that play had the trial's seeds, so that what still varies is chance that orch cannot seed."""


@dataclass
class Explained:
    examination: Examination
    findings: list[Finding] = field(default_factory=list)
    """Those that are left."""
    excuses: list[Excuse] = field(default_factory=list)


def explain(examination: Examination, evidence: Evidence) -> Explained:
    explainer = _Explainer(examination, evidence)
    explained = Explained(examination, excuses=list(examination.excuses))
    for finding in examination.findings:
        code = explainer.excuse_for(finding)
        if code:
            explained.excuses.append(Excuse(finding, code))
        elif explainer.may_be_chance(finding):
            explained.findings.append(replace(finding, doubt="chance", advice=advice_to_ignore(finding)))
        else:
            explained.findings.append(finding)
    return explained


def advice_to_ignore(finding: Finding) -> str:
    change = finding.change
    members = members_of(finding.piece.path) if finding.piece else ()
    entry = ".".join([change.table, finding.column, *members])
    return f"To leave it out, add to the world {change.world} in orch.yaml:  ignore: [{entry}]"


class _Explainer:
    def __init__(self, examination: Examination, evidence: Evidence) -> None:
        self._examination = examination
        self._evidence = evidence
        self._counters = Counters(examination, evidence.counts_in_any_order)
        self._agents_ids = {wanted: str(rows[0][2]) for wanted, rows in examination.renaming.changed.items()}
        self._solutions_ids = {got: wanted for wanted, got in self._agents_ids.items()}
        self._mismatched: set[Finding] = set()

    def excuse_for(self, finding: Finding) -> MaskCode | None:
        if finding.is_beside_an_allowed_edit and self._is_stamp_of_an_edit(finding):
            return "may_change"
        if not (finding.piece and finding.expected and finding.actual) or finding.names_another_row:
            return None
        examination = self._examination
        cause = examination.cause(finding)
        # A value that one side left alone shows a call that the other did not make, whatever the value is.
        if not _both_wrote(finding) and not (cause.has_same_tools and not cause.pieces):
            return None

        if cause.is_same and _is_one_number_spelt_otherwise(finding):
            return "rounding"
        if is_own_key(examination, finding):
            if self._counters.gave(finding, cause) or is_made_of_a_renamed_key(examination, finding, cause):
                return "key"
        elif mentions_a_renamed_key(examination, finding, cause):
            return "key"
        if is_the_time_that_passed(examination, finding, cause, self._evidence.over_time.follows_clock(finding)):
            return "time"
        if self._varies(finding) and self._is_none_of_the_agents_doing(finding, cause):
            if self._matches_one_to_one(finding):
                return "chance"
            self._mismatched.add(finding)
        return None

    def may_be_chance(self, finding: Finding) -> bool:
        if finding.piece is None or finding.expected is None:
            return False
        cause = self._examination.cause(finding)
        if finding in self._mismatched or _is_an_argument(finding, cause):
            return False
        return self._varies(finding) and finding.piece.actual is not None

    def _varies(self, finding: Finding) -> bool:
        return _both_wrote(finding) and self._evidence.variation.covers(finding)

    def _is_none_of_the_agents_doing(self, finding: Finding, cause: Cause) -> bool:
        """A value that varies may still be made from an argument. Return whether this one cannot hide a wrong one."""
        assert finding.piece
        if cause.is_same and (self._evidence.had_trials_luck or self._examination.lineup.is_identical):
            return True
        if finding.piece.actual is None or self._was_given(finding, cause):
            return False
        if is_random_uuid(finding.piece.expected) and is_random_uuid(finding.piece.actual):
            return True
        if not looks_like_an_id(finding.piece.expected) or not self._evidence.had_trials_luck:
            return False
        is_computed_by_default = "(" in self._examination.expected.column(finding.change, finding.column).default
        return is_computed_by_default or is_own_key(self._examination, finding)

    def _was_given(self, finding: Finding, cause: Cause) -> bool:
        """Whether the agent chose a value. A new row's key that it only passes on to a later call is none."""
        assert finding.piece and finding.actual
        side = self._examination.actual
        first_writers = [side.calls[index] for index in side.writers(finding.actual)[:1]]
        if first_writers and is_own_key(self._examination, finding):
            cause = replace(cause, actual_calls=first_writers)
        return cause.agent_gave(finding.piece.actual)

    def _matches_one_to_one(self, finding: Finding) -> bool:
        """Wherever the solution has one random id, the agent must have one and the same, and nowhere else."""
        assert finding.piece
        wanted, got = str(finding.piece.expected), str(finding.piece.actual)
        if len(wanted) < 16 or not looks_like_an_id(wanted):
            return True
        is_known = self._agents_ids.setdefault(wanted, got) == got
        return is_known and self._solutions_ids.setdefault(got, wanted) == wanted

    def _is_stamp_of_an_edit(self, finding: Finding) -> bool:
        """Whether any edit of the row sets this value, as it sets `updated_at` or a random version."""
        change, column = finding.actual, finding.column
        assert change
        holds_now = is_now(change.row.get(column), self._examination.actual.window)
        if _WORDS_FOR_AN_EDIT & set(words(column)) and holds_now:
            return True
        if (change.before or {}).get(column) is None:  # a first time, as in `deleted_at`, says more than that
            return False
        if (*table_of(change), column) in self._evidence.over_time.fields:
            return True
        solution = self._examination.expected
        stamped = [one for one in solution.changes if table_of(one) == table_of(change) and column in one.columns]
        return holds_now and any(is_now(one.row.get(column), solution.window) for one in stamped)


def _is_one_number_spelt_otherwise(finding: Finding) -> bool:
    """To a model, 50 and 50.0 are one argument, but a tool that puts it into text spells it as it came."""
    assert finding.piece
    wanted, got = finding.piece.expected, finding.piece.actual
    are_numerals = all(isinstance(text, str) and NUMERAL.fullmatch(text) for text in (wanted, got))
    return are_numerals and (wanted == f"{got}.0" or got == f"{wanted}.0")


def _both_wrote(finding: Finding) -> bool:
    rows = [change for change in (finding.expected, finding.actual) if change]
    return all(change.op == "insert" or finding.column in change.columns for change in rows)


def _is_an_argument(finding: Finding, cause: Cause) -> bool:
    """Whether the two values are those in which the two calls' arguments differ."""
    assert finding.piece
    values = str(finding.piece.expected), str(finding.piece.actual)
    return any((str(piece.expected), str(piece.actual)) == values for piece in cause.pieces)


def is_certain(explained: Explained, finding: Finding) -> bool:
    """Whether no further play could explain a finding, as the calls themselves show where it comes from."""
    examination = explained.examination
    if finding.doubt:
        return False
    if finding.piece and finding.expected:
        return _is_an_argument(finding, examination.cause(finding))

    side = examination.expected if finding.expected else examination.actual
    writers = side.writers(finding.change)
    pairs = examination.lineup.pairs
    if finding.actual:
        own = [pair for pair in pairs.values() if pair.index in writers]
    else:
        own = [pairs[index] for index in writers if index in pairs]
    if not own:  # a call of the solution's was not made, or a further one was
        return bool(writers) and not (examination.lineup.surplus and len(pairs) < len(examination.expected.calls))
    key = {str(value) for value in finding.change.key.values()}
    named = {str(piece.expected if finding.expected else piece.actual) for pair in own for piece in pair.pieces}
    return finding.change.op != "insert" and bool(key & named)
