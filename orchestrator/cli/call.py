"""`orch call`: one call of a tool on a fresh world, with no gate."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from orchestrator.contract.secrets import secrets_of
from orchestrator.errors import Exit, InputError
from orchestrator.formats.json_schema import is_nullable, properties_of, types_of
from orchestrator.lease.lease import Lease
from orchestrator.lease.steps import StepFailed, run_steps
from orchestrator.project.workspace import Workspace
from orchestrator.records.data import Call
from orchestrator.report.screen import Screen
from orchestrator.wording import count, show, suggest

from .documents import empty_document
from .fresh_lease import fresh_lease
from .session import session


def _parse_args_option(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise InputError(f"--args is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InputError("""--args takes a JSON object, as in --args '{"order_id": 1001}'""")
    return value


def _parse_pair(pair: str, schema: Mapping[str, Any]) -> tuple[str, Any]:
    """Read NAME=VALUE. The value is JSON if it reads as JSON, unless the tool wants text."""
    name, _, text = pair.partition("=")
    declared = properties_of(schema).get(name)
    means_null = text == "null" and is_nullable(declared)
    if types_of(declared) == {"string"} and not means_null:
        return name, text
    try:
        return name, json.loads(text)
    except ValueError:
        return name, text


def _run_required_steps(lease: Lease, workspace: Workspace, tool: str) -> None:
    try:
        run_steps(lease, workspace.contract.requires(tool))
    except StepFailed as failure:
        raise InputError(f"a step that {tool} requires failed: {failure}") from None


def _show_call(screen: Screen, call: Call) -> None:
    if call.status == "ok":
        screen.line(str(call), "  ", (call.status, "green"))
        screen.block(show(call.result, 4000), 2)
    else:
        screen.line(str(call), "  ", (call.status, "yellow"))
        screen.block(call.detail, 2)
    changes = call.changes or ()
    screen.line((count(len(changes), "change"), "bold"))
    for change in changes:
        screen.block(str(change), 2)


def call_tool(
    repo: Path, sandbox: str | None, clock: str | None, tool: str, pairs: list[str], args: str | None, as_json: bool
) -> None:
    document = empty_document("call") | {"tool": tool}
    with session(as_json, document) as current:
        workspace = Workspace(repo, sandbox, clock)
        tools = workspace.contract.file.tools
        if tool not in workspace.contract.tool_names:
            raise InputError(f"orch.yaml has no tool {tool}. {suggest(tool, tools)}")
        arguments = {} if args is None else _parse_args_option(args)
        for pair in pairs:
            if "=" not in pair[1:]:
                raise InputError(f"{pair} is not of the form NAME=VALUE")
        example = None
        if not pairs and args is None and tool in tools:
            example = tools[tool].example

        with fresh_lease(workspace) as lease:
            complaint = lease.tools.unknown(tool)
            if complaint:
                raise InputError(complaint)
            schema = lease.tools.load(tool).get("schema", {})
            arguments.update(_parse_pair(pair, schema) for pair in pairs)
            _run_required_steps(lease, workspace, tool)
            if example:  # it may use what the required steps saved
                arguments = example.resolve(lease.scope)
            call = secrets_of(workspace.contract).hide(lease.call(tool, arguments))

        current.document = {"version": 1, **asdict(call)}
        current.status = Exit.PASSED if call.status in ("ok", "refused") else Exit.AGENT_FAILED
        _show_call(Screen(current.for_people), call)
