"""Which scenarios and agents a command line names."""

import pytest

from orchestrator.errors import InputError
from orchestrator.project.workspace import Workspace

RETURNS = ["returns/late[a]", "returns/late[b]", "returns/lost"]


@pytest.fixture
def workspace(library):
    library.scenario("returns/late", instruction="Hello", solution=[], cases=[{"name": "a"}, {"name": "b"}])
    library.scenario("returns/lost", instruction="Hello", solution=[], tags="slow")
    return Workspace(library.path, None)


@pytest.mark.parametrize(
    ("names", "tags", "chosen"),
    [
        ([], [], ["lend", *RETURNS]),
        (["lend", "lend"], [], ["lend"]),
        (["scenarios/lend.yaml"], [], ["lend"]),
        (["returns"], [], RETURNS),
        (["scenarios/returns/"], [], RETURNS),
        (["*/lo*"], [], ["returns/lost"]),
        (["returns/late[b]"], [], ["returns/late[b]"]),
        (["returns/late[*]"], [], RETURNS[:2]),
        (["returns"], ["slow"], ["returns/lost"]),
    ],
)
def test_scenarios_are_chosen_by_name_path_folder_glob_case_or_tag(workspace, names, tags, chosen):
    assert [scenario.name for scenario in workspace.scenarios(names, tags)] == chosen


@pytest.mark.parametrize(
    ("names", "tags", "nearest"), [(["lnd"], [], "lend"), (["lost"], [], "returns/lost"), ([], ["slo"], "slow")]
)
def test_a_name_that_chooses_nothing_gives_the_nearest(workspace, names, tags, nearest):
    with pytest.raises(InputError, match=rf"Did you mean {nearest}\?"):
        workspace.scenarios(names, tags)


def test_a_mistake_in_one_scenario_does_not_stop_the_choice_of_another(library, workspace):
    library.write("scenarios/broken.yaml", "{")
    assert [scenario.name for scenario in workspace.scenarios(["lend"], [])] == ["lend"]


def test_an_unknown_agent_gives_the_nearest(workspace):
    with pytest.raises(InputError, match=r"Did you mean desk\?"):
        workspace.agents(["dsk"])
