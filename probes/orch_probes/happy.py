"""Checks that each tool can be reached, succeeds at least once, and writes if and only if the contract says so."""

import re
from collections.abc import Iterator

from orchestrator.plugin import Bench, Call, Catalog, Probe, ProbeSuite, Tool, show

from .findings import Finding, broke, dirty_refusal, evidence, probe
from .working import Search, searches

_WANTS_SIGN_IN = re.compile(r"(?i)\b401\b|unauthori[sz]ed|(not |un)authenticated|authentication (is )?required")


class Happy(ProbeSuite):
    id = "happy"

    def run(self, bench: Bench) -> Iterator[Probe]:
        by_tool = {search.tool.name: search for search in searches(bench)}
        for name, tool in bench.tools.items():
            yield probe(self.id, name, "reach", _reach(tool))
            if tool.unmet is not None:
                yield probe(self.id, name, "requires", _unmet_requirement(tool))
            if name in by_tool:
                yield from self._probes_of_search(by_tool[name], bench.catalog)

    def _probes_of_search(self, search: Search, catalog: Catalog) -> Iterator[Probe]:
        tool = search.tool
        yield probe(self.id, tool.name, "succeeds", _success(search, catalog))
        if search.working:
            if search.working.before and not search.working.in_sequence:
                yield probe(self.id, tool.name, "requires", _undeclared_requirement(search))
            elif tool.example is not None:
                yield probe(self.id, tool.name, "example", _example(search))
            if tool.writes is not None:
                yield probe(self.id, tool.name, "writes", _writes(search))
        if any(call.status == "refused" for call in search.attempts):
            yield probe(self.id, tool.name, "clean-refusal", dirty_refusal(tool, search.attempts))


def _reach(tool: Tool) -> Finding | None:
    if not tool.unreachable:
        return None
    fix = "Mend the tool's `entry` in orch.yaml, or `runtime` if its dependencies or settings are missing."
    return Finding("cannot be reached", tool.unreachable, fix)


def _unmet_requirement(tool: Tool) -> Finding | None:
    if not tool.unmet:
        return None
    fix = "Mend the tool's `requires` in orch.yaml, or the tool that it calls."
    return Finding("was not tried, as a step that it requires failed", tool.unmet, fix)


def _arguments(call: Call) -> str:
    """Return a call's arguments as YAML to paste."""
    return "{" + ", ".join(f"{name}: {show(value)}" for name, value in call.args.items()) + "}"


def _undeclared_requirement(search: Search) -> Finding:
    """Report a tool that works only after another, though the contract does not say so.

    Refusing until then is sound. Crashing is a defect, as a model does call tools out of order.
    """
    assert search.working
    before = search.working.before[0]
    alone = search.typical
    step = f"{{call: {before.tool}, args: {_arguments(before)}}}"
    addition = f"add to orch.yaml:\n  tools: {{{search.tool.name}: {{requires: [{step}]}}}}"
    if broke(alone):
        summary = f"{broke(alone)} unless {before.tool} was called first"
        return Finding(summary, evidence(alone), f"Have it refuse instead. To accept that, {addition}")
    return Finding(f"works only after {before.tool}", evidence(alone), f"To say so, {addition}", warning=True)


def _lacking_rows(tool: Tool, catalog: Catalog) -> str:
    """Return advice if a required argument is the key of an empty table, since no `example` helps with that."""
    for name in tool.schema.get("required", ()):
        if not catalog.columns(tool.name, name):
            continue
        key = next(catalog.keys(tool.name, name), None)
        if key and not key.rows:
            return (
                f"The baseline has no row in {key.table.name} for {name} to name. If it needs one, add a `rows` step "
                f"to the `build` of {key.world}.\n"
            )
    return ""


def _telling_failure(search: Search) -> Call:
    """Choose the attempt to show for a tool that never worked. One that got as far as an error says the most."""
    for call in search.attempts:
        if broke(call):
            return call
    for call in search.attempts:
        if call.world_error:
            return call
    if search.tool.example is not None:
        return search.attempts[0]
    return search.typical


def _success(search: Search, catalog: Catalog) -> Finding | None:
    if search.working:
        return _errors_beside_success(search)
    call = _telling_failure(search)
    if call.blocked:
        fix = (
            "Give the service a stand-in in orch.yaml, with the variable from which the tool takes its address:\n"
            '  worlds: {api: {kind: http_tool, responses: {GET /PATH: {json: {}}}, env: {VARIABLE: "${url}"}}}'
        )
        return Finding(f"needs {call.blocked}, which is not one of the worlds", evidence(call), fix, code="needs_world")
    tried = f"{len(search.attempts)} call"
    if len(search.attempts) > 1:
        tried += "s"
    summary = f"refused every time, in {tried}"
    if broke(call):
        summary = f"{broke(call)}, and never succeeded in {tried}"
    elif call.world_error:
        summary = f"ran into a world's error, and never succeeded in {tried}"
    code = "world_error" if call.world_error else ""
    return Finding(summary, evidence(call), _how_to_succeed(search.tool, call, catalog), code=code)


def _errors_beside_success(search: Search) -> Finding | None:
    """Warn of a tool whose only successes may be words such as "none left", said before a write that cannot work."""
    failed = [call for call in search.attempts if call.world_error and call.status == "refused"]
    if not failed or search.is_writer or search.tool.writes is False:
        return None
    fix = "If it should write, mend the tool or the world's `build`. If it only reads, give it:  writes: false"
    summary = "never changed anything, and ran into a world's error on some arguments"
    return Finding(summary, evidence(failed[0]), fix, warning=True, code="world_error")


def _how_to_succeed(tool: Tool, call: Call, catalog: Catalog) -> str:
    if tool.world and _WANTS_SIGN_IN.search(call.detail):
        return (
            "It wants a signed-in caller. Give the baseline a token, and in orch.yaml have the world send it. An MCP "
            "server needs an `endpoint` for that.\n"
            f"  worlds: {{{tool.world}: {{headers: {{Authorization: Bearer TOKEN}}}}}}"
        )
    give = "Give"
    if call.world_error:
        give = "Mend the tool or the world, whichever that error is about. Or give"
    elif broke(call):
        give = "Mend the tool, or give"
    fix = _lacking_rows(tool, catalog)
    fix += f"{give} it values that work in place of these, in orch.yaml:\n"
    fix += f"  tools: {{{tool.name}: {{example: {_arguments(call)}}}}}"
    if not tool.schema.get("properties"):
        fix += "\nAs it takes none, it may lack rows in the baseline, or a call to come first under `requires`."
    return fix


def _example(search: Search) -> Finding | None:
    call = search.attempts[0]
    if call.status == "ok":
        return None
    fix = "Mend the tool, or its `example` in orch.yaml."
    return Finding(f"{broke(call) or 'was refused'} on its example", evidence(call), fix, warning=not broke(call))


def _writes(search: Search) -> Finding | None:
    assert search.working
    call = search.working.call
    if search.tool.writes == search.is_writer:
        return None
    if search.is_writer:
        fix = "If it is meant to, say `writes: true`; if the table is only a log, list it under the world's `ignore`."
        return Finding("wrote, though the contract says that it does not", evidence(call, call.changes or ()), fix)
    fix = "Check that it commits, and that it writes to the world and not to a store of its own."
    return Finding("succeeded, but nothing was committed", evidence(call), fix)
