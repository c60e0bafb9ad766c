"""Reads what a scenario's snapshot says of each tool, for a recording to keep and a replay to compare."""

import json
from collections import defaultdict
from typing import Any

from orchestrator.contract.document import shown
from orchestrator.contract.load import Contract
from orchestrator.errors import InputError
from orchestrator.grading.snapshots.files import folder_of, path_of, read_snapshot
from orchestrator.models.changed_tools import Pinned
from orchestrator.sandbox.disk import fingerprint
from orchestrator.values import jsonable


def pinned_by_snapshot(contract: Contract, scenario: str) -> Pinned:
    folder = folder_of(contract)
    if folder is None:
        return Pinned()
    path = path_of(folder, scenario)
    try:
        snapshot = read_snapshot(path)
    except InputError:  # the proof has reported it
        return Pinned(shown(path))
    answers: dict[str, list[Any]] = defaultdict(list)
    for steps in snapshot.observation.solutions:
        for step in steps:
            if step.get("call"):
                answers[step["call"]].append([step.get(part) for part in ("args", "status", "result", "error")])
    digests = {tool: fingerprint(json.dumps(jsonable(own), sort_keys=True))[:12] for tool, own in answers.items()}
    return Pinned(shown(path), digests)
