from contextlib import ExitStack

import pytest

from orchestrator.project.workspace import Workspace
from orchestrator.report.chorus import Chorus
from orchestrator.scenarios.proof import prove


@pytest.fixture
def proof():
    """That of a repo's one scenario, without the gate."""

    def only_proof(repo):
        workspace = Workspace(repo.path, None)
        with ExitStack() as stack:
            (scenario,) = workspace.scenarios((), ())
            return prove(workspace.open(stack, Chorus()), scenario, False).report

    return only_proof
