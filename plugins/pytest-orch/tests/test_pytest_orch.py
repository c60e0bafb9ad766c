"""pytest, with the plugin, on the lending library in real sandboxes."""

import shutil
from xml.etree import ElementTree

import pytest
from support import FIXTURES, Repo

from orchestrator import OrchError

pytest_plugins = ["pytester"]

AGENTS = """
    import base64, os
    from library import tools

    def right(message):
        tools.lend_book(book_id=10, member_id=1, days=7)
        return "Done."

    def down(message):
        key = base64.b64encode(os.environ.get("DESK_KEY", "").encode()).decode()
        return {"error": f"the provider is down {key}"}
"""
LEND = [{"call": "lend_book", "args": {"book_id": 10, "member_id": 1, "days": "${days}"}}]
FIXTURE_TESTS = """
    import pytest

    @pytest.mark.parametrize("again", range(3))
    def test_fresh(orch_world, again):
        assert orch_world.count("loans") == 1
        assert orch_world.call("lend_book", book_id=10, member_id=1).status == "ok"
        assert orch_world.count("loans") == 2
"""
COUNTING = """
    from orchestrator.plugin import ProbeSuite, hookimpl

    class Counting(ProbeSuite):
        id = "counting"

        def run(self, bench):
            with open({log!r}, "a") as log:
                log.write("gated ")
            return []

    @hookimpl
    def orch_probe_suites():
        return [Counting]
"""


@pytest.fixture
def library(pytester, outside):
    repo = Repo(
        shutil.copytree(FIXTURES / "library", pytester.path, ignore=shutil.ignore_patterns(".orch"), dirs_exist_ok=True)
    )
    repo.agents(AGENTS, "right", "down")
    cases = [{"name": "week", "days": 7}, {"name": "short", "days": 3}]
    repo.scenario("lend/days", instruction="Lend it.", solution=LEND, cases=cases, tags=["smoke"])
    return repo


