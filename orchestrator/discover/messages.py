"""How an agent's function or route takes the message, and what else it has to be given."""

import ast
import re
from collections.abc import Callable
from typing import Any

from .flow.scopes import Scope, last_name
from .flow.values import Class
from .routes import Route
from .services import Services
from .wiring import Wiring

_MESSAGE = re.compile(
    r"(user_?|customer_|new_)?(message|msg|input|query|question|prompt|request|text|task|instruction|utterance)(_text)?"
)
_SESSION = re.compile(r"(?i)(session|conversation|thread|chat)_?id")
_HISTORY = re.compile(r"(chat_|conversation_|message_)?history")


def _is_text(annotation: ast.expr | None) -> bool:
    return annotation is None or bool(re.fullmatch(r"(Optional\[)?str\b.*", ast.unparse(annotation)))


def message_of(function: Scope) -> str | None:
    names = [one.arg for one, _ in function.given if _MESSAGE.fullmatch(one.arg) and _is_text(one.annotation)]
    return names[0] if len(names) == 1 else None


def _customary(name: str, annotation: ast.expr | None) -> dict[str, Any] | None:
    """What any new conversation can start with."""
    written = ast.unparse(annotation) if annotation else ""
    if _SESSION.fullmatch(name):
        return {"value": None if re.search("None|Optional", written) else 1 if written == "int" else "1"}
    if _HISTORY.fullmatch(name):
        return {"value": []}
    return {"value": None} if name == "checkpointer" else None


def supplied(wiring: Wiring, target: Scope, ask: bool, message: str | None = None) -> dict[str, Any] | None:
    """The `inject` of a function, factory or class. Without `ask`, None unless the source settles it."""
    found: dict[str, Any] = {}
    for name, annotation, *_ in wiring.required(target):
        if value := _customary(name, annotation):
            found[name] = value
        elif name != message:
            made = {} if name in wiring.draft.get("vars") else wiring.inject(target, [name], ask)
            if made is None:
                return None
            found |= made
            if message and name not in made and name in wiring.draft.get("vars"):  # only a factory is given vars
                found[name] = {"value": f"${{{name}}}"}
    return found


def _fields(wiring: Wiring, handler: Scope) -> dict[str, ast.AnnAssign | None]:
    """Those of a request's body, each with its declaration if it has a model."""
    for parameter, default in handler.given:
        is_made = "Depends" in ast.dump(parameter) or (default and last_name(default) == "Depends")
        for one in [] if is_made else wiring.flow.annotated(parameter.annotation, handler.parent or handler):
            if isinstance(one, Class):
                return {name: node for name, (node, _) in wiring.flow.members.fields(one.scope).items()}
    keys = [call.args[0] for call in handler.calls if last_name(call) == "get" and call.args]
    keys += [node.slice for node in handler.nodes if isinstance(node, ast.Subscript)]
    return {key.value: None for key in keys if isinstance(key, ast.Constant) and isinstance(key.value, str)}


def _is_required(field: ast.AnnAssign) -> bool:
    value = field.value
    if isinstance(value, ast.Call) and last_name(value) == "Field":
        has_default = any((one.arg or "").startswith("default") for one in value.keywords)
        return not has_default and (not value.args or getattr(value.args[0], "value", None) is ...)
    return value is None


def route_keys(wiring: Wiring, services: Services, route: Route) -> Callable[[], dict[str, Any]] | None:
    """None for a route that takes no message."""
    draft, fields = wiring.draft, _fields(wiring, route.handler)
    message = next((name for name in fields if _MESSAGE.fullmatch(name) or name in ("messages", "content")), None)
    declared = fields.get(message or "")
    if message == "messages" and declared and _is_text(declared.annotation):  # it would be sent the whole history
        return None
    if message is None or "{" in route.path:
        return None

    def keys() -> dict[str, Any]:
        needed = {name: one for name, one in fields.items() if one and _is_required(one) and name != message}
        session = next(
            (name for name in fields if _SESSION.fullmatch(name) and (name in needed or not fields[name])), None
        )
        args = {name: [] if _HISTORY.fullmatch(name) else f"${{{name}}}" for name in needed if name != session}
        for name in (name for name in args if args[name] and name not in draft.get("vars")):
            draft.put(
                ("vars", name),
                1 if last_name(needed[name].annotation) == "int" else "1",
                route.where,
                "a stand-in value",
            )
            draft.ask(f"Which {name} should {route} get?", f"vars: {{{name}: …}}", route.where)
        if route.guarded:
            fill = f"agents: {{{route.handler.name}: {{headers: {{Authorization: Bearer TOKEN}}}}}}"
            draft.ask(f"{route} seems to want a signed-in caller. Which header lets one in?", fill, route.where)
        world = services.worlds.get(route.app)
        is_service = world and draft.get("worlds", world, "kind") == "http_tool"
        server = {"world": world} if is_service else {"run": services.command(route.app)}
        return {"http": str(route), **server, "message": message, "session": session, "args": args}

    return keys
