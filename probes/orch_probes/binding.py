"""Do the tools really use the worlds? Either a write lands there, or emptying one changes an answer."""

from collections.abc import Sequence

from orchestrator.plugin import Bench, Call

from .findings import Finding
from .working import Search, searches

_FIX = """Tell the tools where the world is, in orch.yaml: through the variable that they read, or at their fixed path.
  env: {YOUR_VARIABLE: "${path}"}
If they do use it, give the baseline some rows and a tool an `example` that reads them."""
_FILL = """In orch.yaml, give it rows with a `build` step, or give a tool an `example` that writes.
If a tool has written, it did so elsewhere: point it at the world with `env` or `path`."""


def _worlds_used(bench: Bench, search: Search, worlds: Sequence[str]) -> set[str]:
    working = search.working
    assert working

    def ask(call: Call, emptied: str | None) -> Call:
        with working.ready(bench) as world:
            if emptied:
                bench.store(world[emptied]).empty()
            return world.call(call.tool, **call.args)

    def depends(call: Call, world: str) -> bool:
        without = ask(call, world)
        usual, emptied = repr(call.result), repr(without.result)
        if without.status != "ok" or emptied == usual:
            return without.status != "ok"
        # An answer that holds a clock differs every time, so it has to have lost something as well.
        again = repr(ask(call, None).result)
        return again == usual or len(emptied) < 0.8 * min(len(usual), len(again))

    calls = [working.call, *(call for call in search.attempts if call.status == "ok" and call is not working.call)]
    written = {search.tool.world, *(change.world for change in working.call.changes or ())}
    return {world for world in worlds if world in written or any(depends(call, world) for call in calls)}


def binding(bench: Bench, worlds: Sequence[str]) -> dict[str, Finding | None]:
    if not worlds:
        return {}
    if not bench.tools:
        doubt = Finding("has no tool in the contract to show that the agent uses it", warning=True)
        return dict.fromkeys(worlds, doubt)
    working = [search for search in searches(bench) if search.working]
    bound = {change.world for search in working if search.working for change in search.working.call.changes or ()}
    uses = [] if bound >= set(worlds) else bench.each(lambda search: _worlds_used(bench, search, worlds), working)
    bound = bound.union(*uses)
    loose = [search.tool.name for search, used in zip(working, uses, strict=False) if not used]
    if not working:
        finding = Finding("is not shown to be used, as no tool succeeded", fix="Mend the happy probes first.")
    elif loose and (failing := [name for name in bench.tools if name not in {one.tool.name for one in working}]):
        summary = f"is not shown to be used: no tool that works uses it, and {', '.join(failing)} never succeeded"
        finding = Finding(summary, fix=f"Mend the happy probes first.\n{_FIX}")
    elif loose:
        evidence = f"no write landed in it, and emptying it changed no answer of {', '.join(loose)}"
        finding = Finding("is not the store that the tools use", evidence, _FIX, code="wrong_store")
    else:
        finding = Finding("is used by no tool, as each of them uses another world", warning=True)
    empty = Finding("is not shown to be used, as it has no rows and no tool wrote one", fix=_FILL)
    filled = {source.world for source in bench.catalog.sources if source.rows}
    unasked = Finding("got no request from any tool", warning=True)

    def unbound(name: str) -> Finding:
        return unasked if name in bench.stand_ins else empty if loose and name not in filled else finding

    return {name: None if name in bound else unbound(name) for name in worlds}
