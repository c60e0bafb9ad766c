"""Decides how much evidence a trial needs, and gets it. Most trials need no play but the solution's first.

1. The trial is examined against that play. Keys, times and UUIDs are explained on the spot.
2. If a finding that is left plainly comes from a wrong call, the trial has failed.
3. Otherwise the solution is played in the agent's place. What was seeded, timed or freely worded is now equal.
4. What still differs is either the agent's doing or chance that orch cannot seed. That play is repeated to tell.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from orchestrator.grading.run import Run
from orchestrator.records.codes import MaskCode
from orchestrator.records.data import POSITION

from .allowances import Rule
from .atoms import atoms
from .evidence import Variation, tally
from .examining import Examination, Excuse, Finding
from .explaining import Evidence, Explained, advice_to_ignore, explain, is_certain
from .keys import is_own_key, is_plainly_generated
from .pieces import differ_only_in_order
from .replays import Replays, Series
from .sides import Side
from .steering import are_plainly_words, cell_of, steered_cells
from .times import are_a_second_apart
from .wording import Wording

# A coin that orch cannot seed shows one face in all of these plays, and the other in the trial, once in a million.
_MOST_FURTHER_PLAYS = 19
_OTHER_ORDER = "If this order of the calls is right too, add it to the scenario under  alternatives:"
_OTHER_ROWS = (
    "Check the rows with `inserted`, `updated` or `deleted`, and add to the checks:  - same_as_solution: false"
)


class Settler:
    """Compares one run with one solution."""

    def __init__(self, replays: Replays, trial: Run, rules: Sequence[Rule], worlds: Collection[str]) -> None:
        """`worlds` are those whose changes must equal the solution's. In any other, only damage matters."""
        self._replays = replays
        self._trial = trial
        self._actual = Side(trial)
        self._rules = rules
        self._worlds = worlds
        self._arguments = replays.arguments
        nothing_varies = Variation(replays.run)
        self.at_first_sight = self._explained(replays.run, nothing_varies, nothing_varies, had_trials_luck=False)
        """What is found without any further play."""

    def open_findings(self, explained: Explained) -> list[Finding]:
        """Return the findings that bear on the verdict."""
        return [finding for finding in explained.findings if finding.is_damage or finding.change.world in self._worlds]

    def settle(self) -> Explained:
        findings = self.open_findings(self.at_first_sight)
        only_whole_rows = all(finding.piece is None for finding in findings)
        if not findings or (only_whole_rows and self._has_surely_failed(self.at_first_sight)):
            return self.at_first_sight
        if self._trial.is_trial:
            explained = self._settle_trial()
        elif self._has_surely_failed(self.at_first_sight):
            explained = self.at_first_sight
        else:  # a mutant is played with the solution's own seeds and instants
            explained = self._against_series(self._replays.with_own_luck())
        return self._with_doubts(explained)

    def _settle_trial(self) -> Explained:
        variation = self._replays.over_time().variation
        direct = self._explained(self._replays.run, variation, variation, had_trials_luck=False)
        if not self.open_findings(direct):
            return direct
        if self._has_surely_failed(direct) and not direct.examination.lineup.has_wording:
            return self._with_own_wording(direct)
        return self._with_own_wording(self._in_agents_place(direct))

    def _has_surely_failed(self, explained: Explained) -> bool:
        return any(is_certain(explained, finding) for finding in self.open_findings(explained))

    def _in_agents_place(self, direct: Explained) -> Explained:
        lineup = direct.examination.lineup
        series = self._replays.in_place_of(self._trial, lineup)
        # Free text may be anything but a way to do less, as when a tool skips an empty note.
        did_otherwise = lineup.has_wording and tally(series.first) != tally(self._replays.run)
        if series.first.problem or did_otherwise:
            return direct
        if not self._replays.run.clock_can_move:  # the trial's time then lies between those of these two plays
            series.add(self._replays.run)
        explained = self._against_series(series)
        settled = list(_settled_by_the_play(direct, explained))
        worded = [excuse.finding for excuse in settled if excuse.code == "free_text"]
        if not self.open_findings(explained) and not are_plainly_words(worded, lineup):
            in_own_words, steered = steered_cells(self._replays, self._trial, lineup, series)
            if steered:
                explained = self._against_play(in_own_words, None)
                return replace(explained, findings=[one for one in explained.findings if cell_of(one) in steered])
        return replace(explained, excuses=[*settled, *explained.excuses])

    def _against_series(self, series: Series) -> Explained:
        """Repeat a play for as long as that could explain what is left."""
        count = 0
        while True:
            explained = self._against_play(series.first, series)
            findings = self.open_findings(explained)
            if not findings or self._has_surely_failed(explained):
                return explained
            if count >= self._plays_worth_making(explained):
                break
            count += 1
            series.extend_to(count)
            again = series.further[count - 1]
            if not again.problem:
                matched = self._against_play(again, None)
                if not self.open_findings(matched):
                    return matched
        if not series.variation.has_other_rows:
            return explained
        in_doubt = [_doubted_if_a_whole_row(finding) for finding in explained.findings]
        return replace(explained, findings=in_doubt)

    def _against_play(self, run: Run, series: Series | None) -> Explained:
        variation = series.variation if series else Variation(run)
        return self._explained(run, variation, self._replays.over_time().variation, had_trials_luck=True)

    def _plays_worth_making(self, explained: Explained) -> int:
        """Where the agent did something else, one more play shows enough. Where it did not, the cause is sought."""
        steady = [finding for finding in self.open_findings(explained) if not finding.doubt]
        for finding in steady:
            if explained.examination.cause(finding).contradicts and not are_a_second_apart(finding):
                return 1
        if not steady:
            return 1
        return _MOST_FURTHER_PLAYS if self._trial.is_trial else 2

    def _with_own_wording(self, explained: Explained) -> Explained:
        """If the trial would pass with `free_text` on the sentences that the solution made up, say so."""
        findings = [finding for finding in self.open_findings(explained) if not finding.doubt]
        if not findings or not all(finding.piece and finding.expected for finding in findings):
            return explained
        wording = Wording(explained.examination, self._known_to_any_agent)
        if all(map(wording.is_within_a_statement, findings)):
            doubts = [replace(one, doubt="own_wording", advice=advice_to_ignore(one)) for one in findings]
            return replace(explained, findings=doubts)
        made_up = wording.arguments_behind(findings)
        if not made_up or any(_is_from_another_argument(explained, one, wording) for one in findings):
            return explained

        declared = self._arguments
        free_text = {tool: [*declared.free_text.get(tool, ()), *patterns] for tool, patterns in made_up.items()}
        self._arguments = replace(declared, free_text={**declared.free_text, **free_text})
        variation = self._replays.over_time().variation
        reworded = self._in_agents_place(self._explained(self._replays.run, variation, variation, False))
        self._arguments = declared
        if any(not finding.doubt for finding in self.open_findings(reworded)):
            return reworded
        lines = [f"{tool}: {{free_text: [{', '.join(map('.'.join, found))}]}}" for tool, found in free_text.items()]
        advice = f"If the agent may word it for itself, add under `tools` in orch.yaml:  {'  '.join(lines)}"
        return replace(explained, findings=[replace(one, doubt="own_wording", advice=advice) for one in findings])

    def _known_to_any_agent(self) -> Iterator[Any]:
        testbed = self._replays.testbed
        yield [source.values for source in testbed.catalog.sources]
        yield [change.row for change in self._replays.run.made]
        yield [[tool.get("schema"), tool.get("description")] for tool in testbed.toolbox.found.values()]

    def _with_doubts(self, explained: Explained) -> Explained:
        """Leave to the user what the rows cannot tell: whether an order matters, and why a key is another."""
        examination = explained.examination
        findings = []
        for finding in explained.findings:
            if not finding.doubt and _depends_on_order(examination, finding):
                finding = replace(finding, doubt="other_order", advice=_OTHER_ORDER)
            elif not finding.doubt and _is_an_unexplained_key(examination, finding):
                finding = replace(finding, doubt="chance", advice=advice_to_ignore(finding))
            findings.append(finding)
        return replace(explained, findings=findings)

    def _explained(self, run: Run, variation: Variation, over_time: Variation, had_trials_luck: bool) -> Explained:
        """Try the readings of the rows that there are, until one leaves nothing."""
        evidence = Evidence(variation, over_time, self._replays.counts_in_any_order, had_trials_luck)
        readings = []
        for examination in self._examinations(Side(run)):
            readings.append(explain(examination, evidence))
            if not self.open_findings(readings[-1]):
                break
        return min(readings, key=lambda reading: len(self.open_findings(reading)))

    def _examinations(self, expected: Side) -> Iterator[Examination]:
        first = Examination(expected, self._actual, self._rules, self._arguments)
        yield first
        if first.renaming.changed:
            yield Examination(expected, self._actual, self._rules, self._arguments, by_cause_first=True)
        if expected.reused_keys or self._actual.reused_keys:
            sides = expected.with_reused_keys_apart(), self._actual.with_reused_keys_apart()
            yield Examination(*sides, self._rules, self._arguments)


