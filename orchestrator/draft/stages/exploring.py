"""How a model sees the worlds and tries the tools, each time on a fresh copy of the baseline."""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.lease.steps import StepFailed, run_steps
from orchestrator.records.data import Column
from orchestrator.values import matches
from orchestrator.wording import count, show

from ..actions import Action, Arguments, Rejected

_MAX_ROWS = 25
_SAMPLE_ROWS = 2
_MAX_CALLS = 10
_MAX_CHANGES = 10


class ShowRows(Arguments):
    """Show rows of a table in the baseline."""

    table: str
    where: dict[str, Any] = {}
    """Values that the rows have."""
    world: str = ""


class TriedCall(Arguments):
    call: str
    args: dict[str, Any] = {}


class TryCalls(Arguments):
    """Call the real tools in order on a fresh baseline, and see each answer and change. Nothing is kept."""

    calls: list[TriedCall]


def describe_tables(testbed: SandboxTestbed) -> str:
    """Return each table of each world, with its columns and its first rows."""
    lines = []
    with testbed.lease() as lease:
        for name, store in lease.stores.items():
            lines.append(f"World {name} ({testbed.contract.file.worlds[name].kind.id}):")
            for table in lease.world[name].tables():
                size = count(testbed.worlds.counts[name].get(table.name, 0), "row")
                parts = [_describe_column(column) for column in table.columns]
                parts.append(f"key {'+'.join(table.key) or 'none'}")
                parts += table.checks
                lines.append(f"  {table.name}, {size}: {', '.join(parts)}")
                lines += [f"    {show(row, 300)}" for row in islice(store.rows(table.name), _SAMPLE_ROWS)]
    return "\n".join(lines)


def _describe_column(column: Column) -> str:
    words = [column.name, column.declared or column.type]
    if not column.nullable:
        words.append("not null")
    if column.unique:
        words.append("unique")
    if column.generated or column.computed:
        words.append("generated")
    if column.default:
        words.append(f"default {column.default}")
    if column.references:
        words.append(f"references {'.'.join(column.references)}")
    if column.choices:
        words.append(f"one of {'|'.join(column.choices)}")
    return " ".join(words)


def describe_tools(testbed: SandboxTestbed) -> str:
    """Return each tool with its schema, and then the contract's rules."""
    lines = ["Tools:"]
    for name, found in testbed.toolbox.found.items():
        lines += _describe_tool(testbed, name, found)
    rules = testbed.contract.file.rules
    if rules:
        lines.append("Rules:")
    for name, rule in rules.items():
        lines.append(f"  {name}: {show(rule.model_dump(exclude_defaults=True), 600)}")
    return "\n".join(lines)


def _describe_tool(testbed: SandboxTestbed, name: str, found: Mapping[str, Any]) -> list[str]:
    tool = testbed.contract.file.tools.get(name)
    site = found.get("site")
    where = ""
    if site:
        where = f" ({site['file']}:{site['line']})"
    elif tool and tool.http:
        where = f" ({tool.http})"
    description = " ".join(str(found.get("description", "")).split())[:200]
    lines = [f"  {name}{where} {show(found.get('schema', {}), 1200)} {description}".rstrip()]

    if tool and tool.example:
        lines.append(f"    example: {show(tool.example.raw, 400)}")
    required_steps = testbed.contract.requires(name)
    if required_steps:
        lines.append(f"    needs first: {show([step.raw for step in required_steps], 400)}")
    return lines


def exploring_actions(current_testbed: Callable[[], SandboxTestbed]) -> list[Action[Any]]:
    """Return the actions on a stage's testbed, which may be another one after each submission."""
    return [
        Action("show_rows", ShowRows, lambda asked: _show_rows(current_testbed(), asked)),
        Action("try_calls", TryCalls, lambda asked: _try_calls(current_testbed(), asked)),
    ]


def _show_rows(testbed: SandboxTestbed, asked: ShowRows) -> str:
    lines = []
    with testbed.lease() as lease:
        world = lease.world[asked.world] if asked.world else lease.world
        table = world.table(asked.table)
        wanted = {table.column(name).name: value for name, value in asked.where.items()}
        for row in lease.stores[world.name].rows(table.name):
            if all(matches(value, row.get(name)) for name, value in wanted.items()):
                lines.append(show(row, 600))
            if len(lines) == _MAX_ROWS:
                break
    return "\n".join(lines) or "No such row."


def _try_calls(testbed: SandboxTestbed, asked: TryCalls) -> str:
    if not 0 < len(asked.calls) <= _MAX_CALLS:
        raise Rejected(f"give 1 to {_MAX_CALLS} calls")
    lines = []
    with testbed.lease() as lease:
        try:
            run_steps(lease, lease.contract.requires(asked.calls[0].call))
        except StepFailed as failure:
            lines.append(f"a step that it requires failed: {failure}")
        for tried in asked.calls:
            call = lease.call(tried.call, tried.args)
            answer = show(call.result, 1500) if call.status == "ok" else call.detail
            lines.append(f"{call} {call.status}: {answer}")
            lines += [f"  {change}" for change in (call.changes or ())[:_MAX_CHANGES]]
    return "\n".join(lines)
