"""What a tool does with arguments that a model gets wrong: an unknown key, a missing argument, a wrong type."""

import json
import re
from collections.abc import Iterator
from typing import Any

from orchestrator.plugin import Bench, Call, Probe, ProbeSuite, Source, jsonable

from .drawing import unknown_key
from .findings import Finding, broke, dirty_refusal, evidence, probe, unexcused
from .working import Search, searches

_RETURN_OR_RAISE = "Return an error or raise one of your own."
_CHANCE = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+|[0-9a-f]{8}-?(?:[0-9a-f]{4}-?){3}[0-9a-f]{12}")


class Edge(ProbeSuite):
    id = "edge"

    def run(self, bench: Bench) -> Iterator[Probe]:
        for probes in bench.each(lambda search: list(_Edges(bench, search)), searches(bench)):
            yield from probes


def _answer(call: Call, key: Any) -> str:
    """The answer, without the key that it echoes and without clocks and random ids."""
    text = json.dumps(jsonable(call.result), sort_keys=True, ensure_ascii=False)
    return _CHANCE.sub("", re.sub(rf"(?<![^\W_]){re.escape(str(key))}(?![^\W_])", "\0", text))


def _same_answer(real: Call, real_key: Any, unknown: Call, key: Any) -> bool:
    # The real key may also stand there by chance: row 1, and 1 row updated.
    pattern = f"(?:\0|{re.escape(str(real_key))})".join(map(re.escape, _answer(real, real_key).split("\0")))
    return re.fullmatch(pattern, _answer(unknown, key)) is not None


class _Edges:
    def __init__(self, bench: Bench, search: Search) -> None:
        self._bench, self._search, self._tool = bench, search, search.tool

    def __iter__(self) -> Iterator[Probe]:
        if not self._search.working:
            return
        args = self._search.working.call.args
        for name, value in args.items():
            item = value[0] if isinstance(value, list) and value else value
            if not isinstance(item, bool | dict) and (source := self._bench.catalog.key(self._tool.name, name, item)):
                yield self._probe(f"unknown-{name}", self._unknown(name, item, source))
        for name in args:
            if name in self._tool.schema.get("required", ()):
                yield self._probe(f"missing-{name}", self._missing(name))
        for name, value in args.items():
            yield self._probe(f"wrong-type-{name}", self._wrong_type(name, value))

    def _probe(self, case: str, finding: Finding | None) -> Probe:
        return probe(Edge.id, self._tool.name, case, finding)

    def _call(self, without: str = "", /, **changed: Any) -> Call:
        working = self._search.working
        assert working
        args = {name: value for name, value in {**working.call.args, **changed}.items() if name != without}
        with working.ready(self._bench) as world:
            return world.call(self._tool.name, **args)

    def _unknown(self, name: str, real: Any, source: Source) -> Finding | None:
        assert self._search.working
        usual, key = self._search.working.call, unknown_key(source, real)
        call = self._call(**{name: [key] if isinstance(usual.args[name], list) else key})
        what = f"{'an' if name[0] in 'aeiou' else 'a'} {name} that does not exist"
        if broke(call):
            return Finding(f"{broke(call)} on {what}", evidence(call), _RETURN_OR_RAISE)
        if call.status == "refused":
            return dirty_refusal(self._tool, [call])
        if changes := unexcused(self._tool, call):
            if source.column.unique and source.column.name not in source.table.key and self._stored(call, key, source):
                return None  # it was a new value for a unique column, such as an email address, and not a reference
            return Finding(f"wrote for {what}", evidence(call, changes), f"Look the row up first. {_RETURN_OR_RAISE}")
        if self._search.is_writer and _same_answer(usual, real, call, key):
            fix = f"It changed nothing, so the agent would report work that was never done. {_RETURN_OR_RAISE}"
            return Finding(f"answered for {what} as it does for a real one", evidence(call), fix)
        return None

    @staticmethod
    def _stored(call: Call, key: Any, source: Source) -> bool:
        return any(
            one.table == source.table.name and one.row.get(source.column.name) == key for one in call.changes or ()
        )

    def _missing(self, name: str) -> Finding | None:
        call = self._call(name)
        if call.status == "refused":
            return dirty_refusal(self._tool, [call])
        summary = f"{broke(call) or 'succeeded'} without its required argument {name}"
        return Finding(summary, evidence(call, call.changes or ()), _RETURN_OR_RAISE)

    def _wrong_type(self, name: str, value: Any) -> Finding | None:
        call = self._call(**{name: ["wrong", "type"] if isinstance(value, str) else "wrong type"})
        if broke(call):
            fix = f"Models do send these, unless a framework checks the arguments first. {_RETURN_OR_RAISE}"
            return Finding(
                f"{broke(call)} on {name} of the wrong type", evidence(call), fix, warning=not self._bench.strict
            )
        return dirty_refusal(self._tool, [call])
