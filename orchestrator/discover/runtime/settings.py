"""Finds the variables that the agent reads, and gives placeholders to those that it cannot be imported without."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from orchestrator.contract.load import read_env
from orchestrator.errors import InputError

from ..findings import Draft, escaped, split_location
from ..flow.evaluate import Flow
from ..flow.scopes import Scope, last_name
from ..flow.source import Module, RepoSource, Where
from ..flow.values import Setting
from ..vocabulary import Vocabulary
from .providers import write_providers

_EXAMPLE_FILES = {
    *(".env.example", ".env.sample", ".env.template", ".env.dist"),
    *("sample.env", "example.env", "env.example"),
}
_SECRET = re.compile(r"KEY|SECRET|TOKEN(?!S)|PASSW|CREDENTIAL")
_FOR_A_MODEL = re.compile(
    r"OPENAI|ANTHROPIC|CLAUDE|GOOGLE_API|GEMINI|GROQ|OPENROUTER|MISTRAL|DEEPSEEK|TOGETHER|COHERE|LLM|MODEL"
)
_PROVIDER_KEYS = {
    "openai": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "groq": "GROQ_API_KEY",
    "google-gla": "GOOGLE_API_KEY",
    "google": "GOOGLE_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
}
_MODEL_NAME = re.compile(r"([a-z-]+?)(?:-responses|-chat)?:[a-z][\w./-]+")  # Such as "openai:gpt-4o".
_MAY_READ_VARIABLE = re.compile("(?i)env|config|^get$|require")
_DJANGO_SETTINGS = re.compile(r"""DJANGO_SETTINGS_MODULE["']\]?\s*[,=]\s*["']([\w.]+)""")


@dataclass(frozen=True)
class ExampleValue:
    """A variable's value in a file such as .env.example."""

    value: str
    where: Where


@dataclass(frozen=True)
class _Read:
    setting: Setting
    type_name: str
    """The type of the value, as far as the source says."""


def example_values(source: RepoSource, folder: PurePosixPath, draft: Draft) -> dict[str, ExampleValue]:
    """Return the variables in the files that are committed as examples. A real .env is never read."""
    examples = {}
    for path in source.files:
        if path.name not in _EXAMPLE_FILES or not folder.is_relative_to(path.parent):
            continue
        try:
            values = read_env(source.repo / path)
        except InputError as error:
            where, problem = split_location(error, path)
            draft.ask(f"This file was not read, so the contract lacks the values in it: {problem}", where=where)
            continue
        for name, value in values.items():
            examples[name] = ExampleValue(value, Where(str(path)))
    return examples


def write_settings(
    flow: Flow, vocabulary: Vocabulary, modules: Sequence[Module], examples: Mapping[str, ExampleValue], draft: Draft
) -> None:
    """Write `runtime.env`, `runtime.pass_env` and the providers for these modules."""
    _write_django_settings(flow.source, draft)
    already_set = set(draft.get("runtime", "env"))
    for world in draft.get("worlds").values():
        already_set.update(world.get("env", {}))

    scopes = flow.scopes_in(modules)
    checked = _checked_variables(flow, scopes)
    reads = _reads_by_name(flow, scopes)
    for name, read in reads.items():
        if name in already_set or read.setting.default_text:
            continue
        is_model_key = _SECRET.search(name.upper()) and _FOR_A_MODEL.search(name)
        if read.setting.required or name in checked or is_model_key:
            _write_variable(read, examples.get(name), draft)

    client_keys: dict[str, Where] = {}
    for module in modules:
        for name, where in _implied_keys(flow.source, vocabulary, module):
            client_keys.setdefault(name, where)
            draft.add(("runtime", "pass_env"), name, where)
    for name, example in examples.items():
        if name in _PROVIDER_KEYS.values():
            draft.add(("runtime", "pass_env"), name, example.where)
    write_providers([read.setting for read in reads.values()], client_keys, draft)


def _write_django_settings(source: RepoSource, draft: Draft) -> None:
    """manage.py names the settings module, but the tools are imported without it."""
    path = PurePosixPath(draft.get("runtime", "root") or ".") / "manage.py"
    if path not in source.files:
        return
    match = _DJANGO_SETTINGS.search(source.text(path))
    if match:
        draft.put(("runtime", "env", "DJANGO_SETTINGS_MODULE"), match[1], Where.of_match(path, match))


def _write_variable(read: _Read, example: ExampleValue | None, draft: Draft) -> None:
    """A model's key is passed on from the user's environment. Any other variable gets a value in the contract."""
    name = read.setting.name
    is_secret = _SECRET.search(name.upper())
    if is_secret and _FOR_A_MODEL.search(name.upper()):
        draft.add(("runtime", "pass_env"), name, read.setting.where)
        return
    if example and example.value and not is_secret:
        value = escaped(example.value)
    else:
        value = _stand_in(name.upper(), read.type_name)
    draft.put(("runtime", "env", name), value, read.setting.where, "needs it set")


def _stand_in(name: str, type_name: str) -> str:
    if re.search(r"\b(int|float)\b", type_name) or name.endswith("PORT"):
        return "1"
    if "bool" in type_name:
        return "false"
    if re.search("URL|URI|ENDPOINT", name + type_name.upper()):
        return "https://placeholder.invalid"
    if "EMAIL" in name:
        return "placeholder@example.com"
    return "placeholder"


def _reads_by_name(flow: Flow, scopes: Sequence[Scope]) -> dict[str, _Read]:
    """Return a read of each variable: one that cannot do without it, or else the first."""
    reads: dict[str, _Read] = {}
    for scope in scopes:
        for read in (*_reads_by_fields(flow, scope), *_reads_by_expressions(flow, scope)):
            if read.setting.name not in reads or read.setting.required:
                reads[read.setting.name] = read
    return reads


def _reads_by_fields(flow: Flow, scope: Scope) -> Iterator[_Read]:
    if not (scope.is_class and flow.members.is_settings(scope)):
        return
    for name, field in flow.members.fields(scope).items():
        if name == "model_config" or flow.annotated_classes(field.node.annotation, field.scope):
            continue
        for text in flow.members.setting(scope, name):
            yield _Read(text.settings[0], ast.unparse(field.node.annotation))


def _reads_by_expressions(flow: Flow, scope: Scope) -> Iterator[_Read]:
    numbers = {call.args[0] for call in scope.calls if call.args and last_name(call) in ("int", "float")}
    # In `os.getenv("X") or "default"` the whole expression is evaluated, so that the default is seen.
    with_default: dict[ast.AST, ast.AST] = {
        node.values[0]: node for node in scope.nodes if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or)
    }
    for node in scope.nodes:
        is_lookup = isinstance(node, ast.Call) or (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load))
        if is_lookup and _MAY_READ_VARIABLE.search(last_name(node)):
            type_name = "int" if node in numbers else ""
            for setting in _settings_in(flow, with_default.get(node, node), scope):
                yield _Read(setting, type_name)


