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


class _Text(Template):
    delimiter = "@@"  # the files have ${…} of their own


def new_plugin(name: str, parent: Path, as_json: bool) -> None:
    with session(as_json, **empty_document("plugin new")) as current:
        kind = re.sub(r"^orch[-_]", "", name)
        if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", kind):
            raise InputError(f"{name!r} cannot name a kind. Use lower-case letters, digits, - and _, as in key_value.")
        if taken := installed().kinds.get(kind):
            raise InputError(f"the kind {kind} is taken by {installed().providers[taken]}. Choose another name.")
        words = re.split("[-_]", kind)
        names = {"kind": kind, "package": "-".join(["orch", *words]), "module": "_".join(["orch", *words])}
        names["Class"] = "".join(map(str.title, words))
        folder = parent / names["package"]
        if folder.exists():
            raise InputError(f"{shown(folder)} already exists. Remove it, or choose another name.")
        for source, target in _SCAFFOLD.items():
            path = folder / Template(target).substitute(names)
            path.parent.mkdir(parents=True, exist_ok=True)
            text = Path(__file__).with_name("scaffold").joinpath(f"{source}.txt").read_text("utf-8")
            path.write_text(_Text(text).substitute(names), "utf-8")
        current.document = {"version": 1, "kind": kind, "path": str(folder.resolve())}
        screen = Screen(current.for_people)
        screen.line(GOOD, f" wrote {shown(folder)}, a kind that works as it stands. Next:")
        screen.block(f"pip install --editable {shlex.quote(str(folder.resolve()))}\norch plugin check {kind}", 4)


def check_plugin(kind: str, sandbox: str | None, as_json: bool) -> None:
    with session(as_json, **{**empty_document("plugin check"), "kind": kind}) as current:
        screen, checks = Screen(current.for_people), []
        for result in check_kind(kind, sandbox):
            checks.append(asdict(result))
            current.document = {"version": 1, "kind": kind, "checks": checks}
            if result.name == "build":
                screen.line((f"{kind}, sample {result.sample}", "bold"))
            rule = RULES[result.name].__doc__ if result.name in RULES else "The sample builds and freezes"
            mark = {"passed": GOOD, "failed": BAD, "skipped": ("-", "dim")}[result.status]
            screen.line(mark, f" {result.name:<13}", f"skipped: {result.detail}" if mark[0] == "-" else rule or "")
            if result.status == "failed":
                screen.block(result.detail, 4, "red")
                current.status = Exit.NOT_PROVED
