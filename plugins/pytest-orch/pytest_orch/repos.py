"""Which contract a file belongs to, and one open project for each."""

from __future__ import annotations

import os
from collections import defaultdict
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from .clashes import clash

if TYPE_CHECKING:
    from orchestrator import Project, ScenarioInfo


def _has_contract(folder: Path) -> bool:
    with suppress(OSError):
        return (folder / "orch.yaml").is_file() or (folder / "orch.yml").is_file()
    return False


def _nearest(path: Path) -> Path | None:
    path = Path(os.path.abspath(path))  # not resolved: `scenarios` may be a link out of the repo
    return next((folder.resolve() for folder in (path, *path.parents) if _has_contract(folder)), None)


class Repo:
    def __init__(self, path: Path, sandbox: str | None) -> None:
        self.path, self._sandbox = path, sandbox
        self._stack = ExitStack()
        self._is_open = False
        self._problem = ""

    @cached_property
    def _project(self) -> Project:
        from orchestrator import Project

        return Project(self.path, sandbox=self._sandbox)

    @cached_property
    def _by_file(self) -> dict[Path, list[ScenarioInfo]]:
        """All at once, which is quicker. If one has a mistake, each is read by itself."""
        from orchestrator import OrchError

        project, found = self._project, defaultdict(list)
        with suppress(OrchError):
            for scenario in project.scenarios():
                found[scenario.path].append(scenario)
        return found

    def scenarios_in(self, file: Path) -> list[ScenarioInfo]:
        if self._problem:  # a mistake in the contract is told once, not for every scenario
            return []
        if problem := clash():
            self._problem = problem
            raise pytest.Collector.CollectError(problem)
        from orchestrator import OrchError

        try:
            by_file = self._by_file
        except OrchError as error:
            self._problem = str(error)
            raise pytest.Collector.CollectError(self._problem) from None
        home = next(folder for folder in file.parents if folder.resolve() == self.path)
        file = self.path / file.relative_to(home)  # as orch names it, whatever links pytest came by
        try:
            return by_file.get(file) or self._project.scenarios(str(file))
        except OrchError as error:
            raise pytest.Collector.CollectError(str(error)) from None

    def opened(self) -> Project:
        """A world that did not build is not built again for every test."""
        if not (self._is_open or self._problem):
            self._problem = clash()
        if not (self._is_open or self._problem):
            from orchestrator import OrchError

            try:
                self._stack.enter_context(self._project)
                self._is_open = True
            except OrchError as error:
                self._problem = str(error)
        if self._problem:
            pytest.fail(self._problem, pytrace=False)
        return self._project

    def close(self) -> None:
        self._is_open = False
        self._stack.close()


class Repos:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._repos: dict[Path, Repo] = {}
        named, home = config.getini("orch_repo"), config.inipath.parent if config.inipath else config.rootpath
        self._named: Path | None = (home / named).resolve() if named else None
        if self._named and not _has_contract(self._named):
            raise pytest.UsageError(f"orch_repo: there is no orch.yaml in {self._named}. Name the folder that has it.")

    @cached_property
    def _in_play(self) -> set[Path | None]:
        """A contract deeper down than what pytest was given is an example or a test's data, and is left alone."""
        given = [self._config.invocation_params.dir / arg.partition("::")[0] for arg in self._config.args]
        return {self._named, *(_nearest(path) for path in given)}

    def _at(self, path: Path) -> Repo:
        return self._repos.setdefault(path, Repo(path, self._config.getoption("orch_sandbox")))

    def with_scenario(self, file: Path) -> Repo | None:
        if file.suffix.lower() not in (".yaml", ".yml"):
            return None
        for folder in file.parents:
            if folder.name == "scenarios" and (path := folder.parent.resolve()) in self._in_play:
                hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
                return None if hidden else self._at(path)
        return None

    def around(self, test: Path) -> Repo:
        if not (path := self._named or _nearest(test)):
            pytest.fail(
                f"there is no orch.yaml in {test.parent} or above it. `orch provision` writes one. "
                "If it is elsewhere, set orch_repo to its folder in pytest's configuration.",
                pytrace=False,
            )
        return self._at(path)

    def close(self) -> None:
        with ExitStack() as stack:
            for repo in self._repos.values():
                stack.callback(repo.close)


REPOS = pytest.StashKey[Repos]()
