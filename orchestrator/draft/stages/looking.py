"""How a model sees the worlds and tries the tools, each time on a fresh copy of the baseline."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.lease.steps import StepFailed, run_steps
from orchestrator.records.data import Column
from orchestrator.values import matches
from orchestrator.wording import count, show

from ..actions import Action, Arguments, Rejected

_MOST_ROWS, _FIRST_ROWS, _MOST_CALLS = 25, 2, 10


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


def _column(column: Column) -> str:
    facts = {
        column.declared or column.type: True,
        "not null": not column.nullable,
        "unique": column.unique,
        "generated": column.generated or column.computed,
        f"default {column.default}": column.default,
        f"references {'.'.join(column.references or ())}": column.references,
        f"one of {'|'.join(column.choices)}": column.choices,
    }
    return " ".join([column.name, *(fact for fact, holds in facts.items() if holds)])


def tables(testbed: SandboxTestbed) -> str:
    lines = []
    with testbed.lease() as lease:
        for name, store in lease.stores.items():
            lines.append(f"World {name} ({testbed.contract.file.worlds[name].kind.id}):")
            for table in lease.world[name].tables():
                size = count(testbed.worlds.counts[name].get(table.name, 0), "row")
                parts = [*map(_column, table.columns), f"key {'+'.join(table.key) or 'none'}", *table.checks]
                lines.append(f"  {table.name}, {size}: {', '.join(parts)}")
                lines += [f"    {show(row, 300)}" for row in islice(store.rows(table.name), _FIRST_ROWS)]
    return "\n".join(lines)


def tools(testbed: SandboxTestbed) -> str:
    lines = ["Tools:"]
    for name, found in testbed.toolbox.found.items():
        site, tool = found.get("site"), testbed.contract.file.tools.get(name)
        where = f" ({site['file']}:{site['line']})" if site else f" ({tool.http})" if tool and tool.http else ""
        about = " ".join(str(found.get("description", "")).split())[:200]
        lines.append(f"  {name}{where} {show(found.get('schema', {}), 1200)} {about}".rstrip())
        if tool and tool.example:
            lines.append(f"    example: {show(tool.example.raw, 400)}")
        if steps := testbed.contract.requires(name):
            lines.append(f"    needs first: {show([step.raw for step in steps], 400)}")
    rules = testbed.contract.file.rules
    lines += ["Rules:"] * bool(rules)
    lines += [f"  {name}: {show(rule.model_dump(exclude_defaults=True), 600)}" for name, rule in rules.items()]
    return "\n".join(lines)


def looking(testbed: Callable[[], SandboxTestbed]) -> list[Action[Any]]:
    def show_rows(asked: ShowRows) -> str:
        with testbed().lease() as lease:
            world = lease.world[asked.world] if asked.world else lease.world
            table = world.table(asked.table)
            wanted = {table.column(name).name: value for name, value in asked.where.items()}
            rows = lease.stores[world.name].rows(table.name)
            found = (row for row in rows if all(matches(value, row.get(name)) for name, value in wanted.items()))
            return "\n".join(show(row, 600) for row in islice(found, _MOST_ROWS)) or "No such row."

    def try_calls(asked: TryCalls) -> str:
        if not 0 < len(asked.calls) <= _MOST_CALLS:
            raise Rejected(f"give 1 to {_MOST_CALLS} calls")
        lines = []
        with testbed().lease() as lease:
            try:
                run_steps(lease, lease.contract.requires(asked.calls[0].call))
            except StepFailed as failure:
                lines.append(f"a step that it requires failed: {failure}")
            for one in asked.calls:
                call = lease.call(one.call, one.args)
                lines.append(f"{call} {call.status}: {show(call.result, 1500) if call.status == 'ok' else call.detail}")
                lines += [f"  {change}" for change in (call.changes or ())[:10]]
        return "\n".join(lines)

    return [Action("show_rows", ShowRows, show_rows), Action("try_calls", TryCalls, try_calls)]
