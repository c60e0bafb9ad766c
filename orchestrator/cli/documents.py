"""What `--json` prints. A command's keys are always there, however early it stops."""

import json
from contextlib import suppress
from typing import Any

from orchestrator.records.results import Report
from orchestrator.values import jsonable

_EMPTY_CALL: dict[str, Any] = {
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
    "code": "",
    "tool_status": None,
    "blocked": "",
    "at": None,
    "seed": "",
    "world_error": "",
}
_EMPTY_VALUES: dict[str, dict[str, Any]] = {
    "call": _EMPTY_CALL,
    "query": {"columns": [], "rows": []},
    "clean": {"removed": [], "failed": [], "in_use": [], "live_runs": 0},
    "compare": {"base": "", "other": "", "comparisons": [], "left_out": []},
    "draft": {
        "stage": "",
        "changes": [],
        "notes": [],
        "open_questions": [],
        "conflicts": [],
        "dropped": [],
        "coverage": [],
        "written": False,
        "model": "",
        "stopped": "",
        "reply": "",
        "turns": 0,
        "input_tokens": 0,
        "output_tokens": 0,
    },
    "doctor": {"checks": []},
    "plugin new": {"kind": "", "path": ""},
    "plugin check": {"kind": "", "checks": []},
    "discover": {
        "runtime": {},
        "vars": {},
        "worlds": {},
        "tool_defaults": {},
        "tools": {},
        "agents": {},
        "open_questions": [],
        "drift": [],
    },
    "kinds": {"kinds": [], "problems": []},
}


def empty_document(command: str) -> dict[str, Any]:
    """Return the command's document as it is before any work is done."""
    if command in ("provision", "prove", "run", "regrade", "merge", "report"):
        return Report(command=command).model_dump(mode="json")
    return {"version": 1, **_EMPTY_VALUES.get(command, {})}


def print_document(document: dict[str, Any], error: str, status: int) -> None:
    whole = {**document, "error": error, "exit_status": int(status)}
    with suppress(BrokenPipeError):
        print(json.dumps(jsonable(whole), indent=1), flush=True)