def _settled_by_the_play(direct: Explained, explained: Explained) -> Iterator[Excuse]:
    """Yield what differed from the solution's first play, and no longer does from the one in the agent's place."""
    still = [*explained.findings, *(excuse.finding for excuse in explained.excuses)]
    cells = {(id(finding.actual), finding.column, finding.piece and finding.piece.path) for finding in still}
    lineup = direct.examination.lineup
    worded = [pair.actual.args for pair in lineup.pairs.values() if pair.wording]
    words = {str(atom) for atom in atoms(worded)}
    for finding in direct.findings:
        if finding.piece and (id(finding.actual), finding.column, finding.piece.path) not in cells:
            is_wording = bool(worded) and (str(finding.piece.actual) in words or finding.doubt is None)
            code: MaskCode = "free_text" if is_wording else "replayed"
            yield Excuse(finding, code)


def _doubted_if_a_whole_row(finding: Finding) -> Finding:
    if finding.expected and finding.actual:
        return finding
    return replace(finding, doubt="chance", advice=_OTHER_ROWS)


def _is_from_another_argument(explained: Explained, finding: Finding, wording: Wording) -> bool:
    """A statement that is kept in a log reads like a sentence, but what it did shows outside that sentence."""
    return is_certain(explained, finding) and not wording.arguments_behind([finding])


def _depends_on_order(examination: Examination, finding: Finding) -> bool:
    if finding.column == POSITION and finding.expected and finding.expected.op == "insert":
        return examination.cause(finding).is_same  # the call is right, so other calls decided its row's place
    if not (finding.expected and finding.actual and examination.lineup.moved and examination.cause(finding).is_same):
        return False
    if finding.names_another_row:
        return False
    if finding.expected.op == "insert" and examination.lineup.shares_a_table_with_another_moved_call(finding.expected):
        assert finding.piece
        return not examination.cause(finding).agent_gave(finding.piece.actual) or not _is_a_link(examination, finding)
    return differ_only_in_order(finding.expected.row.get(finding.column), finding.actual.row.get(finding.column))


def _is_a_link(examination: Examination, finding: Finding) -> bool:
    return examination.renaming.links.target(finding.change, finding.column) is not None


def _is_an_unexplained_key(examination: Examination, finding: Finding) -> bool:
    """An agent that writes without its tools may have used up a key on an insert that nobody saw fail."""
    if not (finding.expected and finding.actual and is_own_key(examination, finding)):
        return False
    is_generated = is_plainly_generated(examination.expected, finding.expected, finding.column)
    return is_generated and not examination.actual.writers(finding.actual)
