"""How an agent's function or route takes the message, and what else it has to be given."""

import ast
import re
from dataclasses import dataclass

from ..findings import Keys
from ..flow.evaluate import Flow
from ..flow.scopes import Parameter, Scope, last_name
from ..injection import inject
from ..routes import Route
from ..wiring import RequiredArgument, Wiring
from ..worlds.server_commands import web_command
from ..worlds.services import Services

_MESSAGE = re.compile(
    r"(user_?|customer_|new_)?(message|msg|input|query|question|prompt|request|text|task|instruction|utterance)(_text)?"
)
_SESSION = re.compile(r"(?i)(session|conversation|thread|chat)_?id")
_HISTORY = re.compile(r"(chat_|conversation_|message_)?history")

_BodyFields = dict[str, ast.AnnAssign | None]
"""The fields of a request's body, each with its declaration if the body has a model."""


@dataclass(frozen=True)
class ChatRoute:
    """A route that takes a message in its body."""

    route: Route
    fields: _BodyFields
    message: str


def message_parameter(function: Scope) -> str | None:
    """Return the name of the parameter that takes the message, if exactly one seems to."""
    names = [
        parameter.name
        for parameter in function.given
        if _MESSAGE.fullmatch(parameter.name) and _may_be_text(parameter.annotation)
    ]
    return names[0] if len(names) == 1 else None


def inject_for_agent(wiring: Wiring, target: Scope, ask: bool, message: str | None = None) -> Keys | None:
    """Return the `inject` of a function, a factory or a class. Without `ask`, return None unless it is settled."""
    found: Keys = {}
    for required in wiring.required(target):
        name = required.name
        opening = _opening_value(required)
        if opening:
            found[name] = opening
            continue
        if name == message:
            continue
        if name not in wiring.draft.get("vars"):
            supplied = inject(wiring, target, [name], ask=ask)
            if supplied is None:
                return None
            found |= supplied
            if name in supplied:
                continue
        # Only a factory is given vars by their names, so a function that takes the message has them injected.
        if message and name in wiring.draft.get("vars"):
            found[name] = {"value": f"${{{name}}}"}
    return found


def chat_route(flow: Flow, route: Route) -> ChatRoute | None:
    """Return how a route takes the message, or None if it takes none."""
    fields = _body_fields(flow, route.handler)
    messages = [name for name in fields if _MESSAGE.fullmatch(name) or name in ("messages", "content")]
    if not messages or "{" in route.path:
        return None
    message = messages[0]
    declaration = fields[message]
    if message == "messages" and declaration and _may_be_text(declaration.annotation):
        return None  # It is declared as text, but a field of this name would be sent the whole history.
    return ChatRoute(route, fields, message)


def route_keys(wiring: Wiring, services: Services, chat: ChatRoute) -> Keys:
    """Return the keys of an agent that is a route, and ask about what the source does not settle."""
    draft = wiring.draft
    route = chat.route
    session = _session_field(chat)
    args: Keys = {}
    for name, declaration in chat.fields.items():
        if name in (chat.message, session) or declaration is None or not _is_required(declaration):
            continue
        if _HISTORY.fullmatch(name):
            args[name] = []
            continue
        args[name] = f"${{{name}}}"
        if name not in draft.get("vars"):
            stand_in = 1 if last_name(declaration.annotation) == "int" else "1"
            draft.put(("vars", name), stand_in, route.where, "a stand-in value")
            draft.ask(f"Which {name} should {route} get?", f"vars: {{{name}: …}}", route.where)
    if route.guarded:
        fill = f"agents: {{{route.handler.name}: {{headers: {{Authorization: Bearer TOKEN}}}}}}"
        draft.ask(f"{route} seems to want a signed-in caller. Which header lets one in?", fill, route.where)

    world = services.worlds.get(route.app)
    if world and draft.get("worlds", world, "kind") == "http_tool":
        server = {"world": world}
    else:
        server = {"run": web_command(wiring, route.app)}
    return {"http": str(route), **server, "message": chat.message, "session": session, "args": args}


def _may_be_text(annotation: ast.expr | None) -> bool:
    return annotation is None or bool(re.fullmatch(r"(Optional\[)?str\b.*", ast.unparse(annotation)))


def _opening_value(required: RequiredArgument) -> Keys | None:
    """Return what to inject for an argument that any new conversation can start with."""
    if _SESSION.fullmatch(required.name):
        annotation = ast.unparse(required.annotation) if required.annotation else ""
        if re.search("None|Optional", annotation):
            return {"value": None}
        if annotation == "int":
            return {"value": 1}
        return {"value": "1"}
    if _HISTORY.fullmatch(required.name):
        return {"value": []}
    if required.name == "checkpointer":
        return {"value": None}
    return None


def _body_fields(flow: Flow, handler: Scope) -> _BodyFields:
    for parameter in handler.given:
        if _is_dependency(parameter):
            continue
        models = flow.annotated_classes(parameter.annotation, handler.outer)
        if models:
            return {name: field.node for name, field in flow.members.fields(models[0]).items()}
    # With no model, the fields are the keys that the handler looks up.
    keys = [call.args[0] for call in handler.calls if last_name(call) == "get" and call.args]
    keys += [node.slice for node in handler.nodes if isinstance(node, ast.Subscript)]
    return {key.value: None for key in keys if isinstance(key, ast.Constant) and isinstance(key.value, str)}


def _is_dependency(parameter: Parameter) -> bool:
    if parameter.default and last_name(parameter.default) == "Depends":
        return True
    return "Depends" in ast.dump(parameter.node)


def _is_required(field: ast.AnnAssign) -> bool:
    value = field.value
    if not (isinstance(value, ast.Call) and last_name(value) == "Field"):
        return value is None
    if any(keyword.arg and keyword.arg.startswith("default") for keyword in value.keywords):
        return False
    return not value.args or getattr(value.args[0], "value", None) is ...


def _session_field(chat: ChatRoute) -> str | None:
    """Return the field that names the conversation, unless the route's model says that it can do without."""
    for name, declaration in chat.fields.items():
        if _SESSION.fullmatch(name) and (declaration is None or _is_required(declaration)):
            return name
    return None
