"""Probes calls that depend on each other: the contract's sequences, and each writing tool called twice."""

import re
from collections.abc import Iterator

from orchestrator.plugin import Bench, Change, Played, Probe, ProbeSuite

from .findings import Finding, broke, dirty_refusal, evidence, probe, unexcused
from .working import Search, searches

_TIMESTAMP_COLUMN = re.compile(r"(?i:updated|modified|_at$|time$|timestamp)|At$")
_RETRY = "An agent that retries after a timeout does this. Refuse a repeat, or take an idempotency key."


class Sequences(ProbeSuite):
    id = "sequence"

    def run(self, bench: Bench) -> Iterator[Probe]:
        for played in bench.sequences():
            yield probe(self.id, "declared", played.name, _declared(bench, played), is_tool=False)
        writers = [search for search in searches(bench) if search.is_writer]
        findings = bench.each(lambda search: _twice(bench, search), writers)
        for search, finding in zip(writers, findings, strict=True):
            yield probe(self.id, search.tool.name, "twice", finding)


def _declared(bench: Bench, played: Played) -> Finding | None:
    if played.problem:
        calls = [f"{call}  {call.status}" for call in played.calls]
        summary = f'"{played.name}" did not go as declared'
        return Finding(summary, "\n".join([*calls, played.problem]), "Mend the tools, or the sequence in orch.yaml.")
    for call in played.calls:
        finding = dirty_refusal(bench.tools[call.tool], [call])
        if finding:
            return finding
    return None


def _only_moves_timestamps(change: Change) -> bool:
    return change.op == "update" and all(_TIMESTAMP_COLUMN.search(column) for column in change.columns)


def _twice(bench: Bench, search: Search) -> Finding | None:
    assert search.working
    args = search.working.call.args
    with search.working.ready(bench) as world:
        world.call(search.tool.name, **args)
        again = world.call(search.tool.name, **args)
    if again.status == "refused":
        return dirty_refusal(search.tool, [again])
    if broke(again):
        return Finding(f"{broke(again)} when it was called a second time", evidence(again), _RETRY, warning=True)
    # Setting the same values again may move a timestamp, and that doubles nothing.
    changes = [change for change in unexcused(search.tool, again) if not _only_moves_timestamps(change)]
    if changes:
        return Finding(
            "a retry is unsafe: a second call has its effect again", evidence(again, changes), _RETRY, warning=True
        )
    return None
