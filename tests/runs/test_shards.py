import shutil

import pytest
from support import FIXTURES, Repo

from orchestrator.errors import InputError
from orchestrator.records.results import Report
from orchestrator.runs.exit_status import exit_status
from orchestrator.runs.merge import merge
from orchestrator.runs.store import find_runs, load_run

AGENTS = "from library.agent import run\n\ndef idle(message):\n    return 'No.'\n"


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    library = Repo(shutil.copytree(FIXTURES / "library", tmp_path_factory.mktemp("shards") / "repo"))
    library.agents(AGENTS, "run", "idle")
    library.scenario("again", **library.read("scenarios/lend.yaml"))
    shards = []
    for index in (1, 2, 3):
        shards.append(library.do("run", agents=["run", "idle"], trials=2, shard=(index, 3)))
        library.write(f"shard-{index}.json", shards[-1].model_dump_json())
    return library, shards


def merged(*shards):
    merge([(f"part{number}", shard) for number, shard in enumerate(shards, 1)], report := Report())
    return report


def test_the_merged_shards_are_the_whole_run(sharded):
    library, shards = sharded
    assert [len(shard.trials) for shard in shards] == [4, 2, 2]
    whole = library.do("run", agents=["run", "idle"], trials=2).model_dump(mode="json")
    result = library.orch("merge", shards[2].run, library.path / "shard-1.json", shards[1].run, "--json")
    assert result.returncode == 1
    for key in ("agents", "comparisons", "scenarios", "plan", "planned"):
        assert result.json[key] == whole[key]
    assert library.orch("report", "--json").json["source"] == [shard.run for shard in shards]


def test_a_folder_of_printed_shards_is_merged_and_its_other_files_are_passed_over(sharded, tmp_path):
    library, shards = sharded
    with pytest.raises(InputError, match="holds no stored run"):
        find_runs(library.path, str(tmp_path))
    for index, text in enumerate(["[]", "", "{}", *(shard.model_dump_json() for shard in shards)]):
        Repo(tmp_path).write(f"artifact-{index}/run.json", text)
    assert len(merged(*map(load_run, find_runs(library.path, str(tmp_path)))).trials) == 8


def test_a_missing_repeated_foreign_or_unfinished_shard_is_noticed(sharded):
    first, second, third = sharded[1]
    foreign = third.model_copy(update={"inputs": {**third.inputs, "code": "other"}})
    for shards, complaint in [
        ((first, third), "missing: the shard 2/3"),
        ((first, second, second, third), "2/3 is given 2 times: part2, part3"),
        ((first, second, foreign), "differ in their code"),
        ((first, second, Report()), "part3 is not a shard"),
    ]:
        with pytest.raises(InputError, match=complaint):
            merged(*shards)
    cut = merged(first.model_copy(update={"trials": first.trials[1:]}), second, third)
    assert (exit_status(cut), "lacks 1 trial" in cut.error) == (4, True)


def test_a_shard_with_nothing_to_do_passes_and_a_wrong_one_is_refused(sharded):
    library, _ = sharded
    empty = library.do("run", shard=(5, 5))
    assert (empty.exit_status, empty.trials, bool(empty.run)) == (0, [], True)
    assert library.orch("run", "--shard", "0/3").returncode == 2
