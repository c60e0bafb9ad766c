"""Checks that the tools really use each world: either a write lands there, or emptying it changes an answer."""

from collections.abc import Sequence

from orchestrator.plugin import Bench, Call

from .findings import Finding
from .working import Search, Working, searches

_POINT_AT_WORLD = """\
Tell the tools where the world is, in orch.yaml: through the variable that they read, or at their fixed path.
  env: {YOUR_VARIABLE: "${path}"}
If they do use it, give the baseline some rows and a tool an `example` that reads them."""
_FILL_WORLD = """In orch.yaml, give it rows with a `build` step, or give a tool an `example` that writes.
If a tool has written, it did so elsewhere: point it at the world with `env` or `path`."""


def _written_worlds(search: Search) -> set[str]:
    assert search.working
    return {change.world for change in search.working.call.changes or ()}


def _repeat(bench: Bench, working: Working, call: Call, emptied: str | None = None) -> Call:
    """Make a call again in a fresh lease, in which the world `emptied` has no rows."""
    with working.ready(bench) as world:
        if emptied:
            bench.store(world[emptied]).empty()
        return world.call(call.tool, **call.args)


def _depends_on(bench: Bench, working: Working, call: Call, world: str) -> bool:
    """Return whether emptying a world changes the answer to a call."""
    without_rows = _repeat(bench, working, call, emptied=world)
    if without_rows.status != "ok":
        return True
    usual_answer = repr(call.result)
    emptied_answer = repr(without_rows.result)
    if emptied_answer == usual_answer:
        return False
    repeated_answer = repr(_repeat(bench, working, call).result)
    if repeated_answer == usual_answer:
        return True
    # An answer that holds a clock differs every time, so it has to have lost something as well.
    return len(emptied_answer) < 0.8 * min(len(usual_answer), len(repeated_answer))


def _worlds_used(bench: Bench, search: Search, worlds: Sequence[str]) -> set[str]:
    """Return those of `worlds` that serve a tool, that it writes to, or that it reads."""
    working = search.working
    assert working
    other_successes = [call for call in search.attempts if call.status == "ok" and call is not working.call]
    calls = [working.call, *other_successes]
    used = set()
    for world in worlds:
        is_evident = world == search.tool.world or world in _written_worlds(search)
        if is_evident or any(_depends_on(bench, working, call, world) for call in calls):
            used.add(world)
    return used


def _why_unused(bench: Bench, name: str, succeeded: list[str], worldless: list[str]) -> Finding:
    """Explain a world that no tool was seen to use.

    `succeeded` names the tools that worked, and `worldless` those among them that used no world at all.
    """
    if name in bench.stand_ins:
        return Finding("got no request from any tool", warning=True)
    if not succeeded and all(bench.is_waived(f"happy:{tool}:succeeds") for tool in bench.tools):
        # Such tools may work only after a scenario's set-up, and nothing here speaks against the world.
        return Finding("is not shown to be used, as no tool succeeded and that is waived", warning=True)
    if not succeeded:
        return Finding("is not shown to be used, as no tool succeeded", fix="Mend the happy probes first.")
    if not worldless:
        return Finding("is used by no tool, as each of them uses another world", warning=True)
    if not any(source.rows for source in bench.catalog.sources if source.world == name):
        return Finding("is not shown to be used, as it has no rows and no tool wrote one", fix=_FILL_WORLD)
    failing = [tool for tool in bench.tools if tool not in succeeded]
    if failing:
        summary = f"is not shown to be used: no tool that works uses it, and {', '.join(failing)} never succeeded"
        return Finding(summary, fix=f"Mend the happy probes first.\n{_POINT_AT_WORLD}")
    evidence = f"no write landed in it, and emptying it changed no answer of {', '.join(worldless)}"
    return Finding("is not the store that the tools use", evidence, _POINT_AT_WORLD, code="wrong_store")


def binding(bench: Bench, worlds: Sequence[str]) -> dict[str, Finding | None]:
    """Return, for each world, None if a tool is shown to use it, and otherwise a finding."""
    if not worlds:
        return {}
    if not bench.tools:
        no_tools = Finding("has no tool in the contract to show that the agent uses it", warning=True)
        return dict.fromkeys(worlds, no_tools)

    successful = [search for search in searches(bench) if search.working]
    used: set[str] = set()
    for search in successful:
        used |= _written_worlds(search)

    worldless = []
    if not used.issuperset(worlds):  # emptying worlds takes many leases, so it is done only if writes leave a doubt
        used_by_each = bench.each(lambda search: _worlds_used(bench, search, worlds), successful)
        for search, used_by_tool in zip(successful, used_by_each, strict=True):
            used |= used_by_tool
            if not used_by_tool:
                worldless.append(search.tool.name)

    succeeded = [search.tool.name for search in successful]
    findings: dict[str, Finding | None] = dict.fromkeys(worlds)
    for name in worlds:
        if name not in used:
            findings[name] = _why_unused(bench, name, succeeded, worldless)
    return findings
