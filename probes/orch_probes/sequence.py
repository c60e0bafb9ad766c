"""Calls that depend on each other: the contract's sequences, and each writer twice."""

import re
from collections.abc import Iterator

from orchestrator.plugin import Bench, Call, Change, Played, Probe, ProbeSuite

from .findings import Finding, broke, dirty_refusal, evidence, probe, unexcused
from .working import Search, searches

_STAMP = re.compile(r"(?i:updated|modified|_at$|time$|timestamp)|At$")
_RETRY = "An agent that retries after a timeout does this. Refuse a repeat, or take an idempotency key."


class Sequences(ProbeSuite):
    id = "sequence"

    def run(self, bench: Bench) -> Iterator[Probe]:
        for played in bench.sequences():
            yield probe(self.id, "declared", played.name, _declared(bench, played), is_tool=False)
        writers = [search for search in searches(bench) if search.is_writer]
        for search, finding in zip(writers, bench.each(lambda search: _twice(bench, search), writers), strict=True):
            yield probe(self.id, search.tool.name, "twice", finding)


def _declared(bench: Bench, played: Played) -> Finding | None:
    if played.problem:
        calls = [f"{call}  {call.status}" for call in played.calls]
        summary = f'"{played.name}" did not go as declared'
        return Finding(summary, "\n".join([*calls, played.problem]), "Mend the tools, or the sequence in orch.yaml.")
    return next(filter(None, (dirty_refusal(bench.tools[call.tool], [call]) for call in played.calls)), None)


def _is_real(change: Change) -> bool:
    """Setting the same values again may move a time stamp, and that doubles nothing."""
    return change.op != "update" or not all(map(_STAMP.search, change.columns))


def _twice(bench: Bench, search: Search) -> Finding | None:
    assert search.working
    with search.working.ready(bench) as world:
        calls: list[Call] = [world.call(search.tool.name, **search.working.call.args) for _ in range(2)]
    again = calls[1]
    if again.status == "refused":
        return dirty_refusal(search.tool, [again])
    if broke(again):
        return Finding(f"{broke(again)} when it was called a second time", evidence(again), _RETRY, warning=True)
    if changes := list(filter(_is_real, unexcused(search.tool, again))):
        return Finding(
            "a retry is unsafe: a second call has its effect again", evidence(again, changes), _RETRY, warning=True
        )
    return None
