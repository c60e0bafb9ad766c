import os
import shutil

import pytest
from hypothesis import HealthCheck, settings
from support import FIXTURES, Repo

os.environ.setdefault("ORCH_SANDBOX", "local")
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def repo(tmp_path):
    """An empty repository."""
    return Repo(tmp_path / "repo")


@pytest.fixture
def library(tmp_path):
    """A lending library: three tools, a right agent and the scenario `lend`."""
    return Repo(shutil.copytree(FIXTURES / "library", tmp_path / "repo", ignore=shutil.ignore_patterns(".orch")))
