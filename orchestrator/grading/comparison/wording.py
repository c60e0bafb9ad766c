"""Finds sentences that a solution made up. No agent could have known them, and none can be blamed for its own."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from orchestrator.records.definitions import SCHEMA
from orchestrator.records.json_paths import Pattern, members_of
from orchestrator.values import jsonable

from .atoms import leaves
from .examining import Examination, Finding

_ENOUGH_TO_RECOGNISE = 20


def _plain(value: Any) -> str:
    return " ".join(re.findall(r"\w+", str(value).casefold()))


def _is_a_sentence(value: Any) -> bool:
    """A name such as "Ann Lee" has no word in lower case. Some scripts have neither case nor spaces."""
    if not isinstance(value, str):
        return False
    words = re.findall(r"(?<!\S)[^\W\d_]{2,}", value)
    if len(words) >= 2 and any(not word[0].isupper() for word in words):
        return True
    return any(len(word) >= 6 and word.lower() == word.upper() for word in words)


def _differ_only_in_numbers(wanted: Any, got: Any) -> bool:
    """An agent that has all of the solution's words did not choose its own, as in an address with another number."""
    return re.split(r"\d+", str(wanted)) == re.split(r"\d+", str(got))


class Wording:
    def __init__(self, examination: Examination, known: Callable[[], Iterable[Any]]) -> None:
        """`known` gives what an agent may know apart from its conversation, such as the baseline's rows."""
        self._examination = examination
        self._known = known

    @cached_property
    def _given(self) -> str:
        trial = self._examination.actual.run.trial
        reads = [call.result for call in (*self._examination.expected.calls, *trial.calls) if not call.changes]
        given = [trial.messages, self._examination.expected.run.trial.messages, reads, list(self._known())]
        return " | ".join(_plain(leaf) for leaf in leaves(jsonable(given)) if isinstance(leaf, str))

    def _is_made_up(self, value: Any) -> bool:
        return _is_a_sentence(value) and _plain(value) not in self._given

    def arguments_behind(self, findings: Sequence[Finding]) -> dict[str, list[Pattern]]:
        """Return, by tool, the arguments in which the solution has a sentence of its own that a finding lies in."""
        texts = [
            str(finding.piece.leaves[0])
            for finding in findings
            if finding.piece and finding.change.table != SCHEMA.name
        ]
        found: dict[str, list[Pattern]] = {}
        for pair in self._examination.lineup.pairs.values():
            for piece in pair.pieces:
                sentence, pattern = piece.leaves[0], members_of(piece.path)
                if _differ_only_in_numbers(*piece.leaves):
                    continue
                lands = any(str(sentence)[:_ENOUGH_TO_RECOGNISE] in text for text in texts)
                if lands and pattern not in found.get(pair.expected.tool, ()) and self._is_made_up(sentence):
                    found.setdefault(pair.expected.tool, []).append(pattern)
        return found

    def is_within_a_statement(self, finding: Finding) -> bool:
        """Whether a finding is in a sentence that is only a part of what the solution gave, as in SQL."""
        if finding.change.table == SCHEMA.name and finding.change.row["type"] != "comment":
            return False  # a definition reads like a sentence, and is none
        if not (finding.piece and finding.expected and all(map(_is_a_sentence, finding.piece.leaves))):
            return False
        wanted, got = finding.piece.leaves
        steps = self._examination.expected.run.steps.values()
        statements = [leaf for step in steps for leaf in leaves(jsonable([step.sql, step.args])) if leaf != wanted]
        agents = leaves(jsonable([call.args for call in self._examination.actual.calls]))
        is_quoted = any(f" {_plain(wanted)} " in f" {_plain(statement)} " for statement in statements)
        return is_quoted and any(_plain(got) in _plain(leaf) for leaf in agents) and self._is_made_up(wanted)
