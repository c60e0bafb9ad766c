import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import FIXTURES, Repo, talk_to

from orchestrator.gate import run_gate
from orchestrator.lease.programs import AgentSetup
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup

HERE = Path(__file__).parent


class Bench:
    """The lending library with the modules of `apps/`, in an environment that has the real frameworks."""

    def __init__(self, folder, stack, install, worlds=(), **contract):
        self.repo = Repo(shutil.copytree(FIXTURES / "library", folder, ignore=shutil.ignore_patterns(".orch")))
        shutil.copytree(HERE / "apps", folder, dirs_exist_ok=True)
        shutil.copy(HERE / install, folder)
        worlds = {**self.repo.read("orch.yaml")["worlds"], **dict(worlds)}
        self.repo.contract(runtime={"install": install}, worlds=worlds, **contract)
        self.testbed = Workspace(folder, None).open(stack, ReporterGroup(), jobs=1)  # a second slot would import again

    def arguments(self, tool):
        found = self.testbed.toolbox.found[tool]
        assert "schema" in found, found
        return list(found["schema"]["properties"])

    def calls(self, *calls):
        with self.testbed.lease() as lease:
            return [lease.call(tool, args) for tool, args in calls]

    def talk(self, name):
        """Says "a" and then "b". Gives the conversation, and the calls that were recorded."""
        agent = self.testbed.contract.file.agents[name]
        with self.testbed.lease(agent_setup=AgentSetup(agent, self.testbed.toolbox.sites)) as lease:
            conversation = talk_to(lease, name, ["a", "b"])
            return conversation, [(call.turn, call.tool, call.args) for call in lease.recorder.calls]

    def attempts(self, name):
        """Gives the calls that the framework turned down in one turn, and those that it made."""
        agent = self.testbed.contract.file.agents[name]
        with self.testbed.lease(agent_setup=AgentSetup(agent, self.testbed.toolbox.sites)) as lease:
            conversation = talk_to(lease, name, ["a"])
            assert not conversation.failure, conversation.log
            both = lease.recorder.hindrances.rejected_calls, lease.recorder.calls
            return [[(call.tool, call.args) for call in calls] for calls in both]

    def gate(self):
        """Gives why probes failed, by tool, and the tools that were seen to succeed."""
        probes = [(one.id.split(":"), one) for one in run_gate(self.testbed)]
        failed = {id[1]: one.detail for id, one in probes if one.status == "failed"}
        return failed, {id[1] for id, one in probes if id[::2] == ["happy", "succeeds"] and one.status == "passed"}


@pytest.fixture(scope="module")
def open_bench(tmp_path_factory):
    with ExitStack() as stack:
        yield lambda install, **contract: Bench(tmp_path_factory.mktemp("bench") / "repo", stack, install, **contract)
