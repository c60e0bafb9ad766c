"""Work out what a contract gains from a definition. Keys are only added: what is written there stays."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.discover.findings import Draft, Question

from ..editing import Whole
from ..results import Conflict
from .exports import DefinedTool
from .match import Match, loose_name
from .signatures import differences, signature_of

# The keys by which a contract says where a tool's code is.
_CODE_KEYS = ("entry", "from", "dispatch", "world")
# The field that a whole message in each envelope has.
_ENVELOPE_FIELDS = {"vapi": "message", "retell": "args"}
_NOT_STORES = ("http_tool", "mcp", "in_process")


def tools_in(contract: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the keys of each tool in a contract, with those that it gets from `tool_defaults`."""
    tools = {}
    for name, own in _section(contract, "tools").items():
        if isinstance(own, str):
            own = {"entry": own}
        elif not isinstance(own, dict):
            own = {}
        not_inherited: list[str] = []
        if _has_code(own):
            not_inherited += _CODE_KEYS
        if "world" in own:
            not_inherited += ["inject", "schema"]
        keys = {key: value for key, value in _section(contract, "tool_defaults").items() if key not in not_inherited}
        keys.update(own)
        tools[name] = {key: value for key, value in keys.items() if value is not None}
    return tools


class Merger:
    """Builds the patch for a contract, and collects the conflicts and the questions that come up on the way."""

    def __init__(self, contract: Mapping[str, Any], discovered: Draft, matches: Mapping[str, Match]) -> None:
        self._contract = contract
        self._discovered = discovered
        self._discovered_tools = tools_in(discovered.contract)
        self._matches = matches
        # These two start as the contract has them, and gain the code and the worlds that the patch adds.
        self._tools = tools_in(contract)
        self._worlds = {name: keys for name, keys in _section(contract, "worlds").items() if isinstance(keys, dict)}
        self._wanted_envelopes: dict[str, dict[str, str]] = {}
        """By world and tool."""
        self.patch: dict[str, Any] = {}
        self.conflicts: list[Conflict] = []
        self.questions: list[Question] = []

    def merge(self, tools: Sequence[DefinedTool], repo_has_code: bool) -> None:
        agents = _section(self._contract, "agents").values()
        is_external = any(isinstance(agent, dict) and agent.get("external") for agent in agents)
        no_tool_has_code = not self._matches and not any(_has_code(keys) for keys in self._tools.values())
        only_declared = []
        for tool in tools:
            if _has_code(self._tools.get(tool.name, {})) or self._add_code(tool):
                self._describe(tool)
            elif tool.name in self._matches:
                continue  # its code is there under another name, which is a conflict already
            elif no_tool_has_code or is_external or tool.name in self._tools:
                self._declare(tool)
                only_declared.append(tool)
                if repo_has_code and not is_external:
                    self._conflict(tool.name, "nothing in the repo was found to implement it")
            else:
                sent = f" (it is sent to {tool.method} {tool.path})" if tool.path else ""
                self._conflict(tool.name, f"nothing in the repo was found to implement it{sent}, so it is left out")
        for world, envelopes in self._wanted_envelopes.items():
            self._add_envelopes(world, envelopes)
        if only_declared and not is_external:
            self.questions += _questions_about_code(only_declared)

    def _conflict(self, tool: str, detail: str) -> None:
        self.conflicts.append(Conflict(tool, detail))

    def _put(self, section: str, name: str, key: str, value: Any) -> None:
        self.patch.setdefault(section, {}).setdefault(name, {})[key] = Whole(value)

    # Code and worlds

    def _add_code(self, tool: DefinedTool) -> bool:
        """Point a tool at the code that discovery found for it, and return whether that was possible."""
        if tool.name not in self._matches or tool.name not in self._discovered_tools:
            return False
        discovered = dict(self._discovered_tools[tool.name])
        other_name = self._name_in_contract(tool, discovered)
        if other_name is not None:
            self._conflict(tool.name, f"orch.yaml has it as {other_name}. Rename it there and in the scenarios")
            return False

        if "world" in discovered:
            discovered["world"] = self._find_or_add_service(discovered["world"])
        elif not self._worlds:
            self._add_worlds(self._discovered.get("worlds"))
        keys = self._tools.setdefault(tool.name, {})
        for key, value in discovered.items():
            if key not in keys:
                keys[key] = value
                self._put("tools", tool.name, key, value)
        return True

    def _name_in_contract(self, tool: DefinedTool, discovered: Mapping[str, Any]) -> str | None:
        """Return the name under which the contract has the same function already, if it does."""
        for name, keys in self._tools.items():
            if "entry" in discovered and keys.get("entry") == discovered["entry"]:
                return name
            if "http" not in discovered and _has_code(keys) and loose_name(name) == loose_name(tool.name):
                return name
        return None

    def _find_or_add_service(self, discovered_name: str) -> str:
        """Return the contract's name for the service that discovery found."""
        service = self._discovered.get("worlds", discovered_name)
        if not self._worlds:
            self._add_worlds(self._discovered.get("worlds"))
            return discovered_name

        of_same_kind = [
            name
            for name, world in self._worlds.items()
            if world.get("kind") == service["kind"] and "responses" not in world
        ]
        if of_same_kind:
            same_command = [name for name in of_same_kind if self._worlds[name].get("run") == service["run"]]
            candidates = same_command or of_same_kind
            return discovered_name if discovered_name in candidates else candidates[0]

        namesakes = [name for name in self._worlds if name.rstrip("_") == discovered_name]
        free_name = discovered_name + "_" * len(namesakes)
        # The service has to use the contract's stores, rather than those that discovery found.
        new_world = {key: value for key, value in service.items() if key != "uses"}
        stores = [name for name, world in self._worlds.items() if world.get("kind") not in _NOT_STORES]
        if stores:
            new_world["uses"] = stores
        self._add_worlds({free_name: new_world})
        return free_name

    def _add_worlds(self, worlds: Mapping[str, Any]) -> None:
        self._worlds |= worlds
        for name, world in worlds.items():
            for key, value in world.items():
                self._put("worlds", name, key, value)
        if "runtime" not in self._contract and self._discovered.get("runtime"):
            self.patch["runtime"] = self._discovered.get("runtime")

    # Schemas

    def _declare(self, tool: DefinedTool) -> None:
        """Give the contract a tool that has a schema and no code."""
        if tool.name not in self._tools:
            for key in _section(self._contract, "tool_defaults"):
                if key in _CODE_KEYS:
                    self._put("tools", tool.name, key, None)
        self._add_or_compare_schema(tool)

    def _add_or_compare_schema(self, tool: DefinedTool) -> None:
        written = self._tools.get(tool.name, {}).get("schema")
        if written is None:
            self._put("tools", tool.name, "schema", tool.schema)
        elif isinstance(written, dict):
            for detail in differences(tool.schema, signature_of(written), "orch.yaml"):
                self._conflict(tool.name, detail)

    def _describe(self, tool: DefinedTool) -> None:
        """Add what the definition knows about a tool that has code."""
        keys = self._tools[tool.name]
        match = self._matches.get(tool.name)
        world = self._worlds.get(keys.get("world", ""), {})
        envelope = ""
        if "http" in keys:
            envelope = match.envelope if match else tool.envelope or ""
            if envelope and _is_whole_message(_section(keys, "example"), tool, envelope):
                self._conflict(
                    tool.name, "its example in orch.yaml is a whole message. Leave only the arguments, and draft again"
                )
                return
            self._wanted_envelopes.setdefault(keys["world"], {})[tool.name] = envelope

        # Where the code gives a schema of its own and the two differ, the code's is the one that can be called.
        code_has_schema = not envelope and ("world" not in keys or "openapi" in world)
        code_differs = match is not None and bool(match.argument_differences)
        keeps_own_schema = world.get("kind") == "mcp" or (code_has_schema and code_differs)
        if "schema" in keys or not keeps_own_schema:
            self._add_or_compare_schema(tool)

        if "http" in keys:
            route = str(keys["http"])
            if not match and tool.path and not _is_same_route(route, tool):
                self._conflict(tool.name, f"the definition calls {tool.method} {tool.path}, and orch.yaml has {route}")
            self.questions += _questions_about_variables(tool, route)
            self.questions += _questions_about_headers(tool, keys["world"], world)

    # Envelopes

    def _add_envelopes(self, world: str, wanted: dict[str, str]) -> None:
        """Give a world the envelope of each of its tools, as a single word if that is the same for all."""
        written = self._worlds.get(world, {}).get("envelope") or {}
        routed = [name for name, keys in self._tools.items() if keys.get("world") == world and "http" in keys]
        current = dict.fromkeys(routed, written) if isinstance(written, str) else written
        # A route that this patch adds was not in the user's mind when they wrote the envelope.
        patched_tools = self.patch.get("tools", {})
        users_own = {name: envelope for name, envelope in current.items() if "http" not in patched_tools.get(name, {})}
        for name, envelope in wanted.items():
            if name in users_own and users_own[name] != envelope:
                self._conflict(name, f"its envelope is {envelope or 'none'}, and orch.yaml has {users_own[name]}")

        merged = {name: envelope for name, envelope in {**wanted, **users_own}.items() if envelope}
        if merged == current:
            return
        distinct = set(merged.values())
        if not written and merged.keys() == set(routed) and len(distinct) == 1:
            self._put("worlds", world, "envelope", distinct.pop())
        else:
            self._put("worlds", world, "envelope", merged)


