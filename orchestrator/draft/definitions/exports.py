"""Find the tools in the vendors' exports. These nest the same few shapes in many ways, so one walk reads them all."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.discover.findings import Question
from orchestrator.errors import InputError

from .literals import COMPUTED
from .schemas import arguments_schema
from .stripping import child_path

# The keys under which the walk looks for tools.
_HOLDERS = (
    *("tools", "functions", "result", "data", "body", "results", "items"),
    *("model", "assistant", "assistants", "squad", "members", "assistantOverrides", "membersOverrides", "tools:append"),
    *("general_tools", "states", "retellLlmData", "conversationFlow", "nodes", "components", "tool", "agent", "llm"),
)
_TOOL_LISTS = ("tools", "functions", "general_tools", "tools:append", "tool")
# The types of tool that the user implements, unlike those that a platform runs itself.
_USERS_TYPES = ("function", "custom", "apiRequest")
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
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


@dataclass(frozen=True)
class Webhook:
    """Where a platform sends a call."""

    url: str = ""
    headers: tuple[str, ...] = ()
    """The names of the headers, without their values."""

    @classmethod
    def of(cls, node: dict[str, Any]) -> "Webhook":
        server = node["server"] if isinstance(node.get("server"), dict) else node
        url = server.get("url") or node.get("serverUrl")
        if not isinstance(url, str) or url == COMPUTED:
            url = ""
        headers = _header_names(server.get("headers"))
        if server.get("secret") or node.get("serverUrlSecret"):
            headers.append("X-Vapi-Secret")
        return cls(url.strip(), tuple(headers))


@dataclass(frozen=True)
class DefinedTool:
    """A tool as a definition describes it."""

    name: str
    schema: dict[str, Any]
    source: str
    webhook: Webhook = field(default_factory=Webhook)
    method: str = "POST"
    envelope: str | None = None
    """How a platform wraps the arguments: `vapi`, `retell`, or empty for not at all. None if no platform calls it."""
    id: str = ""

    @property
    def path(self) -> str:
        """The path of the webhook, with `{name}` for each variable. It is empty if there is no webhook."""
        if not self.webhook.url:
            return ""
        url = re.match(r"(?:\w+://)?[^/?#]*([^?#]*)", self.webhook.url)
        assert url
        return re.sub(r"\{\{\s*([^{}]*?)\s*\}\}", r"{\1}", url[1]) or "/"


@dataclass(frozen=True)
class _Context:
    """What a node inherits from the nodes around it."""

    source: str
    platform: str = ""
    webhook: Webhook = field(default_factory=Webhook)


@dataclass(frozen=True)
class _Link:
    """A mention, by its id, of a part that is exported separately."""

    what: str
    context: _Context


class Definition:
    """The tools of one or more exports."""

    def __init__(self) -> None:
        self.built_in: list[str] = []
        """The names of the tools that the platform runs itself."""
        self._tools: list[DefinedTool] = []
        self._questions: list[Question] = []
        self._ids: set[str] = set()
        self._links: dict[str, _Link] = {}
        self._recognised_nodes = 0

    def read(self, source: str, document: Any) -> bool:
        """Add the tools of a document, and return whether it has a tool or an assistant at all."""
        before = self._recognised_nodes
        self._walk(document, "", "", _Context(source))
        return self._recognised_nodes > before

    def tools(self) -> list[DefinedTool]:
        """Return the tools. One that was exported by itself takes the server of the assistant that lists it."""
        tools = []
        for tool in self._tools:
            if tool.id in self._links and tool.envelope != "":
                assistant = self._links[tool.id].context
                webhook = tool.webhook if tool.webhook.url else assistant.webhook
                tool = replace(tool, webhook=webhook, envelope=assistant.platform)
            tools.append(tool)
        return tools

    def questions(self) -> list[Question]:
        """Return what the exports leave open, which includes each part that they name and do not hold."""
        missing: dict[tuple[str, str], list[str]] = {}
        for linked_id, link in self._links.items():
            if linked_id not in self._ids:
                missing.setdefault((link.what, link.context.source), []).append(linked_id)
        questions = list(self._questions)
        for (what, source), ids in missing.items():
            question = (
                f"The definition names {what} that it does not hold: {', '.join(ids)}. "
                "Export that too, and give it as another --from."
            )
            questions.append(Question(question, where=source))
        return questions

    def _ask(self, question: str, context: _Context) -> None:
        self._questions.append(Question(question, where=context.source))

    def _walk(self, node: Any, path: str, key: str, context: _Context) -> None:
        """`key` is that of the node, or of the list that it is in."""
        if isinstance(node, list):
            for index, item in enumerate(node):
                self._walk(item, child_path(path, index), key, context)
        elif isinstance(node, dict):
            self._walk_mapping(node, path, key, context)
        elif node == COMPUTED and (key in _TOOL_LISTS or not key):
            self._ask(
                f"{path} is computed by the code, which is not run. If it holds tools, save them as JSON.", context
            )

    def _walk_mapping(self, node: dict[str, Any], path: str, key: str, context: _Context) -> None:
        for id_key in ("id", "llm_id", "conversation_flow_id"):
            if node.get(id_key):
                self._ids.add(str(node[id_key]))
        context = replace(context, platform=_platform(node, context.platform))
        if _is_tool(node, key):
            self._recognised_nodes += 1
            self._read_tool(node, path, context)
            return

        if "server" in node or "serverUrl" in node:
            webhook = Webhook.of(node)
            if webhook.url:
                context = replace(context, webhook=webhook)
        self._note_links(node, context)
        if context.platform or isinstance(node.get("tools"), list):
            self._recognised_nodes += 1
        for inner_key, value in node.items():
            if inner_key in _HOLDERS:
                self._walk(value, child_path(path, inner_key), inner_key, context)

    def _note_links(self, node: dict[str, Any], context: _Context) -> None:
        engine = node.get("response_engine")
        holds_its_engine = node.get("retellLlmData") or node.get("conversationFlow")
        if holds_its_engine or not isinstance(engine, dict):
            engine = {}
        context = replace(context, platform=context.platform or "vapi")
        for what, ids in (
            ("tools", node.get("toolIds")),
            ("tools", node.get("toolId")),
            ("assistants", node.get("assistantId")),
            ("an LLM", engine.get("llm_id")),
            ("a conversation flow", engine.get("conversation_flow_id")),
        ):
            if not isinstance(ids, list):
                ids = [ids]
            for linked_id in ids:
                if linked_id and isinstance(linked_id, str):
                    self._links[linked_id[:80]] = _Link(what, context)

    def _read_tool(self, node: dict[str, Any], path: str, context: _Context) -> None:
        tool_type = _tool_type(node)
        function = _function_part(node, tool_type)
        name = function.get("name")
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            name = ""

        if tool_type not in _USERS_TYPES:
            self.built_in.append(name or tool_type[:40])
            if not _BUILT_IN.fullmatch(tool_type[:80]) and _parameters(function):
                problem = f"{path} has arguments, and is left out for its type, {tool_type[:40]}."
                self._ask(f"{problem} Is it a function of yours?", context)
            return

        where = f"{context.source}: {path or 'the tool'}"
        if not name:
            raise InputError(f"{where} has no usable name. Give it a `name` of letters, digits, _ and -.")
        given = node.get("body") if tool_type == "apiRequest" else _parameters(function)
        parameters = _require_schema(given, name, where)
        schema, has_lost_reference = arguments_schema(parameters, function.get("description"), where)
        if has_lost_reference:
            question = f"The schema of {name} has a $ref to something outside it, which is not followed. What is it?"
            self._ask(question, context)

        webhook = Webhook.of(node if "server" in node or "url" in node else function)
        method = str(node.get("method") or "POST").upper()
        if method not in _METHODS:
            method = "POST"
        envelope = _envelope(node, tool_type, method, is_vapi=context.platform == "vapi" or bool(webhook.url))
        if envelope == "vapi" and not webhook.url:
            webhook = context.webhook
        tool_id = str(node.get("id") or "")
        self._tools.append(DefinedTool(name, schema, context.source, webhook, method, envelope, tool_id))


def _header_names(headers: Any) -> list[str]:
    if isinstance(headers, dict):
        headers = headers.get("properties", headers)  # they may be given as a schema
    if not isinstance(headers, dict):
        return []
    return [name for name in headers if re.fullmatch(r"[\w-]+", name) and name.lower() != "content-type"]


def _platform(node: dict[str, Any], inherited: str) -> str:
    if _RETELL_KEYS & node.keys():
        return "retell"
    if inherited:
        return inherited
    # A plain request to a model has `messages` too, and its `model` is a name.
    vapi_keys = _VAPI_KEYS & node.keys()
    if "function" not in node:
        vapi_keys.discard("messages")
    if vapi_keys or isinstance(node.get("model"), dict):
        return "vapi"
    return ""


def _is_tool(node: dict[str, Any], key: str) -> bool:
    if key in _TOOL_LISTS:
        return True
    if key in ("nodes", "states") or any(tool_list in node for tool_list in _TOOL_LISTS):
        return False
    if isinstance(node.get("function"), dict) or node.keys() == {"name", "description"}:
        return True
    if "name" in node and any(parameters in node for parameters in _PARAMETERS):
        return True
    if "type" in node and "orgId" in node:  # a Vapi tool of any type, exported by itself
        return True
    tool_type = str(node.get("type"))
    return tool_type in _USERS_TYPES or bool(_BUILT_IN.fullmatch(tool_type[:80]))


def _tool_type(node: dict[str, Any]) -> str:
    given = str(node.get("type") or "function").strip()
    for known in _USERS_TYPES:
        if known.lower() == given.lower():
            return known
    return given


def _function_part(node: dict[str, Any], tool_type: str) -> dict[str, Any]:
    """Return the mapping that has the tool's name and description, which some formats nest."""
    if tool_type == "apiRequest" and node.get("name"):
        return node
    for key in ("function", "custom"):
        nested = node.get(key)
        if isinstance(nested, dict):
            return nested
    return node


def _parameters(function: dict[str, Any]) -> Any:
    for key in _PARAMETERS:
        if function.get(key):
            return function[key]
    return None


def _require_schema(parameters: Any, name: str, where: str) -> dict[str, Any]:
    if isinstance(parameters, str):
        with suppress(ValueError, RecursionError):
            parameters = json.loads(parameters)
    if not parameters:
        return {}
    if not isinstance(parameters, dict) or not isinstance(parameters.get("properties") or {}, dict):
        raise InputError(
            f"{where}: the arguments of {name} are not a JSON Schema that is written out. "
            'Give them as {"type": "object", "properties": {…}}.'
        )
    return parameters


def _envelope(node: dict[str, Any], tool_type: str, method: str, is_vapi: bool) -> str | None:
    if tool_type == "apiRequest":
        return ""
    if tool_type == "custom" and "url" in node:
        is_unwrapped = node.get("args_at_root") or method in ("GET", "DELETE")
        return "" if is_unwrapped else "retell"
    return "vapi" if is_vapi else None
