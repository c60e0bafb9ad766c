"""Calls that orch makes itself, whether the tool is a Python function or is served by a world."""

import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from orchestrator.contract.cases import CellInteger, CellReal
from orchestrator.contract.entrypoints import ToolEntry
from orchestrator.contract.fields import Limits
from orchestrator.contract.load import Contract
from orchestrator.contract.scope import Scope
from orchestrator.errors import WorldUnavailable
from orchestrator.formats.json_schema import types_of
from orchestrator.plugin.kinds import Store
from orchestrator.records.data import Call, Ending
from orchestrator.values import jsonable
from orchestrator.wording import suggest

from .endings import describe_exception, python_ending, served_ending
from .full_disk import full_disk
from .processes import Died, OverLimit, deadline
from .programs import IMPORT_TIME, Programs
from .recorder import Recorder, Ticket
from .start_up import StartUps

_ONLY_DECLARED = """it is only declared: it has a `schema`, but no `entry` or `world`
Add `entry: module:function` if its code is in the repo, or `world: NAME` if a world serves it.
A schema alone is enough only for an agent with `external: true`."""


class ToolsLease(Protocol):
    """What `Tools` needs of the lease that holds it."""

    contract: Contract
    limits: Limits
    scope: Scope
    recorder: Recorder
    start_ups: StartUps

    @property
    def has_sandbox(self) -> bool: ...
    @property
    def programs(self) -> Programs: ...
    @property
    def stores(self) -> Mapping[str, Store]: ...
    def start(self) -> None: ...
    def kill(self) -> None: ...


