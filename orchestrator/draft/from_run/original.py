"""What a scenario that is made from a trial takes over from the original, and where its file goes."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orchestrator.contract.cases import read_cases
from orchestrator.contract.document import read_yaml, shown
from orchestrator.contract.scenario import FOLDER, Scenario, scenario_files
from orchestrator.errors import InputError
from orchestrator.records.results import Trial


def new_name(repo: Path, original: Scenario, wanted: str | None) -> str:
    """Return the new scenario's name: the one that the user wants, or else a free one beside the original."""
    taken = {name.casefold(): path for name, path in scenario_files(repo).items()}

    def existing_file(name: str) -> Path | None:
        if name.casefold() in taken:
            return taken[name.casefold()]
        path = repo / FOLDER / f"{name}.yaml"
        return path if os.path.lexists(path) else None

    if wanted is None:
        case_words = re.findall(r"\w+", _case_suffix(repo, original)[:60])
        base = "-".join([_file_stem(repo, original), *case_words, "accepted"])
        name = base
        number = 1
        while existing_file(name):
            number += 1
            name = f"{base}-{number}"
        return name

    name = re.sub(r"(?i)\.ya?ml$", "", wanted.removeprefix(f"{FOLDER}/"))
    if not all(re.fullmatch(r"\w[\w .-]{0,99}", part) for part in name.split("/")):
        raise InputError(f"--name {wanted}: a name is a path within {FOLDER}/, such as refunds/late-parcel.")
    existing = existing_file(name)
    if existing:
        raise InputError(f"{shown(existing)} exists, and is never overwritten. Give another --name.")
    return name


def _file_stem(repo: Path, scenario: Scenario) -> str:
    return scenario.path.relative_to(repo / FOLDER).with_suffix("").as_posix()


def _case_suffix(repo: Path, scenario: Scenario) -> str:
    """Return the `[case]` at the end of a scenario's name, or nothing if its file has no cases."""
    return scenario.name[len(_file_stem(repo, scenario)) :]


def as_written(repo: Path, scenario: Scenario) -> dict[str, Any]:
    """Return the keys of a scenario's file, with the values of its case among its vars."""
    raw = read_yaml(scenario.path)
    if raw.get("cases") is not None:
        cases = read_cases(raw["cases"], raw.places["cases"], set(scenario.scope.values))
        case_name = _case_suffix(repo, scenario)[1:-1]
        values = dict(cases[case_name])
        for name, value in (raw.get("vars") or {}).items():
            values.setdefault(name, value)
        raw["vars"] = values
    return {key: value for key, value in raw.items() if key != "cases"}


def with_moved_paths(entries: Any, old_folder: Path, new_folder: Path) -> list[Any]:
    """Return steps or checks for a file in another folder. Their paths are relative to the file that holds them."""

    def moved_path(value: Any) -> Any:
        if not isinstance(value, str) or os.path.isabs(value) or old_folder == new_folder:
            return value
        return os.path.join(os.path.relpath(old_folder, new_folder), value)

    def moved_value(key: str, value: Any) -> Any:
        if key == "rows" and isinstance(value, Mapping):
            return {table: moved_path(source) for table, source in value.items()}
        if key in ("file", "python"):
            return moved_path(value)
        return value

    moved = []
    for entry in entries or ():
        if isinstance(entry, Mapping):
            entry = {key: moved_value(key, value) for key, value in entry.items()}
        moved.append(entry)
    return moved


def faults_met(scenario: Scenario, trial: Trial) -> list[dict[str, Any]]:
    """Return the faults of a trial, each fixed to the calls that it hit.

    The original's entries would not do: a `rate` draws anew under a new name, and `--fault` is in no file.
    """
    calls_so_far: Counter[str] = Counter()
    hit_calls: dict[tuple[str, str], list[int]] = {}
    for call in trial.calls:
        calls_so_far[call.tool] += 1
        if call.fault:
            hit_calls.setdefault((call.tool, call.fault), []).append(calls_so_far[call.tool])
    return [
        {"tool": tool, "kind": kind, **_fault_options(scenario, tool, kind), "on_calls": numbers}
        for (tool, kind), numbers in hit_calls.items()
    ]


def _fault_options(scenario: Scenario, tool: str, kind: str) -> dict[str, Any]:
    for fault in scenario.file.faults:
        if fault.raw.get("tool") == tool and fault.raw.get("kind") == kind:
            return {key: value for key, value in fault.raw.items() if key != "rate"}
    return {}
