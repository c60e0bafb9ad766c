"""Which contract a file belongs to, and one open project for each."""

from __future__ import annotations

import os
from collections import defaultdict
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from .clashes import name_clash

if TYPE_CHECKING:
    from orchestrator import Project, ScenarioInfo


def _has_contract(folder: Path) -> bool:
    with suppress(OSError):
        return (folder / "orch.yaml").is_file() or (folder / "orch.yml").is_file()
    return False


def _nearest_repo(path: Path) -> Path | None:
    """Return the nearest folder at or above the path that has a contract."""
    path = Path(os.path.abspath(path))  # not resolved: `scenarios` may be a link out of the repo
    for folder in (path, *path.parents):
        if _has_contract(folder):
            return folder.resolve()
    return None


def _configured_repo(config: pytest.Config) -> Path | None:
    """Return the folder that `orch_repo` names in pytest's configuration, if it is set."""
    name = config.getini("orch_repo")
    if not name:
        return None
    base = config.inipath.parent if config.inipath else config.rootpath
    folder: Path = (base / name).resolve()
    if not _has_contract(folder):
        raise pytest.UsageError(f"orch_repo: there is no orch.yaml in {folder}. Name the folder that has it.")
    return folder


class Repo:
    """A folder with a contract. Its project is opened when a test first needs it, and shared from then on."""

    def __init__(self, path: Path, sandbox: str | None) -> None:
        self.path = path
        self._sandbox = sandbox
        self._stack = ExitStack()
        self._is_open = False
        self._problem = ""

    @cached_property
    def _project(self) -> Project:
        from orchestrator import Project

        return Project(self.path, sandbox=self._sandbox)

    @cached_property
    def _scenarios_by_file(self) -> dict[Path, list[ScenarioInfo]]:
        """All the scenarios, read at once for speed. If one has a mistake, this is empty and each is read alone."""
        from orchestrator import OrchError

        project = self._project  # a mistake in the contract is raised from here
        found = defaultdict(list)
        with suppress(OrchError):
            for scenario in project.scenarios():
                found[scenario.path].append(scenario)
        return found

    def scenarios_in(self, file: Path) -> list[ScenarioInfo]:
        if self._problem:  # a mistake in the contract is told once, not for every scenario
            return []
        self._problem = name_clash()
        if self._problem:
            raise pytest.Collector.CollectError(self._problem)
        from orchestrator import OrchError

        try:
            by_file = self._scenarios_by_file
        except OrchError as error:
            self._problem = str(error)
            raise pytest.Collector.CollectError(self._problem) from None
        file = self._as_orch_names_it(file)
        try:
            return by_file.get(file) or self._project.scenarios(str(file))
        except OrchError as error:
            raise pytest.Collector.CollectError(str(error)) from None

    def _as_orch_names_it(self, file: Path) -> Path:
        """Return the file's path under the repo's real folder, whatever links pytest came by."""
        for folder in file.parents:
            if folder.resolve() == self.path:
                return self.path / file.relative_to(folder)
        return file

    def open_project(self) -> Project:
        """Return the open project, or fail the test. A world that did not build is not built again for every test."""
        if not self._is_open and not self._problem:
            self._try_to_open()
        if self._problem:
            pytest.fail(self._problem, pytrace=False)
        return self._project

    def _try_to_open(self) -> None:
        self._problem = name_clash()
        if self._problem:
            return
        from orchestrator import OrchError

        try:
            self._stack.enter_context(self._project)
            self._is_open = True
        except OrchError as error:
            self._problem = str(error)

    def close(self) -> None:
        self._is_open = False
        self._stack.close()


class Repos:
    """All the repos of one pytest session."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._repos: dict[Path, Repo] = {}
        self._configured = _configured_repo(config)

    @cached_property
    def _collected_folders(self) -> set[Path | None]:
        """The repos whose scenarios are collected.

        A contract deeper down than what pytest was given is an example or a test's data, and is left alone.
        """
        folders = {self._configured}
        for argument in self._config.args:
            path = argument.partition("::")[0]
            folders.add(_nearest_repo(self._config.invocation_params.dir / path))
        return folders

    def _repo_at(self, folder: Path) -> Repo:
        if folder not in self._repos:
            self._repos[folder] = Repo(folder, self._config.getoption("orch_sandbox"))
        return self._repos[folder]

    def of_scenario_file(self, file: Path) -> Repo | None:
        """Return the repo that the file is a scenario of, or None if it is not one to collect."""
        if file.suffix.lower() not in (".yaml", ".yml"):
            return None
        for folder in file.parents:
            if folder.name != "scenarios":
                continue
            repo_folder = folder.parent.resolve()
            if repo_folder in self._collected_folders:
                is_hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
                return None if is_hidden else self._repo_at(repo_folder)
        return None

    def of_test(self, test: Path) -> Repo:
        """Return the repo whose worlds a test gets, or fail the test."""
        folder = self._configured or _nearest_repo(test)
        if folder is None:
            pytest.fail(
                f"there is no orch.yaml in {test.parent} or above it. `orch provision` writes one. "
                "If it is elsewhere, set orch_repo to its folder in pytest's configuration.",
                pytrace=False,
            )
        return self._repo_at(folder)

    def close(self) -> None:
        with ExitStack() as stack:
            for repo in self._repos.values():
                stack.callback(repo.close)


REPOS = pytest.StashKey[Repos]()