class Tools:
    def __init__(self, lease: ToolsLease) -> None:
        self._lease = lease
        self._listed = lease.contract.file.tools
        self._loaded: dict[str, dict[str, Any]] = {}
        self._started: set[str] = set()
        """The modules and factories that loading tools has run."""
        self._calling = threading.Lock()

    def forget(self) -> None:
        """Forget which tools are imported, as the worker that imported them is gone."""
        self._loaded = {}
        self._started = set()

    def gated(self) -> list[str]:
        """Return the contract's tools, and all those of a world that no tool or agent names and is no stand-in."""
        contract = self._lease.contract
        named_worlds = {tool.world for tool in self._listed.values()} | set(contract.agents_worlds)
        stand_ins = contract.stand_ins
        unlisted = [tool for tool, world in self._offered().items() if world not in (*named_worlds, *stand_ins)]
        return list(dict.fromkeys([*self._listed, *unlisted]))

    def unknown(self, name: str) -> str:
        """Return a complaint if there is no such tool."""
        if name in self._listed:
            return ""
        if not self._lease.has_sandbox and name in self._lease.contract.tool_names:
            return ""  # no world can be asked what it offers
        offered = self._offered()
        if name in offered:
            return ""
        return f"there is no tool {name}. {suggest(name, [*self._listed, *offered])}"

    def load(self, name: str) -> dict[str, Any]:
        """Return a tool's `schema`, with its `world` or its `site`; or why it is `unreachable`."""
        self._lease.start()
        world = self._listed[name].world if name in self._listed else self._offered()[name]
        if world:
            return self._served(name, world)
        if name not in self._loaded:
            tool = self._listed[name]
            with self._starting_up(tool):
                self._loaded[name] = self._import(name, tool)
        return self._loaded[name]

    def call(self, tool: str, args: dict[str, Any]) -> Call:
        """The tool is loaded first, so that importing it or starting its service is no part of the call."""
        if self.unknown(tool):
            self._lease.start()  # during a build, a world learns its tools as it starts
        complaint = self.unknown(tool)
        if complaint:
            return Call(tool, args, "refused", detail=complaint)
        with self._calling:
            found = self.load(tool)
            ticket = self._lease.recorder.own(tool, _as_sent(args, found.get("schema", {})))
            ending = self._invoke(found, ticket, self._lease.contract.refusals(tool))
            call = self._lease.recorder.after(ticket, ending)
        no_room = full_disk(str(call), [call]) if call.status != "ok" else ""
        if no_room:  # otherwise a probe or a proof would cache it as the tool's own answer
            raise WorldUnavailable(f"{no_room}\nThe tool said: {call.detail}")
        return call

    def call_unknown(self, tool: str, name: str) -> Ending:
        """Ask the world or the dispatcher behind `tool` for a tool that it does not have."""
        found = self.load(tool)
        if "world" in found:
            return self._lease.stores[found["world"]].call(name, {})
        self._import(name, self._listed[tool].model_copy(update={"schema_": None}))
        ticket = self._lease.recorder.own(name, {})
        ending = self._invoke(found, ticket, self._lease.contract.refusals(tool))
        self._lease.recorder.after(ticket, ending)
        return ending

    def _offered(self) -> dict[str, str]:
        """Return the world that serves each tool. Of several that offer one, it is the first."""
        stores = reversed(list(self._lease.stores.items()))
        return {tool: world for world, store in stores for tool in store.tools()}

    def _served(self, name: str, world: str) -> dict[str, Any]:
        offered = self._lease.stores[world].tools()
        if name not in offered:
            return {"world": world, "unreachable": f"the world {world} offers no tool {name}. {suggest(name, offered)}"}
        if isinstance(offered[name], str):
            return {"world": world, "unreachable": offered[name]}
        return {"world": world, "schema": offered[name]}

    def _starting_up(self, tool: ToolEntry) -> AbstractContextManager[None]:
        """Reading the worlds has its cost, so it is left out for a tool whose module and factories have all run."""
        module = (tool.entry or tool.dispatch or "").partition(":")[0]
        code = {module, str(tool.from_), *map(str, tool.inject.preview.values() if tool.inject else ())}
        if code <= self._started:
            return nullcontext()
        self._started |= code
        return self._lease.start_ups.during()

    def _import(self, name: str, tool: ToolEntry) -> dict[str, Any]:
        if tool.only_declared:
            return {"unreachable": _ONLY_DECLARED}
        limit = deadline(max(IMPORT_TIME, self._lease.limits.tool_time), "limits.tool_time")
        try:
            reply = self._lease.programs.ask(limit, "load_tool", name=name, spec=tool.spec(self._lease.scope))
        except (OverLimit, Died) as stop:
            self._lease.kill()
            return {"unreachable": f"importing it failed: {stop}"}
        if "raised" in reply:
            reply["unreachable"] = f"importing it failed: {describe_exception(reply)}"
        found: dict[str, Any] = reply.get("result", reply)
        return found

    def _invoke(self, found: dict[str, Any], ticket: Ticket, refusals: list[str]) -> Ending:
        lease = self._lease
        tool, args = ticket.tool, ticket.args
        if "unreachable" in found:
            return Ending("crashed", detail=found["unreachable"])
        if "world" in found:
            return served_ending(lease.stores[found["world"]].call(tool, args), refusals, lease.limits.check_time)
        try:
            reply = lease.programs.ask(lease.recorder.exceeded, "call", name=tool, args=args, seed=ticket.seed)
        except OverLimit as stop:
            lease.kill()
            return Ending("timeout", detail=str(stop))
        except Died as stop:
            lease.kill()
            return Ending("crashed", detail=str(stop))
        return python_ending(reply, refusals, lease.limits.check_time)


def _as_sent(args: dict[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return arguments as a model would give them, which is as JSON values."""
    sent: dict[str, Any] = {}
    for name, value in args.items():
        is_number_from_a_csv = isinstance(value, CellInteger | CellReal)
        if is_number_from_a_csv and types_of(schema.get("properties", {}).get(name)) == {"string"}:
            sent[name] = str(value)
        elif isinstance(value, bytes):
            sent[name] = value
        else:
            sent[name] = jsonable(value)
    return sent
