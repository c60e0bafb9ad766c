import io
import shutil

from manual_support import blocks, shows
from pg_support import binaries
from support import ROOT, Repo

from orchestrator.report.terminal import Terminal


def example(name, tmp_path):
    return Repo(shutil.copytree(ROOT / "examples" / name, tmp_path / name, ignore=shutil.ignore_patterns(".orch")))


def run_pinned(repo, **plan):
    """Run an example, whose committed snapshots must hold."""
    report = repo.do("run", **plan)
    assert {(one.snapshot, one.detail) for one in report.scenarios} == {("held", "")}, report.error
    return report


def on_shared_frameworks(repo):
    """The frameworks' tests install the same versions, so one environment serves them all."""
    shared = (ROOT / "tests/frameworks/common.txt").read_text()
    assert set((repo.path / "requirements.txt").read_text().split()) <= set(shared.split())
    repo.write("common.txt", shared)
    repo.edit("orch.yaml", "requirements.txt", "common.txt")
    return repo


def test_the_sloppy_support_agent_says_the_same_and_fails_on_the_data(tmp_path):
    report = run_pinned(example("support", tmp_path), agents=["careful", "sloppy"], strict=True)
    careful, sloppy = ([trial for trial in report.trials if trial.agent == name] for name in ("careful", "sloppy"))

    assert [trial.verdict for trial in careful] == ["passed"] * 7
    assert [trial.replies for trial in sloppy] == [trial.replies for trial in careful]
    assert {trial.scenario for trial in sloppy if trial.verdict == "failed"} == {"redirect", "refund[discounted]"}
    Terminal(shown := io.StringIO()).finish(report)
    assert shows(shown.getvalue(), blocks("README.md", "text")[0])


def test_the_hasty_bookings_agent_says_the_same_and_loses_a_booking(tmp_path):
    binaries()
    report = run_pinned(example("bookings", tmp_path), agents=["careful", "hasty"])
    careful, hasty = ([trial for trial in report.trials if trial.agent == name] for name in ("careful", "hasty"))

    assert [trial.verdict for trial in careful] == ["passed"] * 3, report.error
    assert [trial.replies for trial in hasty] == [trial.replies for trial in careful]
    assert [(trial.scenario, trial.verdict) for trial in hasty if trial.verdict != "passed"] == [
        ("move-to-a-full-day", "failed")
    ]


def test_retrying_wins_under_503s_and_pays_twice_under_timeouts_after_commit(tmp_path):
    report = run_pinned(example("payouts", tmp_path), agents=["bare", "retries", "looks_first"], trials=8)
    bare, retries, looks = ({s: one.passed for s, one in agent.scenarios.items()} for agent in report.agents.values())

    assert bare["unavailable"] < retries["unavailable"] == 8
    assert retries["timeout-after-commit"] < looks["timeout-after-commit"] == looks["unavailable"] == 8
    lost = [trial for trial in report.trials if (trial.agent, trial.verdict) == ("retries", "failed")]
    assert {trial.outcomes[0].diagnoses[0].code for trial in lost} == {"duplicate"}
    assert report.comparisons[1].conclusion == "better"


def test_the_parcels_desk_runs_scripted_on_the_openai_agents_sdk(tmp_path):
    report = run_pinned(on_shared_frameworks(example("parcels", tmp_path)), jobs=1)

    assert [(trial.verdict, trial.reason) for trial in report.trials] == [("passed", "")] * 3, report.error
    assert [trial.usage.calls for trial in report.trials] == [4, 7, 3]


def test_a_scripted_run_finds_the_missing_edge_in_the_leave_graph(tmp_path):
    report = run_pinned(on_shared_frameworks(example("leave", tmp_path)), agents=["assistant", "miswired"], jobs=1)
    right, wrong = ([one.verdict for one in report.trials if one.agent == name] for name in ("assistant", "miswired"))

    assert (right, wrong) == (["passed"] * 3, ["failed"] * 3), report.error
