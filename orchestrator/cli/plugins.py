"""`orch plugin new` and `orch plugin check`."""

import re
import shlex
from dataclasses import asdict
from pathlib import Path
from string import Template

from orchestrator.contract.document import shown
from orchestrator.errors import Exit, InputError
from orchestrator.project.conformance import check_kind
from orchestrator.project.conformance.rules import RULES
from orchestrator.registry import installed
from orchestrator.report.screen import BAD, GOOD, Screen

from .documents import empty_document
from .session import session

_SCAFFOLD = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "kind.py": "$module/__init__.py",
    "test_kind.py": "tests/test_$module.py",
}


class _ScaffoldTemplate(Template):
    delimiter = "@@"  # the files have ${…} of their own


def _new_kind_id(name: str) -> str:
    kind = re.sub(r"^orch[-_]", "", name)
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", kind):
        raise InputError(f"{name!r} cannot name a kind. Use lower-case letters, digits, - and _, as in key_value.")
    registry = installed()
    if kind in registry.kinds:
        provider = registry.providers[registry.kinds[kind]]
        raise InputError(f"the kind {kind} is taken by {provider}. Choose another name.")
    return kind


def _write_package(kind: str, parent: Path) -> Path:
    """Write the scaffold into a new folder, and return that folder."""
    words = re.split("[-_]", kind)
    names = {
        "kind": kind,
        "package": "-".join(["orch", *words]),
        "module": "_".join(["orch", *words]),
        "Class": "".join(word.title() for word in words),
    }
    folder = parent / names["package"]
    if folder.exists():
        raise InputError(f"{shown(folder)} already exists. Remove it, or choose another name.")
    for source, target in _SCAFFOLD.items():
        path = folder / Template(target).substitute(names)
        path.parent.mkdir(parents=True, exist_ok=True)
        text = (Path(__file__).with_name("scaffold") / f"{source}.txt").read_text("utf-8")
        path.write_text(_ScaffoldTemplate(text).substitute(names), "utf-8")
    return folder


def new_plugin(name: str, parent: Path, as_json: bool) -> None:
    with session(as_json, empty_document("plugin new")) as current:
        kind = _new_kind_id(name)
        folder = _write_package(kind, parent)
        path = str(folder.resolve())
        current.document = {"version": 1, "kind": kind, "path": path}
        screen = Screen(current.for_people)
        screen.line(GOOD, f" wrote {shown(folder)}, a kind that works as it stands. Next:")
        screen.block(f"pip install --editable {shlex.quote(path)}\norch plugin check {kind}", 4)


def _rule_text(name: str) -> str:
    if name in RULES:
        return RULES[name].__doc__ or ""
    return "The sample builds and freezes"


def check_plugin(kind: str, sandbox: str | None, as_json: bool) -> None:
    document = empty_document("plugin check") | {"kind": kind}
    with session(as_json, document) as current:
        screen = Screen(current.for_people)
        checks = []
        for result in check_kind(kind, sandbox):
            checks.append(asdict(result))
            current.document = {"version": 1, "kind": kind, "checks": checks}
            if result.name == "build":
                screen.line((f"{kind}, sample {result.sample}", "bold"))
            label = f" {result.name:<13}"
            if result.status == "skipped":
                screen.line(("-", "dim"), label, f"skipped: {result.detail}")
            elif result.status == "passed":
                screen.line(GOOD, label, _rule_text(result.name))
            else:
                screen.line(BAD, label, _rule_text(result.name))
                screen.block(result.detail, 4, "red")
                current.status = Exit.NOT_PROVED
