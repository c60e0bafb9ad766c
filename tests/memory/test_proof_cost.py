"""A new sandbox imports the agent's libraries again, which can take longer than many proofs."""

from contextlib import ExitStack

from orchestrator.grading.proof import prove
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup


def test_a_scenario_that_is_not_proved_leaves_its_sandbox_for_the_next(library):
    library.scenario(solution=[{"call": "find_book", "args": {"book_id": 404}}])
    workspace = Workspace(library.path, None)
    with ExitStack() as stack:
        testbed = workspace.open(stack, ReporterGroup())
        with testbed.lease() as first:
            pass
        (scenario,) = workspace.scenarios(["lend"], [])
        assert prove(testbed, scenario, strict=False).report.proof == "unsolvable"
        with testbed.lease() as last:
            assert last.slot is first.slot
