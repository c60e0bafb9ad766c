"""Each tool can be reached, succeeds at least once, and writes if and only if it says so."""

import re
from collections.abc import Iterator

from orchestrator.plugin import Bench, Call, Catalog, Probe, ProbeSuite, show

from .findings import Finding, broke, dirty_refusal, evidence, probe
from .working import BLOCKED, Search, searches

_WANTS_SIGN_IN = re.compile(r"(?i)\b401\b|unauthori[sz]ed|(not |un)authenticated|authentication (is )?required")


class Happy(ProbeSuite):
    id = "happy"

    def run(self, bench: Bench) -> Iterator[Probe]:
        found = {search.tool.name: search for search in searches(bench)}
        for name, tool in bench.tools.items():
            fix = "Mend the tool's `entry` in orch.yaml, or `runtime` if its dependencies or settings are missing."
            yield probe(
                self.id,
                name,
                "reach",
                Finding("cannot be reached", tool.unreachable, fix) if tool.unreachable else None,
            )
            if tool.unmet is not None:
                fix = "Mend the tool's `requires` in orch.yaml, or the tool that it calls."
                unmet = Finding("was not tried, as a step that it requires failed", tool.unmet, fix)
                yield probe(self.id, name, "requires", unmet if tool.unmet else None)
            if search := found.get(name):
                yield probe(self.id, name, "succeeds", _success(search, bench.catalog))
                if search.working and search.working.before and not search.working.in_sequence:
                    yield probe(self.id, name, "requires", _waits(search))
                elif search.working and tool.example is not None:
                    yield probe(self.id, name, "example", _example(search))
                if search.working and tool.writes is not None:
                    yield probe(self.id, name, "writes", _writes(search))
                if any(call.status == "refused" for call in search.attempts):
                    yield probe(self.id, name, "clean-refusal", dirty_refusal(tool, search.attempts))


def _arguments(call: Call) -> str:
    return "{" + ", ".join(f"{name}: {show(value)}" for name, value in call.args.items()) + "}"


def _waits(search: Search) -> Finding:
    """Refusing until then is sound. Crashing is a defect, as a model does call tools out of order."""
    assert search.working
    before, broken = search.working.before[0], search.typical if broke(search.typical) else None
    step = f"{{call: {before.tool}, args: {_arguments(before)}}}"
    return Finding(
        f"{broke(broken)} unless {before.tool} was called first" if broken else f"works only after {before.tool}",
        evidence(broken or search.typical),
        f"{'Have it refuse instead. To accept that' if broken else 'To say so'}, add to orch.yaml:\n"
        f"  tools: {{{search.tool.name}: {{requires: [{step}]}}}}",
        warning=not broken,
    )


def _lacking_rows(search: Search, catalog: Catalog) -> str:
    """No `example` helps a tool whose key has no row to name."""
    tool = search.tool
    for name in tool.schema.get("required", ()):
        key = next(catalog.keys(tool.name, name), None) if catalog.columns(tool.name, name) else None
        if key and not key.rows:
            return (
                f"The baseline has no row in {key.table.name} for {name} to name. If it needs one, add a `rows` step "
                f"to the `build` of {key.world}.\n"
            )
    return ""


def _success(search: Search, catalog: Catalog) -> Finding | None:
    if search.working:
        return None
    broken = next(filter(broke, search.attempts), None)
    call = broken or (search.attempts[0] if search.tool.example is not None else search.typical)
    if blocked := BLOCKED.search(call.detail):
        fix = (
            "Give the service a stand-in in orch.yaml, with the variable from which the tool takes its address:\n"
            '  worlds: {api: {kind: http_tool, responses: {GET /PATH: {json: {}}}, env: {VARIABLE: "${url}"}}}'
        )
        return Finding(f"needs {blocked[1]}, which is not one of the worlds", evidence(call), fix, code="needs_world")
    tried = f"{len(search.attempts)} call{'s' * (len(search.attempts) > 1)}"
    summary = f"{broke(broken)}, and never succeeded in {tried}" if broken else f"refused every time, in {tried}"
    if search.tool.world and _WANTS_SIGN_IN.search(call.detail):
        fix = (
            "It wants a signed-in caller. Give the baseline a token, and in orch.yaml have the world send it. An MCP "
            "server needs an `endpoint` for that.\n"
            f"  worlds: {{{search.tool.world}: {{headers: {{Authorization: Bearer TOKEN}}}}}}"
        )
    else:
        fix = _lacking_rows(search, catalog) + (
            f"{'Mend the tool, or give' if broken else 'Give'} it values that work in place of these, in orch.yaml:\n"
            f"  tools: {{{search.tool.name}: {{example: {_arguments(call)}}}}}"
        )
        if not search.tool.schema.get("properties"):
            fix += "\nAs it takes none, it may lack rows in the baseline, or a call to come first under `requires`."
    return Finding(summary, evidence(call), fix)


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
