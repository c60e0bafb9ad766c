from contextlib import ExitStack

import pytest

from orchestrator.grading.proof import prove
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup


@pytest.fixture
def proof():
    """That of a repo's one scenario, without the gate."""

    def only_proof(repo):
        workspace = Workspace(repo.path, None)
        with ExitStack() as stack:
            (scenario,) = workspace.scenarios((), ())
            return prove(workspace.open(stack, ReporterGroup()), scenario, False).report

    return only_proof
