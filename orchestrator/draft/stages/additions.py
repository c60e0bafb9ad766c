"""Turn what `orch draft world` has accepted into a patch that only adds to the user's contract."""

from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.wording import suggest

from ..actions import Rejected
from ..editing import Append, Whole


class TableName(NamedTuple):
    world: str
    table: str

    def __str__(self) -> str:
        return f"{self.world}:{self.table}"


class Additions:
    def __init__(self, testbed: SandboxTestbed) -> None:
        """`testbed` is that of the user's contract, without the additions."""
        self._testbed = testbed

    def patch(self, proposal: dict[str, Any]) -> dict[str, Any]:
        """Return the patch for a proposal, which has the keys of the stage's `submit` action."""
        self._require_free_names(proposal)
        patch: dict[str, Any] = {
            "worlds": self._worlds(proposal["rows"]),
            "tools": self._tools(proposal),
            "probes": _probes(proposal["sequences"]),
            "goals": {name: Whole(goal) for name, goal in proposal["goals"].items()},
        }
        return {section: entries for section, entries in patch.items() if entries}

    def find_table(self, name: str) -> TableName:
        """Return the table that a model means by TABLE or WORLD:TABLE, in any letter case."""
        known: list[TableName] = []
        for world, tables in self._testbed.worlds.counts.items():
            known += [TableName(world, table) for table in tables]
        found = [table for table in known if name.lower() in (str(table).lower(), table.table.lower())]
        if len(found) != 1:
            suggestion = suggest(name, [str(table) for table in known])
            raise Rejected(f"rows: {name} is not one table of the baseline, and you cannot make one. {suggestion}")
        return found[0]

    def _require_free_names(self, proposal: dict[str, Any]) -> None:
        file = self._testbed.contract.file
        taken = [name for name in file.goals if name in proposal["goals"]]
        taken += [sequence.name for sequence in file.probes.sequences if sequence.name in proposal["sequences"]]
        if taken:
            raise Rejected(f"the user has written {', '.join(taken)} already. Choose another name.")

    def _worlds(self, proposed_rows: dict[str, Any]) -> dict[str, Any]:
        """Return one more build step for each world that gains rows."""
        rows = {self.find_table(name): table_rows for name, table_rows in proposed_rows.items()}
        by_world: dict[str, dict[str, Any]] = {}
        for name in self._parents_first(list(rows)):
            by_world.setdefault(name.world, {})[name.table] = rows[name]
        return {world: {"build": Append([{"rows": tables}])} for world, tables in by_world.items()}

    def _parents_first(self, tables: list[TableName]) -> list[TableName]:
        """Order tables so that each comes after those that it references, whichever was submitted first."""
        parents = {}
        for table in tables:
            parents[table] = [other for other in tables if other != table and other in self._references.get(table, ())]
        try:
            return list(TopologicalSorter(parents).static_order())
        except CycleError:
            return tables

    @cached_property
    def _references(self) -> dict[TableName, set[TableName]]:
        """The tables that each table references."""
        references = {}
        with self._testbed.lease() as lease:
            for world in lease.stores:
                for table in lease.world[world].tables():
                    parents = {TableName(world, column.references[0]) for column in table.columns if column.references}
                    references[TableName(world, table.name)] = parents
        return references

    def _tools(self, proposal: dict[str, Any]) -> dict[str, dict[str, Any]]:
        found = self._testbed.toolbox.found
        tools: dict[str, dict[str, Any]] = {}
        for part, key in (("examples", "example"), ("requires", "requires")):
            for name, value in proposal[part].items():
                if name not in found:
                    raise Rejected(f"{part}: there is no tool {name}. {suggest(name, found)}")
                tools.setdefault(name, {})[key] = Whole(value)

        # A world may serve tools that the contract does not list. Listing one would take its others out of the gate.
        listed = self._testbed.contract.raw.get("tools") or {}
        unlisted = {name: tool["world"] for name, tool in found.items() if name not in listed}
        worlds_to_list = {unlisted[name] for name in tools if name in unlisted}
        for name, world in unlisted.items():
            if world in worlds_to_list:
                tools[name] = {"world": world, **tools.get(name, {})}
        return tools


def _probes(proposed_sequences: dict[str, Any]) -> dict[str, Any]:
    sequences = []
    for name, sequence in proposed_sequences.items():
        steps = {key: value for key, value in sequence.items() if key != "name"}
        sequences.append({"name": name, **steps})
    if not sequences:
        return {}
    return {"sequences": Append(sequences)}
