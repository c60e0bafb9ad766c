"""What `orch draft world` has accepted, as a patch that only adds to the user's contract."""

from contextlib import suppress
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.wording import suggest

from ..actions import Rejected
from ..editing import Append, Whole


class Additions:
    def __init__(self, testbed: SandboxTestbed) -> None:
        """`testbed` is that of the contract without them."""
        self._testbed = testbed

    def table(self, name: str) -> tuple[str, str]:
        counts = self._testbed.worlds.counts
        known = {f"{world}:{table}": (world, table) for world in counts for table in counts[world]}
        found = [place for key, place in known.items() if name.lower() in (key.lower(), place[1].lower())]
        if len(found) != 1:
            raise Rejected(
                f"rows: {name} is not one table of the baseline, and you cannot make one. {suggest(name, known)}"
            )
        return found[0]

    @cached_property
    def _parents(self) -> dict[tuple[str, str], set[str]]:
        """For each world and table, the tables that it references."""
        with self._testbed.lease() as lease:
            return {
                (world, table.name): {one.references[0] for one in table.columns if one.references}
                for world in lease.stores
                for table in lease.world[world].tables()
            }

    def _rows(self, proposal: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """By world and table. A table comes after those that it references, whichever was submitted first."""
        added = {self.table(name): rows for name, rows in proposal["rows"].items()}
        order = list(added)
        needs = {one: [other for other in order if self._references(one, other)] for one in order}
        with suppress(CycleError):
            order = list(TopologicalSorter(needs).static_order())
        by_world: dict[str, dict[str, Any]] = {}
        for world, table in order:
            by_world.setdefault(world, {})[table] = added[world, table]
        return by_world

    def _references(self, child: tuple[str, str], parent: tuple[str, str]) -> bool:
        return child != parent and child[0] == parent[0] and parent[1] in self._parents.get(child, ())

    def _tools(self, proposal: dict[str, Any]) -> dict[str, dict[str, Any]]:
        listed = self._testbed.contract.raw.get("tools") or {}
        tools: dict[str, dict[str, Any]] = {}
        served = {name: one["world"] for name, one in self._testbed.toolbox.found.items() if name not in listed}
        for key, part in (("example", "examples"), ("requires", "requires")):
            for name, value in proposal[part].items():
                if name not in self._testbed.toolbox.found:
                    raise Rejected(f"{part}: there is no tool {name}. {suggest(name, self._testbed.toolbox.found)}")
                tools.setdefault(name, {})[key] = Whole(value)
        # Listing one of a world's tools would take its others out of the gate.
        worlds = {served[name] for name in tools if name in served}
        return tools | {name: {"world": one, **tools.get(name, {})} for name, one in served.items() if one in worlds}

    def patch(self, proposal: dict[str, Any]) -> dict[str, Any]:
        file = self._testbed.contract.file
        taken = [name for name in file.goals if name in proposal["goals"]]
        taken += [one.name for one in file.probes.sequences if one.name in proposal["sequences"]]
        if taken:
            raise Rejected(f"the user has written {', '.join(taken)} already. Choose another name.")
        sequences = [{"name": name} | {**one, "name": name} for name, one in proposal["sequences"].items()]
        patch = {
            "worlds": {world: {"build": Append([{"rows": tables}])} for world, tables in self._rows(proposal).items()},
            "tools": self._tools(proposal),
            "probes": {"sequences": Append(sequences)} if sequences else {},
            "goals": {name: Whole(goal) for name, goal in proposal["goals"].items()},
        }
        return {key: value for key, value in patch.items() if value}
