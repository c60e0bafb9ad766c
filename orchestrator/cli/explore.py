"""`orch call` and `orch query`: a look at a fresh world or at a trial's, with no gate."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from orchestrator.contract.scenario import Scenario
from orchestrator.errors import Exit, InputError
from orchestrator.lease.lease import Lease
from orchestrator.lease.steps import StepFailed, run_steps
from orchestrator.plugin.kinds import Store
from orchestrator.project.workspace import Workspace
from orchestrator.records.results import Report, Trial
from orchestrator.report.screen import DOUBT, Screen, harmless
from orchestrator.report.terminal import Terminal
from orchestrator.runs.regrade import end_state
from orchestrator.runs.selection import full_name, trials_named
from orchestrator.runs.store import find_run, load_run
from orchestrator.wording import count, show, suggest

from .copied import query_a_copy
from .documents import empty_document
from .session import session


@contextmanager
def _fresh(workspace: Workspace, scenario: Scenario | None = None) -> Iterator[Lease]:
    progress = Terminal(sys.stderr)
    with ExitStack() as stack:
        try:
            testbed = workspace.open(stack, progress)
        finally:
            progress.finish(Report())
        with testbed.lease(scenario.scope, scenario.limits) if scenario else testbed.lease() as lease:
            yield lease


def _object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise InputError(f"--args is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InputError("""--args takes a JSON object, as in --args '{"order_id": 1001}'""")
    return value


def _pair(pair: str, schema: Mapping[str, Any]) -> tuple[str, Any]:
    """A value is JSON if it reads as JSON, unless the tool wants text."""
    name, _, text = pair.partition("=")
    if schema.get("properties", {}).get(name, {}).get("type") == "string":
        return name, text
    try:
        return name, json.loads(text)
    except ValueError:
        return name, text


def call_tool(repo: Path, sandbox: str | None, tool: str, pairs: list[str], args: str | None, as_json: bool) -> None:
    with session(as_json, **{**empty_document("call"), "tool": tool}) as current:
        workspace = Workspace(repo, sandbox)
        tools = workspace.contract.file.tools
        if tool not in workspace.contract.tool_names:
            raise InputError(f"orch.yaml has no tool {tool}. {suggest(tool, tools)}")
        given = _object(args) if args is not None else {}
        if stray := [pair for pair in pairs if "=" not in pair[1:]]:
            raise InputError(f"{stray[0]} is not of the form NAME=VALUE")
        with _fresh(workspace) as lease:
            if complaint := lease.tools.unknown(tool):
                raise InputError(complaint)
            schema = lease.tools.load(tool).get("schema", {})
            given |= dict(_pair(pair, schema) for pair in pairs)
            try:
                run_steps(lease, workspace.contract.requires(tool))
            except StepFailed as failure:
                raise InputError(f"a step that {tool} requires failed: {failure}") from None
            if not pairs and args is None and tool in tools and (example := tools[tool].example):
                given = example.resolve(lease.scope)
            call = lease.call(tool, given)
        current.document = {"version": 1, **asdict(call)}
        current.status = Exit.PASSED if call.status in ("ok", "refused") else Exit.AGENT_FAILED
        screen = Screen(current.for_people)
        screen.line(str(call), "  ", (call.status, "green" if call.status == "ok" else "yellow"))
        screen.block(show(call.result, 4000) if call.status == "ok" else call.detail, 2)
        screen.line((count(len(call.changes or ()), "change"), "bold"))
        screen.block("\n".join(map(str, call.changes or ())), 2)


def _chosen(stored: Report, name: str | None) -> Trial:
    found = trials_named(stored, name)
    return next((one for one in found if one.verdict != "passed"), found[0])


@contextmanager
def _as_it_ended(repo: Path, sandbox: str | None, run: str, name: str | None) -> Iterator[Lease]:
    stored = load_run(find_run(repo, run))
    trial, workspace, screen = _chosen(stored, name), Workspace(repo, sandbox, stored.now), Screen(sys.stderr)
    (scenario,) = workspace.scenarios_of(stored, {trial.scenario})
    with _fresh(workspace, scenario) as lease:
        missed = end_state(lease, scenario, trial)
        screen.line((f"{full_name(trial)} ({trial.verdict}) of {stored.run}", "dim"))
        for _, table in sorted(missed):
            screen.line(DOUBT, f" {table} could not be brought back as it was. See `changes` in orch report --json.")
        yield lease


def run_query(
    repo: Path, sandbox: str | None, sql: str, world: str | None, run: str | None, trial: str | None, as_json: bool
) -> None:
    with session(as_json, **empty_document("query")) as current:
        with (
            _as_it_ended(repo, sandbox, run or "last", trial)
            if run or trial
            else _fresh(Workspace(repo, sandbox)) as lease
        ):
            name = (lease.world[world] if world else lease.world).name
            if type(store := lease.stores[name]).query is Store.query:
                columns, rows = query_a_copy(lease.world[name], sql, lease.query_limits)
            else:
                columns, rows = store.query(sql, (), lease.query_limits)
        columns = _distinct(columns)
        current.document = {
            "version": 1,
            "columns": columns,
            "rows": [dict(zip(columns, row, strict=True)) for row in rows],
        }
        if as_json:
            return
        cells = [[_cell(value) for value in row] for row in (columns, *rows)]
        widths = [min(60, max(map(len, column))) for column in zip(*cells, strict=True)]
        screen = Screen(current.output)
        for index, row in enumerate(cells):
            screen.line(("  ".join(map(str.ljust, row, widths)), "" if index else "bold"))
        screen.line((f"({count(len(rows), 'row')})", "dim"))


def _distinct(columns: Sequence[str]) -> tuple[str, ...]:
    """A join can give two columns one name, and a JSON row would keep only the last."""
    names: list[str] = []
    for column in columns:
        name, number = column, 1
        while name in names or (number > 1 and name in columns):
            number += 1
            name = f"{column}_{number}"
        names.append(name)
    return tuple(names)


def _cell(value: Any) -> str:
    text = "NULL" if value is None else value if isinstance(value, str) else show(value, 10_000).strip('"')
    return harmless(text).replace("\n", "\\n")
