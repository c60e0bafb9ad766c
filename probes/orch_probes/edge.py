"""Probes each tool with arguments that a model gets wrong: an unknown key, a missing argument, a wrong type."""

import json
import re
from collections.abc import Iterator
from typing import Any

from orchestrator.plugin import Bench, Call, Probe, ProbeSuite, Source, jsonable, matches

from .findings import Finding, broke, dirty_refusal, evidence, probe, unexcused
from .values import unknown_key
from .working import Search, searches

_RETURN_OR_RAISE = "Return an error or raise one of your own."
_NO_SUCH = re.compile(r"(?i)unknown|not found|no such|unsupported|unrecogni[sz]ed|invalid|not available|\berror\b")
_TIMESTAMP_OR_UUID = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+|[0-9a-f]{8}-?(?:[0-9a-f]{4}-?){3}[0-9a-f]{12}")


class Edge(ProbeSuite):
    id = "edge"

    def run(self, bench: Bench) -> Iterator[Probe]:
        # A stand-in gives its canned answer whatever it is sent.
        real = [search for search in searches(bench) if search.tool.world not in bench.stand_ins]
        for probes in bench.each(lambda search: _tool_probes(bench, search), real):
            yield from probes
        for router, tool in _tool_of_each_router(bench).items():
            subject = router.replace(":", ".")
            yield probe(self.id, subject, "unknown-tool", _unknown_tool(bench, tool), is_tool=False)


def _tool_probes(bench: Bench, search: Search) -> list[Probe]:
    if not search.working:
        return []
    return list(_ToolEdges(bench, search).probes())


def _tool_of_each_router(bench: Bench) -> dict[str, str]:
    """Return one tool for each world or dispatcher that finds its tools by name."""
    tools = {}
    for tool in bench.tools.values():
        router = tool.world or tool.dispatcher
        if router and not tool.unreachable:
            tools[router] = tool.name
    return tools


def _unknown_tool(bench: Bench, tool: str) -> Finding | None:
    ending = bench.call_unknown(tool, "no_such_tool")
    if ending.status == "refused":
        return None
    answer = str(ending.result)
    if ending.status == "ok" and ("no_such_tool" in answer or _NO_SUCH.search(answer)):
        return None  # an answer that names the tool, or says that there is none, is an error in words
    return Finding("did not refuse a tool that it does not have", ending.detail or answer, _RETURN_OR_RAISE)


def _answer(call: Call, key: Any) -> str:
    """Return a call's answer as text, with a NUL wherever it echoes the key, and without timestamps and UUIDs."""
    text = json.dumps(jsonable(call.result), sort_keys=True, ensure_ascii=False)
    key_as_a_word = rf"(?<![^\W_]){re.escape(str(key))}(?![^\W_])"
    return _TIMESTAMP_OR_UUID.sub("", re.sub(key_as_a_word, "\0", text))


def _same_answer(real: Call, real_key: Any, unknown: Call, key: Any) -> bool:
    """Return whether two calls were answered alike, apart from the key that each answer echoes."""
    # The real key may also stand in both answers by chance: row 1, and 1 row updated.
    either_key = f"(?:\0|{re.escape(str(real_key))})"
    between_keys = [re.escape(part) for part in _answer(real, real_key).split("\0")]
    return re.fullmatch(either_key.join(between_keys), _answer(unknown, key)) is not None


def _stored(call: Call, value: Any, source: Source, op: str | None = None) -> bool:
    """Return whether a call changed a row that has `value` in the source's column. `op` limits the sort of change."""
    for change in call.changes or ():
        if change.table != source.table.name or (op and change.op != op):
            continue
        if matches(value, change.row.get(source.column.name)):
            return True
    return False


def _is_primary_key(source: Source) -> bool:
    return source.table.key == (source.column.name,)


def _with_article(noun: str) -> str:
    if re.match("[aeio]|u(?!se|ni|r|u)", noun):
        return f"an {noun}"
    return f"a {noun}"


