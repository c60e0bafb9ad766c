"""`orch kinds` and `orch schema`: what the installed plugins offer."""

import inspect
import json
import sys
from typing import Any

from orchestrator.contract.schema import FILES, json_schema
from orchestrator.errors import InputError
from orchestrator.registry import installed
from orchestrator.report.screen import Screen
from orchestrator.wording import suggest

from .documents import empty_document
from .session import session


def _show_kind(screen: Screen, kind: dict[str, Any]) -> None:
    screen.line((f"{kind['id']:<12}", "bold"), f"{kind['description']}  ", (f"({kind['provider']})", "dim"))
    for key in ("options", "placeholders"):
        screen.block(f"{key}: {', '.join(kind[key]) or 'none'}", 12)


def list_kinds(as_json: bool) -> None:
    with session(as_json, empty_document("kinds")) as current:
        registry = installed()
        kinds = [
            {
                "id": name,
                "description": inspect.cleandoc(kind.__doc__ or "").partition("\n")[0],
                "options": list(kind.options_model.model_fields),
                "placeholders": list(kind.placeholders),
                "provider": registry.providers[kind],
            }
            for name, kind in sorted(registry.kinds.items())
        ]
        current.document = {"version": 1, "kinds": kinds, "problems": registry.problems}
        if not as_json:
            screen = Screen(current.output)
            for kind in kinds:
                _show_kind(screen, kind)
        Screen(sys.stderr).block("\n".join(registry.problems), 0, "yellow")


def print_schema(file: str, as_json: bool) -> None:
    with session(as_json, empty_document("schema")) as current:
        if file not in FILES:
            raise InputError(f"there is no schema of a {file}. {suggest(file, FILES)}")
        print(json.dumps(json_schema(file, installed()), indent=1), file=current.output, flush=True)
        current.document = None  # the schema is the whole output, with or without --json
