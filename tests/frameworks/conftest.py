import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import FIXTURES, Repo

from orchestrator.lease.conversation import converse
from orchestrator.lease.programs import Cast
from orchestrator.project.workspace import Workspace
from orchestrator.report.chorus import Chorus

HERE = Path(__file__).parent


class Bench:
    """The lending library with the modules of `apps/`, in an environment that has the real frameworks."""

    def __init__(self, folder, stack, install, **contract):
        self.repo = Repo(shutil.copytree(FIXTURES / "library", folder, ignore=shutil.ignore_patterns(".orch")))
        shutil.copytree(HERE / "apps", folder, dirs_exist_ok=True)
        shutil.copy(HERE / install, folder)
        self.repo.contract(runtime={"install": install}, **{"agents": None, **contract})
        self.lab = Workspace(folder, None).open(stack, Chorus())

    def arguments(self, tool):
        found = self.lab.toolbox.found[tool]
        assert "schema" in found, found
        return list(found["schema"]["properties"])

    def calls(self, *calls):
        with self.lab.lease() as lease:
            return [lease.call(tool, args) for tool, args in calls]

    def talk(self, name):
        """Says "a" and then "b". Gives the conversation, and the calls that were recorded."""
        agent = self.lab.contract.file.agents[name]
        with self.lab.lease(cast=Cast(agent, self.lab.toolbox.sites)) as lease:
            conversation = converse(lease, agent, ["a", "b"])
            return conversation, [(call.turn, call.tool, call.args) for call in lease.recorder.calls]

    def gate(self, *tools):
        """Gives the probes that failed, and the tools that were seen to succeed."""
        listed = self.repo.read("orch.yaml")["tools"]
        copy = shutil.copytree(self.repo.path, self.repo.path.with_name("gated"), dirs_exist_ok=True)
        gated = Repo(copy)
        gated.contract(tools={name: listed[name] for name in tools})
        report = gated.do("provision", jobs=1)
        happy = {
            one.id.split(":")[1] for one in report.probes if one.id.startswith("happy:") and one.status == "passed"
        }
        return report.gate, [(one.id, one.detail) for one in report.probes if one.status == "failed"], happy


@pytest.fixture(scope="module")
def open_bench(tmp_path_factory):
    with ExitStack() as stack:
        yield lambda install, **contract: Bench(tmp_path_factory.mktemp("bench") / "repo", stack, install, **contract)
