"""The variables that the agent reads, and placeholders for those that it cannot be imported without."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from orchestrator.contract.load import read_env
from orchestrator.errors import InputError

from .flow.evaluate import Flow
from .flow.scopes import Scope, last_name
from .flow.source import Module, Source, Where
from .flow.values import Class, Setting
from .found import Draft
from .layout import line_of, text_of
from .providers import write_providers
from .vocabulary import Vocabulary

_EXAMPLES = (".env.example", ".env.sample", ".env.template", ".env.dist", "sample.env", "example.env", "env.example")
_SECRET = re.compile(r"KEY|SECRET|TOKEN(?!S)|PASSW|CREDENTIAL")
_MODEL = re.compile(
    r"OPENAI|ANTHROPIC|CLAUDE|GOOGLE_API|GEMINI|GROQ|OPENROUTER|MISTRAL|DEEPSEEK|TOGETHER|COHERE|LLM|MODEL"
)
_PROVIDERS = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "groq": "GROQ_API_KEY"}
_PROVIDERS |= {"google-gla": "GOOGLE_API_KEY", "google": "GOOGLE_API_KEY", "openrouter": "OPENROUTER_API_KEY"}


def example_values(source: Source, root: PurePosixPath) -> dict[str, tuple[str, Where]]:
    """From the files that are committed as examples. A real .env is never read."""
    values: dict[str, tuple[str, Where]] = {}
    for path in source.files:
        if path.name in _EXAMPLES and path.parent in (root, *root.parents):
            with suppress(InputError):
                values |= {name: (value, Where(str(path))) for name, value in read_env(source.repo / path).items()}
    return values


def _reads(flow: Flow, scope: Scope) -> Iterator[tuple[Setting, str]]:
    """Each with its type, as far as the source says."""
    if isinstance(scope.node, ast.ClassDef) and flow.members.is_settings(scope):
        for name, (field, at) in flow.members.fields(scope).items():
            if (
                not any(isinstance(one, Class) for one in flow.annotated(field.annotation, at))
                and name != "model_config"
            ):
                yield from (
                    (text.settings[0], ast.unparse(field.annotation)) for text in flow.members.setting(scope, name)
                )
    numbers = {id(call.args[0]) for call in scope.calls if call.args and last_name(call) in ("int", "float")}
    either = [node for node in scope.nodes if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or)]
    defaulted = {id(node.values[0]): node for node in either}
    for node in scope.nodes:
        is_read = isinstance(node, ast.Call) or (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load))
        if is_read and re.search("env|config|^get$|require", last_name(node), re.IGNORECASE):
            for text in flow.texts(defaulted.get(id(node), node), scope):
                yield from ((one, "int" * (id(node) in numbers)) for one in text.settings)


def settings_read(flow: Flow, modules: Sequence[Module]) -> dict[str, tuple[Setting, str]]:
    found: dict[str, tuple[Setting, str]] = {}
    for scope in (scope for module in modules for scope in flow.tops[module].walk()):
        for setting, kind in _reads(flow, scope):
            if setting.name not in found or setting.required:
                found[setting.name] = setting, kind
    return found


def _insisted_on(flow: Flow, modules: Sequence[Module]) -> set[str]:
    """The variables in the test of an `if` that raises or exits, or of an `assert`."""
    names = set()
    for scope in (scope for module in modules for scope in flow.tops[module].walk()):
        for node in scope.nodes:
            stops = isinstance(node, ast.If) and any(
                isinstance(one, ast.Raise) or last_name(getattr(one, "value", one)) == "exit" for one in node.body
            )
            for part in (
                ast.walk(node.test)
                if isinstance(node, ast.If | ast.Assert) and (stops or isinstance(node, ast.Assert))
                else ()
            ):
                if isinstance(part, ast.Name | ast.Attribute | ast.Call):
                    names |= {one.name for text in flow.texts(part, scope) for one in text.settings}
    return names


def _implied(flow: Flow, words: Vocabulary, modules: Sequence[Module]) -> Iterator[tuple[str, Where]]:
    """Keys that a client reads by itself, or that a model's name such as "openai:gpt-4o" calls for."""
    for module in modules:
        for name, node in (one for one in flow.source.imports(module) if isinstance(one[0], str)):
            yield from (
                (key, module.at(node)) for start, key in words.keys.items() if f"{name}.".startswith(f"{start}.")
            )
        for constant in module.nodes:
            if isinstance(constant, ast.Constant) and (
                match := re.fullmatch(r"([a-z-]+?)(?:-responses|-chat)?:[a-z][\w./-]+", str(constant.value))
            ):
                yield from [(_PROVIDERS[match[1]], module.at(constant))] if match[1] in _PROVIDERS else ()


def _stand_in(name: str, kind: str) -> str:
    if re.search(r"\b(int|float)\b", kind) or name.endswith("PORT"):
        return "1"
    if "bool" in kind:
        return "false"
    if re.search("URL|URI|ENDPOINT", name + kind.upper()):
        return "https://placeholder.invalid"
    return "placeholder@example.com" if "EMAIL" in name else "placeholder"


def _django(source: Source, draft: Draft) -> None:
    """manage.py names the settings, and the tools are imported without it."""
    root = PurePosixPath(draft.get("runtime", "root") or ".")
    for path in (path for path in source.files if path == root / "manage.py"):
        text = text_of(source, path)
        if match := re.search(r"""DJANGO_SETTINGS_MODULE["']\]?\s*[,=]\s*["']([\w.]+)""", text):
            where = Where(str(path), line_of(text, match.start()))
            draft.put(("runtime", "env", "DJANGO_SETTINGS_MODULE"), match[1], where)


def write_settings(
    flow: Flow, words: Vocabulary, modules: Sequence[Module], examples: dict[str, tuple[str, Where]], draft: Draft
) -> None:
    taken = {name for world in draft.get("worlds").values() for name in world.get("env", {})}
    _django(flow.source, draft)
    taken |= set(draft.get("runtime", "env"))
    insisted = _insisted_on(flow, modules)
    read = settings_read(flow, modules)
    for name, (setting, kind) in read.items():
        unset = not (setting.default and setting.default.usual)
        secret = bool(_SECRET.search(name.upper()))
        if name in taken or not unset or not (setting.required or name in insisted or (secret and _MODEL.search(name))):
            continue
        if secret and _MODEL.search(name.upper()):
            draft.add(("runtime", "pass_env"), name, setting.where)
        else:
            example = "" if secret else examples.get(name, ("",))[0].replace("${", "$${")
            draft.put(("runtime", "env", name), example or _stand_in(name.upper(), kind), setting.where, "needs it set")
    clients: dict[str, Where] = {}
    for name, where in _implied(flow, words, modules):
        clients.setdefault(name, where)
        draft.add(("runtime", "pass_env"), name, where)
    for name, (_, where) in examples.items():
        if name in _PROVIDERS.values():
            draft.add(("runtime", "pass_env"), name, where)
    write_providers([setting for setting, _ in read.values()], clients, draft)
