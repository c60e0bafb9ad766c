import json
import random

import pytest
from fault_support import HABITS, IN_PYTHON

from orchestrator.records.results import CheckResult, Report, ScenarioProof, Trial
from orchestrator.runs.comparison import compare_reports
from orchestrator.runs.statistics import clustered, newcombe, pass_k, wilson
from orchestrator.runs.summary import conclude


def near(*values):
    return pytest.approx(values, abs=0.001)


def test_the_intervals_are_the_published_ones():
    assert wilson(27, 40) == near(0.520, 0.799)
    assert newcombe((27, 40), (40, 40)) == (0.325, near(0.173, 0.480))
    assert newcombe((0, 20), (15, 20)) == (0.75, near(0.478, 0.888))
    assert newcombe((20, 20), (20, 20)) == (0, near(-0.161, 0.161))


def test_pass_k_is_the_mean_chance_that_k_trials_all_pass():
    assert pass_k([(2, 4), (4, 4), (0, 0)]) == pytest.approx({1: 0.75, 2: 7 / 12, 3: 0.5, 4: 0.5}, abs=1e-6)


def test_trials_that_agree_within_a_scenario_count_as_one():
    assert clustered([(50, 50), (50, 50), (0, 50)]) == near(*wilson(2, 3))
    assert clustered([(1, 1), (1, 1), (0, 1)]) == near(*wilson(2, 3))
    assert clustered([(25, 50), (25, 50)]) == wilson(50, 100)


def test_the_suites_interval_covers_the_truth_where_wilsons_does_not():
    draw, covered, naive = random.Random(1), 0, 0
    for _ in range(400):
        rates = [draw.betavariate(1.4, 0.6) for _ in range(20)]
        suite = [(sum(draw.random() < rate for _ in range(20)), 20) for rate in rates]
        (low, high), (narrow_low, narrow_high) = clustered(suite), wilson(sum(c for c, _ in suite), 400)
        covered, naive = covered + (low <= 0.7 <= high), naive + (narrow_low <= 0.7 <= narrow_high)
    assert covered / 400 > 0.92 and naive / 400 < 0.65


def report_of(least=None, **verdicts):
    """A letter for each trial: p, f, u or e."""
    words = {word[0]: word for word in ("passed", "failed", "unknown", "error")}
    proof = ScenarioProof(name="s", proof="proved", tags=["money"], goals=["paid"], calls=2)
    checks = [CheckResult(name="goal paid", status="passed", goal="paid")]
    report = Report(command="run", run="r", scenarios=[proof], min_pass_rate=least)
    for agent, letters in verdicts.items():
        report.trials += [
            Trial(scenario="s", agent=agent, number=n, verdict=words[one], checks=checks * (one != "e"))
            for n, one in enumerate(letters, 1)
        ]
    conclude(report, list(verdicts))
    return report


def test_goals_have_their_own_results_and_tags_the_trials():
    agent = report_of(a="ppfe").agents["a"]
    assert [(one.passed, one.failed, one.error) for one in (agent.goals["paid"], agent.tags["money"])] == [
        (3, 0, 1),
        (2, 1, 1),
    ]
    assert (agent.scenarios["s"].interval, agent.solution_calls) == (wilson(2, 3), 2)


def test_a_goal_that_was_never_checked_has_not_passed():
    report = report_of(a="u")
    report.trials[0].checks = [CheckResult(name="outcome loans", status="unknown")]
    conclude(report, ["a"])
    assert (report.agents["a"].goals["paid"].passed, report.agents["a"].goals["paid"].unknown) == (0, 1)


@pytest.mark.parametrize(("other", "counts"), [("passed", (0, 1)), ("broken", (1, 0))])
def test_a_goal_shares_an_error_unless_that_is_another_checks(other, counts):
    report = report_of(a="e")
    report.trials[0].checks = [CheckResult(name="", status="failed", goal="paid"), CheckResult(name="", status=other)]
    conclude(report, ["a"])
    assert (report.agents["a"].goals["paid"].failed, report.agents["a"].goals["paid"].error) == counts


def test_a_comparison_names_a_killed_run_and_an_agent_that_one_run_lacks():
    killed = report_of(a="p").model_copy(update={"exit_status": 130})
    left_out = compare_reports(report_of(a="pp", b="pp"), killed).left_out
    assert left_out == ["the agent b", "the trials that r did not finish"]


def test_only_a_clear_drop_fails_a_comparison_of_stored_runs(repo):
    for name, letters in {
        "good": "p" * 20,
        "noisy": "p" * 18 + "ff",
        "bad": "pf" * 10,
        "broken": "p" * 19 + "e",
    }.items():
        repo.write(f"{name}.json", report_of(a=letters).model_dump_json())

    def compare(other, *options):
        return repo.orch("compare", repo.path / "good.json", repo.path / f"{other}.json", *options)

    assert "no clear difference" in (noisy := compare("noisy")).stdout and noisy.returncode == 0
    assert (bad := compare("bad", "--json")).json["comparisons"][0]["conclusion"] == "worse" and bad.returncode == 1
    assert compare("bad", "--margin", "40%").returncode == 0
    assert "1 error" in (broken := compare("broken")).stdout and broken.returncode == 4
    repo.write("later.json", json.dumps({"version": 2}))
    assert "a later orch" in compare("later").stderr


def test_runs_are_compared_by_their_stored_names(library):
    library.agents(IN_PYTHON + HABITS, "run")
    library.do("run", trials=6)
    library.edit("trying.py", "else 7", "else 8")
    library.scenario("new", **library.read("scenarios/lend.yaml"))
    name = library.do("run", trials=6).run
    result = library.orch("compare", "last~1", name, "--json")
    assert (result.returncode, result.json["comparisons"][0]["difference"], result.json["left_out"]) == (1, -1, ["new"])
