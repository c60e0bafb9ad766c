import json
import signal

from support import wait_until

from orchestrator.runs.store import load_run, stored_runs

AGENT = """
    from library.agent import run as lend

    def run(message):
        return lend(message) if message != "refuse" else "No."
"""
# A check runs in orch's own process, so this holds a run at its third trial until it is killed.
HOLD = """
    import os, threading

    def third_trial(world, trial):
        if trial.number == 3 and os.environ.get("HOLD_THE_RUN"):
            threading.Event().wait()
"""


def finished(library):
    return [line for path in library.path.glob(".orch/runs/*/trials.jsonl") for line in path.read_text().splitlines()]


def test_a_killed_run_goes_on_with_what_is_missing_unless_its_inputs_changed(library):
    library.agents(AGENT, "run")
    library.write("scenarios/hold.py", HOLD)
    checks = [{"same_as_solution": True}, {"python": "hold.py:third_trial"}]
    library.scenario(checks=checks, limits={"check_time": "10m"})
    with library.start("run", "--trials", 8, "--jobs", 1, env={"HOLD_THE_RUN": "1"}) as process:
        try:
            assert wait_until(lambda: len(finished(library)) == 2, 120)
            assert "still running" in library.do("run", trials=8, resume=True).error
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    (folder,) = stored_runs(library.path)
    kept = finished(library)
    (folder / "trials.jsonl").write_text("\n".join([*kept, '{"version": 1, "scen']))

    assert "it had trials 8, and this command has 3" in library.do("run", trials=3, resume=True).error
    library.edit("trying.py", "No.", "Never.")
    refused = library.do("run", trials=8, resume=True)
    assert refused.exit_status == 2 and "the repo changed since (newer files: trying.py)" in refused.error
    library.edit("trying.py", "Never.", "No.")
    report = library.do("run", trials=8, resume=True)

    assert (report.run, report.exit_status, [one.number for one in report.trials]) == (folder.name, 0, [*range(1, 9)])
    assert finished(library)[:2] == kept and load_run(folder).agents["run"].passed == 8
    events = [json.loads(line) for line in (folder / "trajectories.jsonl").read_text().splitlines()]
    assert sorted(one["number"] for one in events if one["event"] == "user") == [*range(1, 9)]


def test_a_run_stops_at_the_first_failure_and_only_failures_are_run_again(library):
    library.agents(AGENT, "run")
    library.scenario("a", **{**library.read("scenarios/lend.yaml"), "instruction": "refuse"})
    stopped = library.do("run", trials=2, jobs=1, fail_fast=True)
    assert ([one.key for one in stopped.trials], stopped.planned, stopped.exit_status) == ([("a", "run", 1)], 4, 1)
    assert len(library.do("run", trials=2, resume=True).trials) == 4

    library.edit("trying.py", '"refuse"', '"never"')
    again = library.do("run", failed=True)
    assert [(*one.key, one.verdict) for one in again.trials] == [("a", "run", 1, "passed"), ("a", "run", 2, "passed")]
    nothing = library.do("run", failed=True)
    assert (nothing.trials, nothing.exit_status) == ([], 0)


def test_a_part_of_a_run_never_passes_for_the_whole(library):
    library.agents(AGENT, "run")
    library.scenario("m", **{**library.read("scenarios/lend.yaml"), "instruction": "refuse"})
    library.scenario("n", **library.read("scenarios/m.yaml"))
    stopped = library.do("run", jobs=1, fail_fast=True, min_pass_rate=0.5)
    assert (stopped.agents["run"].rate, stopped.exit_status) == (0.5, 1)
    assert "Use --resume" in library.do("run", failed=True, names=["lend"]).error
    regraded = library.do("regrade", run=stopped.run)
    assert (len(regraded.trials), regraded.exit_status, "lacks 1 trial" in regraded.error) == (2, 4, True)

    library.do("run")
    begun = library.do("run", failed=True, fail_fast=True, jobs=1)
    ended = library.do("run", failed=True, resume=True)
    assert (len(begun.trials), ended.run, [one.scenario for one in ended.trials]) == (1, begun.run, ["m", "n"])


def test_runs_are_pruned_only_on_request(library):
    names = [library.do("run").run for _ in range(3)]
    library.orch("clean")
    assert [path.name for path in stored_runs(library.path)] == names
    library.orch("clean", "--keep-runs", 1)
    assert [path.name for path in stored_runs(library.path)] == names[-1:]
    assert library.orch("report", "--json").json["trials"][0]["verdict"] == "passed"
