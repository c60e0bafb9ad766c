"""What `--json` prints. A command's keys are always there, however early it stops."""

import json
from contextlib import suppress
from typing import Any

from orchestrator.records.results import Report
from orchestrator.values import jsonable

_CALL: dict[str, Any] = {
    "tool": "",
    "args": {},
    "status": "",
    "result": None,
    "detail": "",
    "fault": None,
    "turn": 1,
    "changes": [],
    "started": 0.0,
    "seconds": 0.0,
}
_KEYS: dict[str, dict[str, Any]] = {
    "call": _CALL,
    "query": {"columns": [], "rows": []},
    "clean": {"removed": [], "failed": [], "in_use": [], "live_runs": 0},
    "compare": {"base": "", "other": "", "comparisons": [], "left_out": []},
    "draft": {
        "stage": "",
        **{key: [] for key in ("changes", "notes", "open_questions", "conflicts", "dropped", "coverage")},
        "written": False,
        **dict.fromkeys(("model", "stopped", "reply"), ""),
        **dict.fromkeys(("turns", "input_tokens", "output_tokens"), 0),
    },
    "doctor": {"checks": []},
    "plugin new": {"kind": "", "path": ""},
    "plugin check": {"kind": "", "checks": []},
    "discover": {
        **{key: {} for key in ("runtime", "vars", "worlds", "tool_defaults", "tools", "agents")},
        "open_questions": [],
        "drift": [],
    },
    "kinds": {"kinds": [], "problems": []},
}


def empty_document(command: str) -> dict[str, Any]:
    if command in ("provision", "prove", "run", "regrade", "merge", "report"):
        return Report(command=command).model_dump(mode="json")
    return {"version": 1, **_KEYS.get(command, {})}


def print_document(document: dict[str, Any], error: str, status: int) -> None:
    with suppress(BrokenPipeError):
        print(json.dumps(jsonable({**document, "error": error, "exit_status": int(status)}), indent=1), flush=True)
