"""What a scenario that is made from a trial takes over from the original, and where its file goes."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from orchestrator.contract.cases import read_cases
from orchestrator.contract.document import read_yaml, shown
from orchestrator.contract.scenario import FOLDER, Scenario, scenario_files
from orchestrator.errors import InputError
from orchestrator.records.results import Trial


def _stem(repo: Path, scenario: Scenario) -> str:
    return scenario.path.relative_to(repo / FOLDER).with_suffix("").as_posix()


def new_name(repo: Path, original: Scenario, wanted: str | None) -> str:
    """By default it is beside the original."""
    taken = {name.casefold(): path for name, path in scenario_files(repo).items()}

    def occupant(name: str) -> Path | None:
        path = repo / FOLDER / f"{name}.yaml"
        return taken.get(name.casefold()) or (path if os.path.lexists(path) else None)

    if wanted is None:
        stem = _stem(repo, original)
        base = "-".join([stem, *re.findall(r"\w+", original.name[len(stem) :][:60]), "accepted"])
        return next(name for number in count(1) if not occupant(name := base + f"-{number}" * (number > 1)))
    name = re.sub(r"(?i)\.ya?ml$", "", wanted.removeprefix(f"{FOLDER}/"))
    if not all(re.fullmatch(r"\w[\w .-]{0,99}", part) for part in name.split("/")):
        raise InputError(f"--name {wanted}: a name is a path within {FOLDER}/, such as refunds/late-parcel.")
    if path := occupant(name):
        raise InputError(f"{shown(path)} exists, and is never overwritten. Give another --name.")
    return name


def as_written(repo: Path, scenario: Scenario) -> dict[str, Any]:
    """The original's keys, with the values of its case among its vars."""
    raw = read_yaml(scenario.path)
    if raw.get("cases") is not None:
        cases = read_cases(raw["cases"], raw.places["cases"], set(scenario.scope.values))
        row = cases[scenario.name[len(_stem(repo, scenario)) + 1 : -1]]
        raw["vars"] = {**row, **{key: value for key, value in (raw.get("vars") or {}).items() if key not in row}}
    return {key: value for key, value in raw.items() if key != "cases"}


def moved(entries: Any, old: Path, new: Path) -> list[Any]:
    """Steps or checks whose paths, which are relative to their file, lead from the folder `new`."""

    def path(value: Any) -> Any:
        relative = isinstance(value, str) and old != new and not os.path.isabs(value)
        return os.path.join(os.path.relpath(old, new), value) if relative else value

    def part(key: str, value: Any) -> Any:
        if key == "rows" and isinstance(value, Mapping):
            return {table: path(source) for table, source in value.items()}
        return path(value) if key in ("file", "python") else value

    return [
        {key: part(key, value) for key, value in entry.items()} if isinstance(entry, Mapping) else entry
        for entry in entries or ()
    ]


def faults_met(scenario: Scenario, trial: Trial) -> list[dict[str, Any]]:
    """Each on the very calls that it struck: a `rate` draws anew under a new name, and `--fault` is in no file."""
    numbers: Counter[str] = Counter()
    struck: dict[tuple[str, str], list[int]] = {}
    for call in trial.calls:
        numbers[call.tool] += 1
        if call.fault:
            struck.setdefault((call.tool, call.fault), []).append(numbers[call.tool])
    written = {(one.raw.get("tool"), one.raw.get("kind")): one.raw for one in reversed(scenario.file.faults)}
    faults = []
    for (tool, kind), calls in struck.items():
        options = {key: value for key, value in written.get((tool, kind), {}).items() if key != "rate"}
        faults.append({"tool": tool, "kind": kind, **options, "on_calls": calls})
    return faults
