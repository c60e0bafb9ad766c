"""Every public name, by the place where it stands. Run this file to add new ones to `fixtures/released/names.txt`."""

import inspect
import re
import tomllib
from collections import defaultdict
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel, TypeAdapter
from typer.main import get_command

from orchestrator.cli import app
from orchestrator.cli.doctor import Finding
from orchestrator.cli.documents import empty_document
from orchestrator.contract.schema import FILES, json_schema
from orchestrator.draft import results
from orchestrator.errors import Exit
from orchestrator.plugin import Report, hooks
from orchestrator.project.conformance import Result
from orchestrator.registry import installed

ROOT = Path(__file__).parent.parent
PINNED = ROOT / "tests/fixtures/released/names.txt"


def _parameters(place, function):
    """The place of each one that can be given by position counts, and so does the set of those that are required."""
    found = [one for one in inspect.signature(function).parameters.values() if one.name not in ("self", "cls")]
    for number, one in enumerate(found, 1):
        by_position = {one.POSITIONAL_ONLY: f"{number}", one.POSITIONAL_OR_KEYWORD: f"{number}={one.name}"}
        yield (
            place,
            by_position.get(one.kind) or {one.VAR_POSITIONAL: "*", one.VAR_KEYWORD: "**"}.get(one.kind, one.name),
        )
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    if found:
        yield place, f"required:{sum(one.default is one.empty and one.kind not in variadic for one in found)}"


def _members(place, cls):
    ours = [one for one in cls.__mro__ if one.__module__.startswith("orchestrator")]
    names = {name for one in ours for name in (*vars(one), *inspect.get_annotations(one))} - {"model_config"}
    for name in (name for name in names if not name.startswith("_")):
        yield place, name
        if inspect.isroutine(member := getattr(cls, name, None)):
            yield from _parameters(f"{place}.{name}()", member)
    if any("__init__" in vars(one) for one in ours) and not issubclass(cls, BaseModel) and _is_made_by_users(cls):
        yield from _parameters(f"{place}()", cls.__init__)
    if issubclass(cls, Exception):
        yield from ((place, f"is:{one.__name__}") for one in ours[1:])
    if inspect.isabstract(cls):
        yield place, f"abstract:{','.join(sorted(cls.__abstractmethods__))}"


def _is_made_by_users(cls):
    """Users are handed a `World` and the protocols, and never make one."""
    return cls.__name__ != "World" and not getattr(cls, "_is_protocol", False)


def _python():
    seen = set()
    for module in map(
        import_module, ("orchestrator", "orchestrator.plugin", "orchestrator.inside", "orchestrator.testing")
    ):
        for name in module.__all__:
            yield (place := f"python {module.__name__}"), name
            if id(value := getattr(module, name)) not in seen:
                seen.add(id(value))
                if inspect.isclass(value) and value.__module__.startswith("orchestrator"):
                    yield from _members(f"{place}.{name}", value)
                elif inspect.isfunction(inspect.unwrap(value)):
                    yield from _parameters(f"{place}.{name}()", value)


def _commands(command, words="orch"):
    for name, inner in getattr(command, "commands", {}).items():
        yield f"command {words}", name
        yield from _commands(inner, f"{words} {name}")
    yield from ((f"command {words}", flag) for one in command.params for flag in one.opts if flag.startswith("-"))


def _keys(place, schema, definitions):
    if "$ref" in schema:
        yield from _keys(place, definitions[schema["$ref"].rpartition("/")[2]], definitions)
    for option in schema.get("anyOf", ()):
        kind = option.get("properties", {}).get("kind", {}).get("const")
        yield from _keys(f"{place}[{kind}]" if kind else place, option, definitions)
    yield from ((place, f"={value}".replace(" ", "·")) for value in schema.get("enum", ()))
    for name, inner in schema.get("properties", {}).items():
        yield place, name
        yield from _keys(f"{place}.{name}", inner, definitions)
    for key, step in (("items", ""), ("additionalProperties", ".*")):
        if isinstance(schema.get(key), dict):
            yield from _keys(place + step, schema[key], definitions)


def _files_and_json():
    lists = {"doctor.checks": Finding, "plugin check.checks": Result, "draft.conflicts": results.Conflict}
    lists |= {"run": Report, "draft.dropped": results.Dropped, "draft.coverage": results.Covered}
    schemas = {f"file {name}": json_schema(name, installed()) for name in FILES}
    schemas |= {f"json {name}": TypeAdapter(shape).json_schema() for name, shape in lists.items()}
    for place, schema in schemas.items():
        yield from _keys(place, schema, schema.get("$defs", {}))
    for command in (
        "call",
        "query",
        "clean",
        "compare",
        "doctor",
        "discover",
        "draft",
        "kinds",
        "plugin new",
        "plugin check",
    ):
        yield from ((f"json {command}", key) for key in empty_document(command))


def _other_names():
    registry = installed()
    for group in ("kinds", "suites", "checks", "faults", "frameworks", "protocols", "reporters"):
        yield from ((f"ids {group}", name) for name in getattr(registry, group))
    yield from ((f"placeholders {id}", name) for id, kind in registry.kinds.items() for name in kind.placeholders)
    yield from (("hooks", name) for name in vars(hooks) if name.startswith("orch_"))
    yield from (("exit", f"{one.name}={one.value}") for one in Exit)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    yield from (("extras", name) for name in project["optional-dependencies"])
    manual = "".join(path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))
    source = "".join(
        path.read_text("utf-8") for top in ("orchestrator", "world_kinds") for path in (ROOT / top).rglob("*.py")
    )
    yield from (("variables", name) for name in re.findall(r"`(ORCH_[A-Z_]+)`", manual) if name in source)
    plugin = "".join(path.read_text("utf-8") for path in (ROOT / "plugins/pytest-orch/pytest_orch").glob("*.py"))
    yield from (("pytest", name) for name in re.findall(r'(?:add\("|addini\("|def )((?:--)?orch[\w-]+)', plugin))


def current():
    return {*_python(), *_commands(get_command(app)), *_files_and_json(), *_other_names()}


def pinned():
    lines = [line.partition(": ") for line in PINNED.read_text("utf-8").splitlines()]
    return {(place, name) for place, _, names in lines for name in names.split()}


if __name__ == "__main__":
    places = defaultdict(list)
    for place, name in sorted(current() | pinned()):
        places[place].append(name)
    PINNED.write_text("".join(f"{place}: {' '.join(names)}\n" for place, names in places.items()), "utf-8")
