"""What a contract gains from a definition. Keys are only added: what is written there stays."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.discover.findings import Draft, Question
from orchestrator.draft.editing import Whole
from orchestrator.draft.results import Conflict

from .arguments import declared, differences
from .formats import Defined
from .matching import Match, plain

_WAYS_IN = ("entry", "from", "dispatch", "world")
_ENVELOPE_FIELDS = {"vapi": "message", "retell": "args"}


def section(contract: Mapping[str, Any], key: str) -> dict[str, Any]:
    value = contract.get(key)
    return value if isinstance(value, dict) else {}


def tools_in(contract: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each with the keys that it has by default."""
    found = {}
    for name, written in section(contract, "tools").items():
        own = {"entry": written} if isinstance(written, str) else written if isinstance(written, dict) else {}
        replaced = [*_WAYS_IN, *(("inject", "schema") if "world" in own else ())] if own.keys() & _WAYS_IN else []
        keys = {**{k: v for k, v in section(contract, "tool_defaults").items() if k not in replaced}, **own}
        found[name] = {key: value for key, value in keys.items() if value is not None}
    return found


def _is_reached(keys: Mapping[str, Any]) -> bool:
    return any(key in keys for key in _WAYS_IN)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name) else json.dumps(name)


class Merger:
    def __init__(self, contract: Mapping[str, Any], draft: Draft, matches: Mapping[str, Match]) -> None:
        self._contract, self._draft, self._matches = contract, draft, matches
        self._written, self._found = tools_in(contract), tools_in(draft.contract)
        self._worlds = {name: one for name, one in section(contract, "worlds").items() if isinstance(one, dict)}
        self._envelopes: dict[str, dict[str, str]] = {}
        self.patch: dict[str, Any] = {}
        self.conflicts: list[Conflict] = []
        self.questions: list[Question] = []

    def merge(self, defined: Sequence[Defined], beside_code: bool) -> None:
        agents = section(self._contract, "agents").values()
        external = any(isinstance(one, dict) and one.get("external") for one in agents)
        alone = not self._matches and not any(map(_is_reached, self._written.values()))
        bare = []
        for tool in defined:
            keys = self._written.get(tool.name, {})
            if _is_reached(keys) or self._reach(tool):
                self._describe(tool)
            elif tool.name in self._matches:
                continue
            elif alone or external or tool.name in self._written:
                self._declare(tool)
                bare.append(tool)
                if beside_code and not external:
                    self._say(tool, "nothing in the repo was found to implement it")
            else:
                sent = f" (it is sent to {tool.method} {tool.path})" if tool.path else ""
                self._say(tool, f"nothing in the repo was found to implement it{sent}, so it is left out")
        for world, envelopes in self._envelopes.items():
            self._wrap(world, envelopes)
        if bare and not external:
            self._ask_for_code(bare)

    def _say(self, tool: Defined, detail: str) -> None:
        self.conflicts.append(Conflict(tool.name, detail))

    def _put(self, part: str, name: str, key: str, value: Any) -> None:
        self.patch.setdefault(part, {}).setdefault(name, {})[key] = Whole(value)

    def _reach(self, tool: Defined) -> bool:
        """Gives it the way in that discovery found, if the contract has none."""
        if tool.name not in self._matches or tool.name not in self._found:
            return False
        keys = dict(self._found[tool.name])
        for other, written in self._written.items():
            is_same = "entry" in keys and written.get("entry") == keys["entry"]
            if is_same or (_is_reached(written) and "http" not in keys and plain(other) == plain(tool.name)):
                self._say(tool, f"orch.yaml has it as {other}. Rename it there and in the scenarios")
                return False
        if "world" in keys:
            keys["world"] = self._world(keys["world"])
        elif not self._worlds:
            self._adopt(self._draft.get("worlds"))
        for key in keys.keys() & self._written.get(tool.name, {}).keys():
            del keys[key]
        for key, value in keys.items():
            self._put("tools", tool.name, key, value)
        self._written[tool.name] = {**self._written.get(tool.name, {}), **keys}
        return True

    def _world(self, found: str) -> str:
        """The contract's name for the service that discovery found."""
        wanted = self._draft.get("worlds", found)
        alike = [n for n, one in self._worlds.items() if one.get("kind") == wanted["kind"] and "responses" not in one]
        if alike:
            return min(alike, key=lambda name: (self._worlds[name].get("run") != wanted["run"], name != found))
        if not self._worlds:
            self._adopt(self._draft.get("worlds"))
            return found
        name = found + "_" * sum(one.rstrip("_") == found for one in self._worlds)
        behind = [
            name for name, one in self._worlds.items() if one.get("kind") not in ("http_tool", "mcp", "in_process")
        ]
        own = {key: value for key, value in wanted.items() if key != "uses"}
        self._adopt({name: {**own, **({"uses": behind} if behind else {})}})
        return name

    def _adopt(self, worlds: Mapping[str, Any]) -> None:
        self._worlds |= worlds
        for name, world in worlds.items():
            for key, value in world.items():
                self._put("worlds", name, key, value)
        if "runtime" not in self._contract and self._draft.get("runtime"):
            self.patch["runtime"] = self._draft.get("runtime")

    def _declare(self, tool: Defined) -> None:
        if tool.name not in self._written:
            for key in section(self._contract, "tool_defaults").keys() & _WAYS_IN:
                self._put("tools", tool.name, key, None)
        self._give_schema(tool)

    def _give_schema(self, tool: Defined) -> None:
        written = self._written.get(tool.name, {}).get("schema")
        if written is None:
            self._put("tools", tool.name, "schema", tool.schema)
        elif isinstance(written, dict):
            for detail in differences(declared(tool.schema), declared(written), "orch.yaml"):
                self._say(tool, detail)

    def _describe(self, tool: Defined) -> None:
        keys, match = self._written[tool.name], self._matches.get(tool.name)
        world = self._worlds.get(keys.get("world", ""), {})
        envelope = (match.envelope if match else tool.envelope or "") if "http" in keys else ""
        if envelope and _ENVELOPE_FIELDS[envelope] in section(keys, "example").keys() - tool.schema["properties"]:
            self._say(tool, "its example in orch.yaml is a whole message. Leave only the arguments, and draft again")
            return
        if "http" in keys:
            self._envelopes.setdefault(keys["world"], {})[tool.name] = envelope
        # Where the code gives a schema of its own and the two differ, the code's is the one that can be called.
        has_own = not envelope and ("world" not in keys or "openapi" in world)
        if "schema" in keys or (world.get("kind") != "mcp" and not (has_own and match and not match.agrees)):
            self._give_schema(tool)
        if "http" in keys:
            self._check_route(tool, keys, world, match)

    def _check_route(self, tool: Defined, keys: dict[str, Any], world: dict[str, Any], match: Match | None) -> None:
        route, name = str(keys["http"]), keys["world"]
        shape = re.sub(r"\{[^{}]*\}", "{}", f"{route}\n{tool.method} {tool.path}").split("\n")
        if not match and tool.path and shape[0].partition("?")[0].rstrip("/") != shape[1].rstrip("/"):
            self._say(tool, f"the definition calls {tool.method} {tool.path}, and orch.yaml has {route}")
        for variable in (one for one in re.findall(r"\{([^{}]+)\}", route) if one not in tool.schema["properties"]):
            question = f"{route} needs {variable}, which is no argument of {tool.name}. Which test value goes there?"
            filled = json.dumps(route.replace(f"{{{variable}}}", "VALUE"))
            fill = f"tools: {{{_key(tool.name)}: {{http: {filled}}}}}"
            self.questions.append(Question(question, fill, tool.source))
        given = {header.lower() for header in section(world, "headers")}
        for header in (one for one in tool.hook.headers if one.lower() not in given):
            question = (
                f"The platform sends the header {header}, whose value was not taken. "
                "If the service checks it, give both the same test value."
            )
            fill = f"worlds: {{{name}: {{headers: {{{header}: test}}, env: {{VARIABLE: test}}}}}}"
            self.questions.append(Question(question, fill, tool.source))

    def _wrap(self, world: str, wanted: dict[str, str]) -> None:
        written = self._worlds.get(world, {}).get("envelope") or {}
        routed = [name for name, keys in self._written.items() if keys.get("world") == world and "http" in keys]
        now = dict.fromkeys(routed, written) if isinstance(written, str) else written
        given = {name: one for name, one in now.items() if "http" not in self.patch.get("tools", {}).get(name, {})}
        for name in (one for one in wanted if given.get(one, wanted[one]) != wanted[one]):
            self.conflicts.append(
                Conflict(name, f"its envelope is {wanted[name] or 'none'}, and orch.yaml has {given[name]}")
            )
        new = {name: one for name, one in {**wanted, **given}.items() if one}
        if new != now:
            is_uniform = not written and set(routed) == new.keys() and len(set(new.values())) == 1
            self._put("worlds", world, "envelope", next(iter(new.values())) if is_uniform else new)

    def _ask_for_code(self, tools: Sequence[Defined]) -> None:
        first, names = tools[0], ", ".join(one.name for one in tools)
        if first.envelope is None:
            fill = f"tools: {{{_key(first.name)}: {{entry: MODULE:FUNCTION}}}}"
        else:
            envelope = f", envelope: {first.envelope}" * bool(first.envelope)
            fill = (
                f"{{worlds: {{api: {{kind: http_tool, run: COMMAND{envelope}}}}}, "
                f'tools: {{{_key(first.name)}: {{world: api, http: "{first.method} /PATH"}}}}}}'
            )
        self.questions += [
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
