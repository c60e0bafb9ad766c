"""orch's scenarios as pytest tests, and its worlds as a fixture.

pytest loads this in every project, so orch itself is imported only once a scenario or the fixture is met.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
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
    repo = parent.config.stash[REPOS].with_scenario(file_path)
    return ScenarioFile.from_parent(parent, path=file_path, repo=repo) if repo else None


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not (wanted := set(config.getoption("orch_tag"))):
        return
    tags = {item: set(item.scenario.tags) if isinstance(item, ScenarioItem) else set() for item in items}
    for tag in sorted(wanted.difference(*tags.values())):
        warnings.warn(pytest.PytestConfigWarning(f"--orch-tag: no collected scenario has the tag {tag}"), stacklevel=1)
    config.hook.pytest_deselected(items=[item for item in items if not wanted & tags[item]])
    items[:] = [item for item in items if wanted & tags[item]]


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """A green run shows its isolation and its waivers too. Properties reach here from xdist's workers."""
    reports = [report for group in terminalreporter.stats.values() for report in group]
    pairs = [pair for report in reports for pair in getattr(report, "user_properties", ())]
    shown = ("orch sandbox", "orch state", "orch waived")
    for line in dict.fromkeys(f"{key}: {value}" for key, value in pairs if key in shown):
        terminalreporter.line(line)


@pytest.fixture
def orch_world(request: pytest.FixtureRequest) -> Iterator[World]:
    """A fresh copy of the baseline, for this test alone. It is the first world; `orch_world["name"]` is another."""
    with request.config.stash[REPOS].around(request.path).opened().lease() as world:
        yield world
