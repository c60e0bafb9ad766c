"""Checks that look where nothing can ever be found. One that forbids something would hold for every agent."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from orchestrator.contract.scenario import Scenario
from orchestrator.errors import WorldUsageError
from orchestrator.lease.changes import names_cover
from orchestrator.lease.lease import Lease
from orchestrator.plugin.checks import Check
from orchestrator.records.results import CheckResult

from .checking import broken, underlying
from .play import Run


def _ignored_table(check: Check, lease: Lease, world: str | None) -> Iterator[str]:
    table, worlds = getattr(check, check.key), lease.contract.file.worlds
    if check.reads_world and not check.reads_rows and isinstance(table, str):
        found = worlds.get(world or check.world or next(iter(worlds), ""))
        if found and names_cover(found.keys.ignore, table):
            yield f"changes to {table} are never seen. Take it out of `ignore`, or check its rows with `query`."


def _misspelt_arguments(check: Check, run: Run, tools: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """A tool may take arguments that its schema does not list, so only a near miss counts."""
    for tool in check.tools()[:1]:
        known = {*tools.get(tool, {}).get("schema", {}).get("properties", ())}
        known |= {name for call in run.trial.calls if call.tool == tool for name in call.args}
        for name in getattr(check, "args", ()):
            if name not in known and (meant := get_close_matches(name.lower(), known, 1, 0.8)):
                yield f"{tool} takes no {name}. Did you mean {meant[0]}?"


def blind_checks(scenario: Scenario, run: Run, tools: Mapping[str, Mapping[str, Any]]) -> Iterator[CheckResult]:
    """`run` is a solution's, and `tools` are as the toolbox found them."""
    for written in scenario.file.checks:
        if isinstance(check := underlying(run.lease, written).preview, Check):
            causes = *_ignored_table(check, run.lease, written.preview.world), *_misspelt_arguments(check, run, tools)
            yield from (broken(run.lease, written, WorldUsageError(cause)) for cause in causes)
