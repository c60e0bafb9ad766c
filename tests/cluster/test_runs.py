import json
import signal

from pg_support import on_postgres
from provider_support import KEY, files_with, providing, with_agents
from support import processes_with, wait_until

AGENTS = """
    import os
    from library import agent

    def right(message):
        assert os.environ["REGION"] == "north" and not os.path.exists("scenarios")
        return agent.run(message)

    def idle(message):
        return "No."
"""
LOOKS_AROUND = """
    import os, pathlib

    def no_secrets(world, trial):
        if "DESK_KEY" in os.environ and os.environ["DESK_KEY"].startswith("the-workers"):
            folder = next(one for one in pathlib.Path(__file__).parents if one.name.startswith("orch-run-"))
            files = [one for one in folder.rglob("*") if one.is_file()]
            assert [one for one in files if one.name.endswith(".env") or ".git" in one.parts] == []
            assert [one for one in files if b"-".join([b"never", b"sent"]) in one.read_bytes()] == []
"""


def lines(library, name):
    return [json.loads(line) for path in library.path.glob(f".orch/runs/*/{name}") for line in path.open()]


def test_verdicts_equal_a_local_runs_and_no_secret_travels(shared, library, monkeypatch):
    monkeypatch.setenv("DESK_KEY", "the-callers-key")
    monkeypatch.chdir(library.path)
    library.agents(AGENTS, "right", "idle")
    library.contract(runtime={"env_file": ".env.example", "pass_env": ["DESK_KEY"]})
    library.write(".env.example", "REGION=north")
    for name in (".env", "scenarios/prod.env", ".git/config"):
        library.write(name, "TOKEN=never-sent")
    library.write("../outside.py", LOOKS_AROUND)
    library.scenario(
        instruction="Lend me Tides. It is ${now}",
        faults=[{"tool": "lend_book", "kind": "unavailable", "rate": 0.5}],
        checks=[{"same_as_solution": True}, {"python": "../../outside.py:no_secrets"}],
    )
    plan = {"agents": ["right", "idle"], "trials": 12, "shard": (2, 2)}
    remote = library.do("run", scheduler=shared.address, **plan)
    assert (remote.error, shared.leftovers()) == ("", [])
    events = lines(library, "trajectories.jsonl")
    local = library.do("run", **plan)

    def results(report):
        return [
            (
                one.key,
                one.verdict,
                one.reason[:60],
                [(c.status, c.file) for c in one.checks],
                [c.fault for c in one.calls],
            )
            for one in report.trials
        ]

    assert results(remote) == results(local)
    passed = [one for one in remote.trials if one.verdict == "passed"]
    assert 0 < len(passed) < 6 and remote.exit_status == local.exit_status == 1
    assert {one.messages[0][21:40].replace(" ", "T") for one in passed} == {remote.now.isoformat()[:19]}
    graded = sorted((one["scenario"], one["agent"], one["number"]) for one in events if one["event"] == "grade")
    assert graded == sorted(one.key for one in remote.trials)


def test_a_postgres_baseline_is_sent_and_not_built_again(shared, library):
    on_postgres(library).contract(runtime={"exclude": ["/db"]})  # so no worker has what it is built from
    (trial,) = library.do("run", scheduler=shared.address, faults=["slow"]).trials
    assert trial.verdict == "passed", trial.reason
    assert trial.overlay.startswith("slow") and shared.leftovers() == []


def test_recordings_come_back_and_replay_with_the_workers_own_key(cluster, library, monkeypatch):
    with_agents(library)
    with providing(monkeypatch) as provider:
        cluster.add({})
        monkeypatch.setenv("OPENAI_API_KEY", "sk-the-callers-own")
        library.do("run", scheduler=cluster.address, model="record")
        recorded = library.do("run", scheduler=cluster.address, model="refresh", trials=2)
    assert len(provider.requests) == 4  # two for each trial, so the first was not recorded again
    assert [one.verdict for one in recorded.trials] == ["passed"] * 2
    assert {headers["Authorization"] for _, headers, _ in provider.requests} == {f"Bearer {KEY}"}
    assert sorted(path.name for path in library.path.glob("orch-recordings/lend/*")) == ["desk.1.json", "desk.2.json"]
    assert files_with(library.path, KEY) == []
    replayed = library.do("run", scheduler=cluster.address, model="replay", trials=3).trials
    assert [one.verdict for one in replayed] == ["passed", "passed", "error"]
    assert f"{library.path}/orch-recordings/lend/desk.3.json is missing" in replayed[2].reason
    assert "orch-run-" not in replayed[2].reason


def test_workers_replay_each_recording_at_its_own_instant(shared, library, monkeypatch):
    with_agents(library)
    with providing(monkeypatch):
        library.do("run", model="record", trials=2, clock="2031-03-05")
        library.do("run", model="record", clock="2019-11-30")
    report = library.do("run", scheduler=shared.address, model="replay", trials=2)
    found = [(one.verdict, str(one.calls[0].at.date())) for one in report.trials]
    assert found == [("passed", "2019-11-30"), ("passed", "2031-03-05")], report.error


def test_a_stopped_or_killed_caller_leaves_nothing_and_resumes(shared, library):
    library.agents("import time\ndef slow(message):\n    time.sleep(0.3)", "slow")
    command = ("run", "--scheduler", shared.address, "--trials", 12, "--resume")
    for number, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        stored = len(lines(library, "trials.jsonl"))
        with library.start(*command) as process:
            assert wait_until(lambda: len(lines(library, "trials.jsonl")) > stored, 60)  # noqa: B023
            assert shared.leftovers()
            process.send_signal(number)
            said = process.communicate(timeout=60)
            assert process.returncode == status, said
        assert shared.becomes_clean()
        assert wait_until(lambda: not processes_with(str(shared.workers[0].folder)))
    stored = len(lines(library, "trials.jsonl"))
    report = library.do("run", scheduler=shared.address, trials=12, resume=True, fail_fast=True)
    numbers = [one["number"] for one in lines(library, "trials.jsonl")]
    assert (len(report.trials), len(set(numbers)), shared.leftovers()) == (stored + 1, stored + 1, [])
    assert len(numbers) < 12
