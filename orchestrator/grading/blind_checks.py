"""Finds checks that look where nothing can ever be found. One that forbids something would hold for every agent."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from orchestrator.contract.load import Contract
from orchestrator.contract.named_files import code_files
from orchestrator.contract.scenario import Scenario
from orchestrator.errors import WorldUsageError
from orchestrator.formats.json_schema import properties_of
from orchestrator.lease.changes import names_cover
from orchestrator.lease.testbed import Testbed
from orchestrator.lease.toolbox import Toolbox
from orchestrator.plugin.checks import Check
from orchestrator.records.data import Table
from orchestrator.records.results import CheckResult

from .entries import CheckEntry, check_entries
from .run import Run


def blind_checks(testbed: Testbed, scenario: Scenario, solution: Run) -> Iterator[CheckResult]:
    for entry in check_entries(testbed.contract, scenario).values():
        causes = [*_ignored_table(entry, solution), *_misspelt_arguments(entry.preview, solution, testbed.toolbox)]
        causes += _misspelt_fields(entry.preview, solution, testbed.contract)
        for cause in causes:
            yield entry.broken(WorldUsageError(cause), "cannot_fail")


def _ignored_table(entry: CheckEntry, solution: Run) -> Iterator[str]:
    check = entry.preview
    table = getattr(check, check.key)
    reads_only_changes = check.reads_world and not check.reads_rows
    if not reads_only_changes or not isinstance(table, str):
        return
    world = entry.world_of(check) or next(iter(solution.ignore), "")
    if names_cover(solution.ignore.get(world, ()), table):
        yield f"changes to {table} are never seen. Take it out of `ignore`, or check its rows with `query`."


def _misspelt_fields(check: Check, solution: Run, contract: Contract) -> Iterator[str]:
    """Where rows may gain any field, a name is misspelt if it is a near miss that the tools' code never uses."""
    table_name = str(getattr(check, check.key)).lower()
    names = [name for key in ("where", "to") for name in getattr(check, key, None) or ()]
    tables = [table for shape in (solution.set_up.shape, solution.shape) for table in shape.values()]
    tables = [table for table in tables if table.name.lower() == table_name]
    known = {column.name for table in tables for column in table.columns}
    known.update(name for change in solution.trial.changes if change.table.lower() == table_name for name in change.row)
    for name in names:
        if name.lower() in map(str.lower, known) or not all(_takes(table, name) for table in tables):
            continue
        meant = get_close_matches(name.lower(), known, 1, 0.7)
        if meant and not _is_in_code(name, contract):
            yield f"no row of {table_name} has {name}, and no tool's code names it. Did you mean {meant[0]}?"


def _takes(table: Table, name: str) -> bool:
    """A table with a schema refuses the name, which breaks the check by itself."""
    try:
        table.column(name)
    except WorldUsageError:
        return False
    return True


def _is_in_code(name: str, contract: Contract) -> bool:
    word = re.compile(rf"\b{re.escape(name)}\b".encode())
    return any(word.search(contract.inputs.read(file)) for file in code_files(contract))


def _misspelt_arguments(check: Check, solution: Run, toolbox: Toolbox) -> Iterator[str]:
    """Where a tool may take arguments that its schema does not list, only a near miss counts."""
    if not check.tools():
        return
    tool = check.tools()[0]
    schema = toolbox.schema_of(tool)
    known = set(properties_of(schema))
    is_python = "site" in toolbox.found.get(tool, {})
    lists_them_all = is_python and bool(known) and not schema.get("additionalProperties")
    for call in solution.trial.calls:
        if call.tool == tool:
            known.update(call.args)
    for name in getattr(check, "args", ()):
        meant = get_close_matches(name.lower(), known, 1, 0.8)
        if meant and name not in known:
            yield f"{tool} takes no {name}. Did you mean {meant[0]}?"
        elif lists_them_all and name not in known:
            yield f"{tool} takes no {name}, only {', '.join(sorted(known))}."