@pytest.fixture
def outside(tmp_path, monkeypatch):
    """For files that must not change the repository while it is tested."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("ORCH_CACHE_DIR", str(tmp_path / "cache"))
    return Repo(tmp_path)


def run(pytester, *args):
    """In this process, without pytester's unloading of modules, which orch's threads and caches would not survive."""
    pytester._monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda self: None)
    return pytester.runpytest_inprocess("-p", "no:cacheprovider", "-p", "no:hypothesispytest", *args)


def collected(pytester, *args):
    return [line.partition("::")[2] for line in run(pytester, "--co", "-q", *args).outlines if "::" in line]


def test_scenarios_are_selected_by_path_keyword_and_tag_without_building(pytester, library):
    library.write("test_plain.py", "def test_plain(): ...")
    library.write("scenarios/.draft.yaml", "not: a scenario")
    shutil.copytree(FIXTURES / "library", library.path / "examples/other")
    cases = ["lend/days[week]", "lend/days[short]"]
    assert sorted(collected(pytester)) == sorted(["lend", *cases, "test_plain"])
    assert collected(pytester, "scenarios/lend") == collected(pytester, "--orch-tag=smoke") == cases
    assert collected(pytester, "-k", "smoke and week") == cases[:1]
    assert collected(pytester, "scenarios/lend/days.yaml::lend/days[short]") == cases[1:]
    assert collected(pytester, "-m", "not orch") == ["test_plain"]
    assert collected(pytester, "examples/other") == ["lend"]
    both = collected(pytester, "-k", "week", "--orch-agent=right", "--orch-agent=down")
    assert both == ["lend/days[week-right]", "lend/days[week-down]"]
    shutil.move(library.path / "scenarios", library.path / "tasks")
    (library.path / "scenarios").symlink_to("tasks")
    assert collected(pytester, "-k", "smoke") == cases
    assert run(pytester, "--orch-tag=smoek").ret == pytest.ExitCode.NO_TESTS_COLLECTED
    assert run(pytester, "--setup-only").ret == 0 and not (library.path / ".orch").exists()


def test_only_the_agents_fault_is_a_failure_and_each_shows_its_evidence(pytester, library, outside, monkeypatch):
    monkeypatch.setenv("DESK_KEY", "a-long-secret-value")
    library.contract(runtime={"pass_env": ["DESK_KEY"]})
    junit = outside.path / "junit.xml"
    agents = "--orch-agent=right", "--orch-agent=down"
    library.scenario(
        "wrong", instruction="Hi.", solution=[], checks=[{"query": "SELECT count(*) FROM loans", "equals": 2}]
    )
    result = run(pytester, *agents, "--orch-trials=2", f"--junitxml={junit}", "-k", "days or (wrong and right)")
    cases = {case.get("name"): case for case in ElementTree.parse(junit).iter("testcase")}
    assert {name: [one.tag for one in case if one.tag != "properties"] for name, case in cases.items()} == {
        "lend/days[week-right]": [],
        "lend/days[short-right]": ["failure"],
        "lend/days[week-down]": ["error"],
        "lend/days[short-down]": ["error"],
        "wrong[right]": ["error"],
    }
    for text in ("days: expected 3, got 7", "0 of 2 passed", "is down <DESK_KEY>", "blocked: unsolvable"):
        assert text in result.stdout.str()
    result.stdout.fnmatch_lines(["orch sandbox: local (*)"])
    assert not (library.path / ".orch/runs").exists()
    run(pytester, "-k", "short", "--orch-min-pass-rate=0%", "--orch-model=scripted").assert_outcomes(passed=1)


def test_a_failed_gate_is_an_error_for_scenarios_but_not_for_the_fixture_and_a_waiver_shows(pytester, library):
    library.edit("orch.yaml", "writes: true", "writes: false")
    library.write("test_world.py", FIXTURE_TESTS)
    result = run(pytester, "--import-mode=importlib")
    result.assert_outcomes(errors=3, passed=3)
    result.stdout.fnmatch_lines(["the gate failed", "*✗ happy*lend_book*"])
    library.contract(probes={"waive": {"happy:lend_book:*": "on purpose"}})
    result = run(pytester, "scenarios/lend.yaml")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["orch waived: happy:lend_book:*: on purpose"])


def test_a_mistake_in_a_file_is_one_collection_error_with_its_line(pytester, library):
    library.write("scenarios/typo.yaml", "instruction: Hello\nsolution: []\nchekcs: []\n")
    result = run(pytester, "--co")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*collected 3 items / 1 error*", "*scenarios/typo.yaml:3*chekcs*"])
    library.write("orch.yaml", "version: 1\nwrolds: {}\n")
    result = run(pytester)
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*orch.yaml:2*wrolds*"])


def test_a_world_that_does_not_build_and_a_wrong_option_are_errors(pytester, library):
    assert "no sandbox" in run(pytester, "--orch-sandbox=locl").stdout.str()
    for option in ("--orch-trials=0", "--orch-min-pass-rate=90", "--orch-model=fake", "-oorch_repo=db"):
        assert run(pytester, option).ret == pytest.ExitCode.USAGE_ERROR
    result = run(pytester, "scenarios/lend.yaml", "--orch-agent=rihgt", "--orch-agent=right")
    result.assert_outcomes(errors=1, passed=1)
    result.stdout.fnmatch_lines(["*has no agent rihgt*"])
    library.write("db/rows.sql", "INSERT INTO nowhere VALUES (1);")
    result = run(pytester)
    result.assert_outcomes(errors=3)
    result.stdout.fnmatch_lines(["the world db did not build"])


def test_xdists_workers_build_and_gate_once(pytester, library, outside):
    log = str(outside.path / "log")
    outside.write("counting.py", COUNTING.format(log=log))
    outside.write("counting-1.dist-info/METADATA", "Name: counting\nVersion: 1\n")
    outside.write("counting-1.dist-info/entry_points.txt", "[orch]\ncounting = counting\n")
    library.write("seed.py", f"def note(world):\n    with open({log!r}, 'a') as log:\n        log.write('built ')\n")
    worlds = library.read("orch.yaml")["worlds"]
    worlds["db"]["build"].append({"python": "seed.py:note"})
    library.contract(worlds=worlds)
    library.write("test_world.py", FIXTURE_TESTS)
    library.contract(runtime={"exclude": ["/stdout", "/stderr", "/runpytest-*"]})  # pytester's own files
    result = pytester.runpytest_subprocess("-n2", "--dist=each", "-k", "short or fresh")
    result.assert_outcomes(passed=6, failed=2)
    result.stdout.fnmatch_lines(["*days: expected 3, got 7", "orch sandbox: local (*)"])
    assert (outside.path / "log").read_text() == "built gated "


def test_without_a_contract_nothing_is_collected_or_imported(pytester):
    Repo(pytester.path).write("scenarios/other.yaml", "for: another tool")
    pytester.makepyfile("""
        import sys

        def test_light():
            assert "pytest_orch" in sys.modules and not {"orchestrator", "pydantic"} & set(sys.modules)

        def test_world(orch_world): ...
    """)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["there is no orch.yaml in *"])


def test_a_project_runs_all_by_default_and_refuses_wrong_arguments(library):
    with library.project() as project:
        for wrong in ({"scenarios": ["lend"]}, {"scenarios": []}, {"agents": "right"}, {"trials": 0}, {"model": "x"}):
            with pytest.raises(OrchError, match=r"Project\.run: "):
                project.run(**wrong)
        report = project.run()
    assert (report.exit_status, report.agents["right"].passed, report.agents["right"].failed) == (1, 2, 1)


def test_a_module_of_the_users_that_hides_one_of_orchs_is_named_with_the_way_out(pytester, library):
    library.write("orchestrator.py", "")
    result = pytester.runpytest_subprocess("-p", "no:cacheprovider", "--co", "-q")
    result.stdout.fnmatch_lines(["*/orchestrator.py would*orch run*", "*1 error*"])