def _settings_in(flow: Flow, node: ast.AST, scope: Scope) -> Iterator[Setting]:
    for text in flow.texts(node, scope):
        yield from text.settings


def _checked_variables(flow: Flow, scopes: Sequence[Scope]) -> set[str]:
    """Return the variables in the test of an `assert`, or of an `if` that raises or exits."""
    names: set[str] = set()
    for scope in scopes:
        for test in _stopping_tests(scope):
            for part in ast.walk(test):
                if isinstance(part, ast.Name | ast.Attribute | ast.Call):
                    names.update(setting.name for setting in _settings_in(flow, part, scope))
    return names


def _stopping_tests(scope: Scope) -> Iterator[ast.expr]:
    for node in scope.nodes:
        if isinstance(node, ast.Assert) or (isinstance(node, ast.If) and any(map(_stops, node.body))):
            yield node.test


def _stops(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Raise) or last_name(getattr(statement, "value", statement)) == "exit"


def _implied_keys(source: RepoSource, vocabulary: Vocabulary, module: Module) -> Iterator[tuple[str, Where]]:
    """Yield the keys that an imported client reads by itself, and those that a model's name calls for."""
    for imported, statement in source.imports(module):
        if isinstance(imported, str):
            for package, key in vocabulary.keys.items():
                if f"{imported}.".startswith(f"{package}."):
                    yield key, module.at(statement)
    for node in module.nodes:
        if isinstance(node, ast.Constant):
            model = _MODEL_NAME.fullmatch(str(node.value))
            if model and model[1] in _PROVIDER_KEYS:
                yield _PROVIDER_KEYS[model[1]], module.at(node)