def _section(mapping: Mapping[str, Any], key: str) -> dict[str, Any]:
    value = mapping.get(key)
    return value if isinstance(value, dict) else {}


def _has_code(keys: Mapping[str, Any]) -> bool:
    return any(key in keys for key in _CODE_KEYS)


def _is_whole_message(example: Mapping[str, Any], tool: DefinedTool, envelope: str) -> bool:
    field = _ENVELOPE_FIELDS[envelope]
    return field in example and field not in tool.schema["properties"]


def _is_same_route(written: str, tool: DefinedTool) -> bool:
    """Compare a contract's `http` with the definition's route, whatever each calls its variables."""

    def shape(route: str) -> str:
        return re.sub(r"\{[^{}]*\}", "{}", route).partition("?")[0].rstrip("/")

    return shape(written) == shape(f"{tool.method} {tool.path}")


def _yaml_key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name) else json.dumps(name)


def _questions_about_variables(tool: DefinedTool, route: str) -> list[Question]:
    questions = []
    for variable in re.findall(r"\{([^{}]+)\}", route):
        if variable in tool.schema["properties"]:
            continue
        question = f"{route} needs {variable}, which is no argument of {tool.name}. Which test value goes there?"
        filled_route = json.dumps(route.replace("{" + variable + "}", "VALUE"))
        fill = f"tools: {{{_yaml_key(tool.name)}: {{http: {filled_route}}}}}"
        questions.append(Question(question, fill, tool.source))
    return questions


