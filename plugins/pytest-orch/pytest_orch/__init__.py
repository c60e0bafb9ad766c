"""orch's scenarios as pytest tests, and its worlds as a fixture.

pytest loads this in every project, so orch itself is imported only once a scenario or the fixture is met.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from .items import ScenarioFile, ScenarioItem
from .options import add_options
from .repos import REPOS, Repos

if TYPE_CHECKING:
    from orchestrator import World


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "orch: a scenario of orch's")
    config.stash[REPOS] = Repos(config)


def pytest_sessionfinish(session: pytest.Session) -> None:
    session.config.stash[REPOS].close()


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> ScenarioFile | None:
    repo = parent.config.stash[REPOS].of_scenario_file(file_path)
    if repo is None:
        return None
    return ScenarioFile.from_parent(parent, path=file_path, repo=repo)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Keep only the scenarios that have one of the tags given with --orch-tag."""
    wanted = set(config.getoption("orch_tag"))
    if not wanted:
        return
    selected: list[pytest.Item] = []
    deselected = []
    unmatched = set(wanted)
    for item in items:
        if isinstance(item, ScenarioItem) and wanted.intersection(item.scenario.tags):
            selected.append(item)
            unmatched.difference_update(item.scenario.tags)
        else:
            deselected.append(item)
    for tag in sorted(unmatched):
        warnings.warn(pytest.PytestConfigWarning(f"--orch-tag: no collected scenario has the tag {tag}"), stacklevel=1)
    config.hook.pytest_deselected(items=deselected)
    items[:] = selected


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Show the isolation and the waivers, even of a green run.

    They are read from the tests' properties, because those also reach here from xdist's workers.
    """
    lines = []
    for report in chain.from_iterable(terminalreporter.stats.values()):
        for key, value in getattr(report, "user_properties", ()):
            if key in ("orch sandbox", "orch state", "orch waived"):
                lines.append(f"{key}: {value}")
    for line in dict.fromkeys(lines):
        terminalreporter.line(line)


@pytest.fixture
def orch_world(request: pytest.FixtureRequest) -> Iterator[World]:
    """A fresh copy of the baseline, for this test alone. It is the first world; `orch_world["name"]` is another."""
    repo = request.config.stash[REPOS].of_test(request.path)
    with repo.open_project().lease() as world:
        yield world
