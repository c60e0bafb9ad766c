import pytest
from support import require

from orch_kinds.compose.rendering import compose_command
from orchestrator.errors import WorldUnavailable


@pytest.fixture(autouse=True, scope="session")
def compose_program(docker_engine):
    try:
        compose_command("the tests")
    except WorldUnavailable:
        require(False, "Compose 2 or later")