class _ToolEdges:
    """The edge probes of one tool. Each takes the call that works, and gets one of its arguments wrong."""

    def __init__(self, bench: Bench, search: Search) -> None:
        assert search.working
        self._bench = bench
        self._tool = search.tool
        self._working = search.working
        self._is_writer = search.is_writer

    def probes(self) -> Iterator[Probe]:
        args = self._working.call.args
        for name, value in args.items():
            result = self._unknown_key_probe(name, value)
            if result:
                yield result
        required = self._tool.schema.get("required", ())
        defaulted = self._tool.defaulted or ()
        for name in args:
            if name in required and name not in defaulted:
                yield self._probe(f"missing-{name}", self._missing(name))
        for name, value in args.items():
            yield self._probe(f"wrong-type-{name}", self._wrong_type(name, value))

    def _unknown_key_probe(self, name: str, value: Any) -> Probe | None:
        """Call the tool with a key that names no row. Return None if the argument is not a key or a list of keys."""
        is_list = isinstance(value, list)
        real_key = value[0] if is_list and value else value
        if type(real_key) not in (str, int, float):
            return None
        source = self._referenced_key(name, real_key)
        if source is None:
            return None
        key = unknown_key(source, real_key)
        call = self._call_with(name, [key] if is_list else key)
        result = self._probe(f"unknown-{name}", self._unknown(name, real_key, source, key, call))
        if result.status == "passed" and call.status == "refused":
            result.code = "refused"
            result.detail = "was refused"
        return result

    def _referenced_key(self, name: str, value: Any) -> Source | None:
        """Return the key column of the existing row that an argument refers to, if it refers to one."""
        catalog = self._bench.catalog
        source = catalog.key(self._tool.name, name, value)
        if source:
            if self._is_key_of_new_row(name, value, source):
                return None
            return source
        # The row need not be in the catalog's sample: the table may be large, or a sequence may have made the row.
        primary_keys = [key for key in catalog.keys(self._tool.name, name) if _is_primary_key(key)]
        if not primary_keys or not catalog.columns(self._tool.name, name):
            return None
        if any(self._inserted(value, key) for key in primary_keys):
            return None
        return primary_keys[0]

    def _is_key_of_new_row(self, name: str, value: Any, source: Source) -> bool:
        """Return whether a bare `id` becomes the key of a new row, and so is in the source's table only by chance."""
        singular_table = source.table.name.lower()[:-1]
        if name.lower().startswith(singular_table) or name.lower().endswith("_id"):
            return False
        for other in self._bench.catalog.columns(self._tool.name, name):
            if other.table.name == source.table.name or other.column.references:
                continue
            if _is_primary_key(other) and self._inserted(value, other):
                return True
        return False

    def _inserted(self, value: Any, source: Source) -> bool:
        """Return whether the working call inserted a row with `value` in the source's column."""
        return _stored(self._working.call, value, source, "insert")

    def _probe(self, case: str, finding: Finding | None) -> Probe:
        return probe(Edge.id, self._tool.name, case, finding)

    def _call(self, args: dict[str, Any]) -> Call:
        with self._working.ready(self._bench) as world:
            return world.call(self._tool.name, **args)

    def _call_with(self, name: str, value: Any) -> Call:
        return self._call({**self._working.call.args, name: value})

    def _call_without(self, name: str) -> Call:
        return self._call({other: value for other, value in self._working.call.args.items() if other != name})

    def _unknown(self, name: str, real_key: Any, source: Source, key: Any, call: Call) -> Finding | None:
        what = f"{_with_article(name)} that does not exist"
        if broke(call):
            return Finding(f"{broke(call)} on {what}", evidence(call), _RETURN_OR_RAISE)
        if call.status == "refused":
            return dirty_refusal(self._tool, [call])
        changes = unexcused(self._tool, call)
        if changes:
            if source.column.unique and source.column.name not in source.table.key and _stored(call, key, source):
                return None  # it was a new value for a unique column, such as an email address, and not a reference
            return Finding(f"wrote for {what}", evidence(call, changes), f"Look the row up first. {_RETURN_OR_RAISE}")
        if self._is_writer and _same_answer(self._working.call, real_key, call, key):
            fix = f"It changed nothing, so the agent would report work that was never done. {_RETURN_OR_RAISE}"
            return Finding(f"answered for {what} as it does for a real one", evidence(call), fix)
        return None

    def _missing(self, name: str) -> Finding | None:
        call = self._call_without(name)
        if call.status == "refused":
            return dirty_refusal(self._tool, [call])
        summary = f"{broke(call) or 'succeeded'} without its required argument {name}"
        # Failing on `args["name"]` is to a dispatcher what the TypeError of a missing argument is to a function.
        harmless = self._tool.defaulted is not None and call.status != "timeout" and not unexcused(self._tool, call)
        lenient = harmless and not self._bench.strict
        return Finding(summary, evidence(call, call.changes or ()), _RETURN_OR_RAISE, warning=lenient)

    def _wrong_type(self, name: str, value: Any) -> Finding | None:
        wrong_value = ["wrong", "type"] if isinstance(value, str) else "wrong type"
        call = self._call_with(name, wrong_value)
        if broke(call):
            fix = f"Models do send these, unless a framework checks the arguments first. {_RETURN_OR_RAISE}"
            return Finding(
                f"{broke(call)} on {name} of the wrong type", evidence(call), fix, warning=not self._bench.strict
            )
        return dirty_refusal(self._tool, [call])
