"""Which files the contract and the scenarios name, and which files those include in turn.

Listing a file takes its copy (see `InputFiles`). Every fingerprint of the user's files is made from these lists.
"""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from orchestrator.formats.python_files import files_spelt_in, module_files, with_imports
from orchestrator.plugin.checks import Check
from orchestrator.plugin.functions import files_used_by

from .load import Contract, contract_path
from .reading import Written
from .scenario import FOLDER, Scenario

_LATER_VALUE = re.compile(r"\$\{[^}]*\}")
_MODULE_IN_COMMAND = re.compile(r"[A-Za-z_][\w./]*")


def digests(contract: Contract, paths: Iterable[Path]) -> dict[str, str]:
    """Return the digest of each file that exists, by its path from the repo."""
    found = {os.path.relpath(path, contract.repo): contract.inputs.digest(path)[:24] for path in paths}
    return {name: digest for name, digest in sorted(found.items()) if digest}


def build_files(contract: Contract) -> list[Path]:
    """Return the files that the worlds and their `build` steps name."""
    files: list[Path] = []
    for name, world in contract.file.worlds.items():
        files += _step_files(contract, world.keys.build, name)
        with contract.inputs.in_use():
            files += world.kind.files(world.options, contract.repo)
    return files


def probe_files(contract: Contract) -> list[Path]:
    """Return the files of the steps that tools require."""
    return _step_files(contract, [step for tool in contract.file.tools.values() for step in tool.requires])


def contract_files(contract: Contract) -> list[Path]:
    """Return the contract, and the files that it names besides those of the worlds."""
    files = [contract_path(contract.repo), *probe_files(contract)]
    for goal in contract.file.goals.values():
        if isinstance(goal.preview, Check):
            files += _with_what_they_use(contract, goal.preview.files())
    return files


def task_files(contract: Contract, scenario: Scenario) -> list[Path]:
    """Return the files that shape what an agent meets in a scenario."""
    return _step_files(contract, [*scenario.file.setup, *scenario.file.others])


def files_of_plays(contract: Contract, scenario: Scenario) -> list[Path]:
    """Return the files that a scenario's set-up and solutions name."""
    return _step_files(contract, [*scenario.file.setup, *(step for steps in scenario.solutions for step in steps)])


def files_of_scenario(contract: Contract, scenario: Scenario) -> list[Path]:
    """Return every file that a scenario names."""
    return [
        *files_of_plays(contract, scenario),
        *_step_files(contract, scenario.file.others),
        *_with_what_they_use(contract, scenario.answer_files),
    ]


def files_beside_scenarios(contract: Contract) -> list[Path]:
    """Return the files in the scenarios' folder, as a Python check may open any of them."""

    def find() -> list[Path]:
        paths = sorted((contract.repo / FOLDER).rglob("*"))
        return [path for path in paths if path.suffix != ".pyc" and contract.inputs.is_file(path)]

    return contract.inputs.once("beside the scenarios", find)


def code_files(contract: Contract) -> list[Path]:
    """Return the repo's modules that the tools, the services and the builds run, as far as their imports show."""
    commands: list[Any] = []
    for tool in contract.file.tools.values():
        commands += [tool.entry, tool.from_, tool.dispatch]
    for name, world in contract.file.worlds.items():
        commands += [contract.raw["worlds"][name].get(key) for key in ("run", "entry")]
        commands += [step.preview.entry or step.preview.run for step in world.keys.build]
    root = contract.repo / contract.file.runtime.root
    roots = [root, root / "src"]
    modules: list[Path] = []
    for command in filter(None, commands):
        for word in _MODULE_IN_COMMAND.findall(re.sub(r":[\w.]+", "", str(command))):
            modules += module_files(contract.inputs, word.removesuffix(".py").replace("/", "."), roots)
    return with_imports(contract.inputs, modules, roots)


def data_of_code(contract: Contract) -> list[Path]:
    """Return the repo's data files that those modules name, such as a price list."""
    root = contract.repo / contract.file.runtime.root
    files = []
    for module in code_files(contract):
        folders = [root, *(folder for folder in module.parents if folder.is_relative_to(root))]
        files += files_spelt_in(contract.inputs, module, folders)
    within_repo = [file for file in files if Path(os.path.normpath(file)).is_relative_to(contract.repo)]
    return [file for file in within_repo if file != contract_path(contract.repo)]


def _with_what_they_use(contract: Contract, files: Iterable[Path]) -> list[Path]:
    found = []
    for file in files:
        found += files_used_by(contract.inputs, file) if file.suffix == ".py" else [file]
    return found


def _step_files(contract: Contract, steps: Sequence[Written[Any]], default_world: str | None = None) -> list[Path]:
    files: list[Path] = []
    for written in steps:
        step = written.preview
        folder = written.place.file.parent
        if step.python:
            files += _with_what_they_use(contract, _matching(contract, folder, step.python.rpartition(":")[0]))
        for source in (step.rows or {}).values():
            if isinstance(source, str):
                files += _matching(contract, folder, source)
        if step.file:
            world = step.world or default_world or next(iter(contract.file.worlds))
            for file in _matching(contract, folder, step.file):
                files += [file, *_included_by(contract, world, file)]
    return files


def _matching(contract: Contract, folder: Path, name: str) -> list[Path]:
    """A part of a name that only a lease can fill in may turn out to be anything."""
    return contract.inputs.matching(folder, _LATER_VALUE.sub("*", name))


def _included_by(contract: Contract, world: str, file: Path) -> Sequence[Path]:
    kind = contract.file.worlds[world].kind
    with contract.inputs.in_use():
        return contract.inputs.once(("included", kind, file), lambda: kind.included_files(file))
