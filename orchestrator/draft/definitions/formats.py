"""The tools in the vendors' exports. These nest the same few shapes in many ways, so one walk reads them all."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.discover.findings import Question
from orchestrator.errors import InputError

from .literals import COMPUTED
from .schemas import arguments_schema
from .stripping import step

_HOLDERS = (
    *("tools", "functions", "result", "data", "body", "results", "items"),
    *("model", "assistant", "assistants", "squad", "members", "assistantOverrides", "membersOverrides", "tools:append"),
    *("general_tools", "states", "retellLlmData", "conversationFlow", "nodes", "components", "tool", "agent", "llm"),
)
_TOOL_LISTS = ("tools", "functions", "general_tools", "tools:append", "tool")
_OWN = ("function", "custom", "apiRequest")
_PARAMETERS = ("parameters", "input_schema", "inputSchema")
_VAPI_KEYS = {"server", "serverUrl", "async", "orgId", "firstMessage", "transcriber", "toolIds", "members", "messages"}
_RETELL_KEYS = {
    "general_tools",
    "general_prompt",
    "response_engine",
    "start_node_id",
    "voice_id",
    "speak_after_execution",
}
_BUILT_IN = re.compile(
    r"(end|transfer)_?[cC]all|dtmf|press_digit|voicemail|handoff|sms|query|mcp|(web|file)_search.*|code_\w+|\w+_20\d{6}"
)
_NAME = re.compile(r"[^\W\d][\w.:/-]{0,127}|\d[\w.-]{0,127}")


@dataclass(frozen=True)
class Hook:
    """Where a platform sends a call."""

    url: str = ""
    headers: tuple[str, ...] = ()
    """Only their names."""

    @classmethod
    def of(cls, node: dict[str, Any]) -> "Hook":
        server = node["server"] if isinstance(node.get("server"), dict) else node
        url, headers = server.get("url") or node.get("serverUrl"), server.get("headers")
        headers = headers.get("properties", headers) if isinstance(headers, dict) else {}
        names = [one for one in headers if re.fullmatch(r"[\w-]+", one)] if isinstance(headers, dict) else []
        names += ["X-Vapi-Secret"] * bool(server.get("secret") or node.get("serverUrlSecret"))
        usable = isinstance(url, str) and url != COMPUTED
        return cls(str(url).strip() if usable else "", tuple(one for one in names if one.lower() != "content-type"))


@dataclass(frozen=True)
class Defined:
    name: str
    schema: dict[str, Any]
    source: str
    hook: Hook = field(default_factory=Hook)
    method: str = "POST"
    envelope: str | None = None
    """Empty for plain arguments, and None if no platform calls it."""
    id: str = ""

    @property
    def path(self) -> str:
        """With `{name}` for each variable."""
        found = re.match(r"(?:\w+://)?[^/?#]*([^?#]*)", self.hook.url)
        path = re.sub(r"\{\{\s*([^{}]*?)\s*\}\}", r"{\1}", found[1] if found else "")
        return path or "/" * bool(self.hook.url)


@dataclass(frozen=True)
class _Within:
    source: str
    platform: str = ""
    hook: Hook = field(default_factory=Hook)


class Definition:
    def __init__(self) -> None:
        self.built_in: list[str] = []
        self.recognised = 0
        self._tools: list[Defined] = []
        self._questions: list[Question] = []
        self._ids: set[str] = set()
        self._wanted: dict[str, tuple[str, _Within]] = {}

    def read(self, source: str, document: Any) -> None:
        self._walk(document, "", "", _Within(source))

    def tools(self) -> list[Defined]:
        """A tool that was exported by itself takes the server of the assistant that lists it."""

        def placed(tool: Defined) -> Defined:
            if tool.id not in self._wanted or tool.envelope == "":
                return tool
            within = self._wanted[tool.id][1]
            return replace(tool, hook=tool.hook if tool.hook.url else within.hook, envelope=within.platform)

        return list(map(placed, self._tools))

    def questions(self) -> list[Question]:
        missing: dict[tuple[str, str], list[str]] = {}
        for wanted, (what, within) in self._wanted.items():
            if wanted not in self._ids:
                missing.setdefault((what, within.source), []).append(wanted)
        asked = "The definition names {} that it does not hold: {}. Export that too, and give it as another --from."
        return self._questions + [
            Question(asked.format(what, ", ".join(ids)), where=source) for (what, source), ids in missing.items()
        ]

    def _walk(self, node: Any, path: str, key: str, within: _Within) -> None:
        if isinstance(node, list):
            for index, one in enumerate(node):
                self._walk(one, step(path, index), key, within)
        elif node == COMPUTED and (key in _TOOL_LISTS or not key):
            question = f"{path} is computed by the code, which is not run. If it holds tools, save them as JSON."
            self._questions.append(Question(question, where=within.source))
        elif isinstance(node, dict):
            self._ids |= {str(node[one]) for one in ("id", "llm_id", "conversation_flow_id") if node.get(one)}
            platform = "retell" if _RETELL_KEYS & node.keys() else within.platform or _vapi(node)
            if _is_tool(node, key):
                self._tool(node, path, replace(within, platform=platform))
                return
            hook = Hook.of(node) if {"server", "serverUrl"} & node.keys() else Hook()
            within = _Within(within.source, platform, hook if hook.url else within.hook)
            self._note_wanted(node, within)
            self.recognised += bool(platform) or isinstance(node.get("tools"), list)
            for holder in (one for one in node if one in _HOLDERS):
                self._walk(node[holder], step(path, holder), holder, within)

    def _note_wanted(self, node: dict[str, Any], within: _Within) -> None:
        engine = node["response_engine"] if isinstance(node.get("response_engine"), dict) else {}
        engine = {} if node.get("retellLlmData") or node.get("conversationFlow") else engine
        for what, ids in (
            ("tools", node.get("toolIds")),
            ("tools", node.get("toolId")),
            ("assistants", node.get("assistantId")),
            ("an LLM", engine.get("llm_id")),
            ("a conversation flow", engine.get("conversation_flow_id")),
        ):
            for one in ids if isinstance(ids, list) else [ids]:
                if one and isinstance(one, str):
                    self._wanted[one[:80]] = what, replace(within, platform=within.platform or "vapi")

    def _tool(self, node: dict[str, Any], path: str, within: _Within) -> None:
        self.recognised += 1
        kind, where = str(node.get("type") or "function").strip(), f"{within.source}: {path or 'the tool'}"
        kind = next((one for one in _OWN if one.lower() == kind.lower()), kind)
        inner = next((node[key] for key in ("function", "custom") if isinstance(node.get(key), dict)), node)
        inner = node if kind == "apiRequest" and node.get("name") else inner
        name = inner.get("name")
        if kind not in _OWN:
            if not _BUILT_IN.fullmatch(kind[:80]) and any(map(inner.get, _PARAMETERS)):
                question = (
                    f"{path} has arguments, and is left out for its type, {kind[:40]}. Is it a function of yours?"
                )
                self._questions.append(Question(question, where=within.source))
            self.built_in.append(name if isinstance(name, str) and _NAME.fullmatch(name) else kind[:40])
            return
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InputError(f"{where} has no usable name. Give it a `name` of letters, digits, _ and -.")
        given = [node.get("body")] if kind == "apiRequest" else map(inner.get, _PARAMETERS)
        parameters: Any = next(filter(None, given), {})
        with suppress(TypeError, ValueError, RecursionError):
            parameters = json.loads(parameters)
        if not isinstance(parameters or {}, dict) or not isinstance((parameters or {}).get("properties") or {}, dict):
            raise InputError(
                f"{where}: the arguments of {name} are not a JSON Schema that is written out. "
                'Give them as {"type": "object", "properties": {…}}.'
            )
        schema, lost = arguments_schema(parameters or {}, inner.get("description"), where)
        if lost:
            question = f"The schema of {name} has a $ref to something outside it, which is not followed. What is it?"
            self._questions.append(Question(question, where=within.source))
        own = Hook.of(node if "server" in node or "url" in node else inner)
        method, envelope = str(node.get("method") or "POST").upper(), None
        if kind == "apiRequest":
            envelope = ""
        elif kind == "custom" and "url" in node:
            envelope = "" if node.get("args_at_root") or method in ("GET", "DELETE") else "retell"
        elif within.platform == "vapi" or own.url:
            envelope = "vapi"
        hook = own if own.url or envelope != "vapi" else within.hook
        method = method if method in ("GET", "POST", "PUT", "PATCH", "DELETE") else "POST"
        self._tools.append(Defined(name, schema, within.source, hook, method, envelope, str(node.get("id") or "")))


def _vapi(node: dict[str, Any]) -> str:
    """A request to a model has `messages` too, and its `model` is a name."""
    own = _VAPI_KEYS - ({"messages"} if "function" not in node else set())
    return "vapi" if own & node.keys() or isinstance(node.get("model"), dict) else ""


def _is_tool(node: dict[str, Any], key: str) -> bool:
    if key in _TOOL_LISTS:
        return True
    if key in ("nodes", "states") or any(one in node for one in _TOOL_LISTS):
        return False
    kind = str(node.get("type"))
    shaped = isinstance(node.get("function"), dict) or ("name" in node and any(one in node for one in _PARAMETERS))
    typed = kind in _OWN or _BUILT_IN.fullmatch(kind[:80])
    return bool(shaped or typed or ("type" in node and "orgId" in node) or node.keys() == {"name", "description"})