def _questions_about_headers(tool: DefinedTool, world_name: str, world: Mapping[str, Any]) -> list[Question]:
    sent_already = {header.lower() for header in _section(world, "headers")}
    questions = []
    for header in tool.webhook.headers:
        if header.lower() in sent_already:
            continue
        question = (
            f"The platform sends the header {header}, whose value was not taken. "
            "If the service checks it, give both the same test value."
        )
        fill = f"worlds: {{{world_name}: {{headers: {{{header}: test}}, env: {{VARIABLE: test}}}}}}"
        questions.append(Question(question, fill, tool.source))
    return questions


def _questions_about_code(tools: Sequence[DefinedTool]) -> list[Question]:
    first = tools[0]
    if first.envelope is None:
        fill = f"tools: {{{_yaml_key(first.name)}: {{entry: MODULE:FUNCTION}}}}"
    else:
        envelope = f", envelope: {first.envelope}" if first.envelope else ""
        fill = (
            f"{{worlds: {{api: {{kind: http_tool, run: COMMAND{envelope}}}}}, "
            f'tools: {{{_yaml_key(first.name)}: {{world: api, http: "{first.method} /PATH"}}}}}}'
        )
    names = ", ".join(tool.name for tool in tools)
    return [
        Question(
            f"These tools are only declared: {names}. Where is their code? Point at it, or draft in its repo.",
            fill,
            first.source,
        ),
        Question(
            "Or does the agent run elsewhere, with tools that orch cannot reach? Then say so.",
            'agents: {NAME: {http: "POST https://HOST/PATH", external: true}}',
            first.source,
        ),
    ]
