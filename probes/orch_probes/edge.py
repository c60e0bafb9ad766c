"""What a tool does with arguments that a model gets wrong: an unknown key, a missing argument, a wrong type."""

import json
import re
from collections.abc import Iterator
from typing import Any

from orchestrator.plugin import Bench, Call, Probe, ProbeSuite, Source, jsonable, matches

from .drawing import unknown_key
from .findings import Finding, broke, dirty_refusal, evidence, probe, unexcused
from .working import Search, searches

_RETURN_OR_RAISE = "Return an error or raise one of your own."
_NO_SUCH = re.compile(r"(?i)unknown|not found|no such|unsupported|unrecogni[sz]ed|invalid|not available|\berror\b")
_CHANCE = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+|[0-9a-f]{8}-?(?:[0-9a-f]{4}-?){3}[0-9a-f]{12}")


class Edge(ProbeSuite):
    id = "edge"

    def run(self, bench: Bench) -> Iterator[Probe]:
        # A stand-in gives its canned answer whatever it is sent.
        real = [search for search in searches(bench) if search.tool.world not in bench.stand_ins]
        for probes in bench.each(lambda search: list(_Edges(bench, search)), real):
            yield from probes
        reached = [tool for tool in bench.tools.values() if not tool.unreachable]
        for server, tool in {one.world or one.dispatcher: one for one in reached}.items():
            if server:
                subject = server.replace(":", ".")
                yield probe(self.id, subject, "unknown-tool", _unknown_tool(bench, tool.name), is_tool=False)


def _unknown_tool(bench: Bench, tool: str) -> Finding | None:
    ending = bench.call_unknown(tool, "no_such_tool")
    if ending.status == "refused" or (ending.status == "ok" and "no_such_tool" in str(ending.result)):
        return None  # an answer that names it is an error in words
    if ending.status == "ok" and _NO_SUCH.search(str(ending.result)):
        return None
    return Finding("did not refuse a tool that it does not have", ending.detail or str(ending.result), _RETURN_OR_RAISE)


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
            if type(item) in (str, int, float) and (source := self._named_key(name, item)):
                key = unknown_key(source, item)
                call = self._call(**{name: [key] if isinstance(value, list) else key})
                result = self._probe(f"unknown-{name}", self._unknown(name, item, source, key, call))
                if result.status == "passed" and call.status == "refused":
                    result.code = "refused"
                    result.detail = "was refused"
                yield result
        for name in args:
            if name in self._tool.schema.get("required", ()) and name not in (self._tool.defaulted or ()):
                yield self._probe(f"missing-{name}", self._missing(name))
        for name, value in args.items():
            yield self._probe(f"wrong-type-{name}", self._wrong_type(name, value))

    def _named_key(self, name: str, value: Any) -> Source | None:
        """A row need not be in the catalog's sample: the table may be large, or a sequence may have made the row."""
        assert self._search.working
        catalog, tool = self._bench.catalog, self._tool.name
        if source := catalog.key(tool, name, value):
            return None if self._is_own_key(name, value, source) else source
        primary = [key for key in catalog.keys(tool, name) if key.table.key == (key.column.name,)]
        if not primary or not catalog.columns(tool, name):
            return None
        is_created = any(self._stored(self._search.working.call, value, key, "insert") for key in primary)
        return None if is_created else primary[0]

    def _is_own_key(self, name: str, value: Any, source: Source) -> bool:
        """A bare `id` that becomes the key of a new row is in another table only by chance."""
        assert self._search.working
        names_its_table = name.lower().startswith(source.table.name.lower()[:-1]) or name.lower().endswith("_id")
        created = {one.table for one in self._search.working.call.changes or () if one.op == "insert"}
        return not names_its_table and any(
            key.table.name in created - {source.table.name}
            and key.table.key == (key.column.name,)
            and not key.column.references
            and self._stored(self._search.working.call, value, key, "insert")
            for key in self._bench.catalog.columns(self._tool.name, name)
        )

    def _probe(self, case: str, finding: Finding | None) -> Probe:
        return probe(Edge.id, self._tool.name, case, finding)

    def _call(self, without: str = "", /, **changed: Any) -> Call:
        working = self._search.working
        assert working
        args = {name: value for name, value in {**working.call.args, **changed}.items() if name != without}
        with working.ready(self._bench) as world:
            return world.call(self._tool.name, **args)

    def _unknown(self, name: str, real: Any, source: Source, key: Any, call: Call) -> Finding | None:
        assert self._search.working
        usual = self._search.working.call
        what = f"{'an' if re.match('[aeio]|u(?!se|ni|r|u)', name) else 'a'} {name} that does not exist"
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
    def _stored(call: Call, key: Any, source: Source, op: str | None = None) -> bool:
        changes = [one for one in call.changes or () if one.table == source.table.name and op in (None, one.op)]
        return any(matches(key, one.row.get(source.column.name)) for one in changes)

    def _missing(self, name: str) -> Finding | None:
        call = self._call(name)
        if call.status == "refused":
            return dirty_refusal(self._tool, [call])
        summary = f"{broke(call) or 'succeeded'} without its required argument {name}"
        # Failing on `args["name"]` is to a dispatcher what the TypeError of a missing argument is to a function.
        harmless = self._tool.defaulted is not None and call.status != "timeout" and not unexcused(self._tool, call)
        lenient = harmless and not self._bench.strict
        return Finding(summary, evidence(call, call.changes or ()), _RETURN_OR_RAISE, warning=lenient)

    def _wrong_type(self, name: str, value: Any) -> Finding | None:
        call = self._call(**{name: ["wrong", "type"] if isinstance(value, str) else "wrong type"})
        if broke(call):
            fix = f"Models do send these, unless a framework checks the arguments first. {_RETURN_OR_RAISE}"
            return Finding(
                f"{broke(call)} on {name} of the wrong type", evidence(call), fix, warning=not self._bench.strict
            )
        return dirty_refusal(self._tool, [call])
