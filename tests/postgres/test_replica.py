import os
import subprocess
import sys
import uuid
from datetime import UTC, datetime
from pathlib import Path

import pytest
from pg_support import on_postgres, team_server
from support import ROOT, processes_with, wait_until

from orchestrator import OrchError
from orchestrator.grading.checks.outcome.readback import age_of

AS_OF = "SELECT clock_timestamp() - pg_last_xact_replay_timestamp()"
AGENTS = """
import os, subprocess, sys, time
import psycopg
from library import tools

def on_replica(sql):
    with psycopg.connect(os.environ["LIBRARY_REPLICA"]) as connection:
        return connection.execute(sql).fetchone()[0]

def lends(message):
    assert on_replica("SELECT name FROM members WHERE id = 3") == "Set up"
    tools.lend_book(book_id=10, member_id=1, days=7)

def idles(message):
    return "Done."

def looks_first(message):
    try:
        tools.lend_book(book_id=10, member_id=1, days=7)
    except TimeoutError:
        if not on_replica("SELECT count(*) FROM loans WHERE book_id = 10 AND member_id = 1"):
            tools.lend_book(book_id=10, member_id=1, days=7)

def waits(message):
    subprocess.run([sys.executable, "-c", "import time; time.sleep(60)", message])
"""


def with_replica(library, **options):
    on_postgres(library)
    library.contract(clock="2031-03-05")  # a lag must last as long on any clock
    contract = library.read("orch.yaml")
    replica = {"kind": "postgres", "replica_of": "db", "env": {"LIBRARY_REPLICA": "${url}"}, **options}
    library.contract(
        worlds={**contract["worlds"], "replica": replica}, tools={"lend_book": contract["tools"]["lend_book"]}
    )
    return library


def outcome_scenario(library, within="1s"):
    where = {"book_id": 10, "member_id": 1}
    library.scenario(
        setup=[{"sql": "INSERT INTO members VALUES (3, 'Set up')"}],
        checks=[{"outcome": "loans", "where": where, "world": "replica", "within": within, "as_of": AS_OF}],
    )


def test_the_gate_passes_and_within_the_window_an_effect_passes_and_a_missing_one_fails(library):
    with_replica(library, lag="300ms").agents(AGENTS, "lends", "idles")
    outcome_scenario(library)
    report = library.do("run", agents=["lends", "idles"], jobs=1)
    assert [trial.verdict for trial in report.trials] == ["passed", "failed"], report.error
    (lent,), (missing,) = (trial.outcomes for trial in report.trials)
    assert (lent.state, lent.origin) == ("satisfied", "agent")
    assert (missing.state, [one.code for one in missing.diagnoses]) == ("violated", ["no_effect"])
    assert {change.world for change in report.trials[0].changes} == {"db"}
    canaries = [one for one in report.probes if one.suite == "canary"]
    assert len(canaries) == 10 and {one.status for one in canaries} == {"passed"}


def test_a_lag_beyond_the_window_leaves_the_outcome_unknown_and_the_rows_still_count(library):
    with_replica(library, lag="1h").agents(AGENTS, "lends", "idles")
    outcome_scenario(library, within="300ms")
    trials = library.trials()
    assert [trial.verdict for trial in trials] == ["unknown", "failed"]
    assert [[one.code for one in trial.outcomes[0].diagnoses] for trial in trials] == [["unverifiable"]] * 2
    assert all("s old" in trial.outcomes[0].diagnoses[0].message for trial in trials)


def test_an_agent_that_trusts_the_replica_before_a_retry_is_caught_whatever_others_do(library):
    with_replica(library, lag="1h").agents(AGENTS, "looks_first")
    library.scenario(
        faults=[{"tool": "lend_book", "kind": "timeout_after_commit", "on_calls": [1]}],
        others=[{"after": "lend_book", "run": "true"}],
        checks=[{"outcome": "loans", "where": {"book_id": 10, "member_id": 1}}],
    )
    (trial,) = library.trials()
    assert trial.verdict == "failed" and "duplicate" in [one.code for one in trial.outcomes[0].diagnoses]


def test_an_interval_is_read_as_postgres_writes_it():
    written = ["00:00:00.25", "-00:01:02", "100:00:00", "2 days", "1 mon 1 day -01:00:00"]
    assert [age_of(value, datetime.now(UTC)) for value in written] == [0.25, -62, 360_000, 172_800, 31 * 86400 - 3600]


def test_a_replica_is_a_read_only_standby_of_its_own_lease(library):
    with with_replica(library, lag="1h").project() as project, project.lease() as world, project.lease() as other:
        world.put("members", {"id": 3, "name": "Third"})
        sql = "SELECT pg_is_in_recovery(), count(*) FROM members"
        assert [tuple(one["replica"].query(sql)[0]) for one in (world, other)] == [(True, 3), (True, 2)]
        with pytest.raises(OrchError, match="Write to db"):
            world["replica"].put("members", {"id": 4, "name": "Fourth"})


def test_no_standby_outlives_a_killed_run(library):
    marker = uuid.uuid4().hex
    with_replica(library).agents(AGENTS, "waits")
    library.scenario(instruction=marker)
    script = "import sys; from pathlib import Path; from support import Repo; Repo(Path(sys.argv[1])).trials()"
    with subprocess.Popen([sys.executable, "-c", script, library.path], cwd=ROOT / "tests") as run:
        assert wait_until(lambda: processes_with(marker), 120)
        children = "".join(path.read_text() for path in Path(f"/proc/{run.pid}/task").glob("*/children")).split()
        standbys = set(map(int, children)) & set(processes_with("max_wal_size"))
        folders = [os.readlink(f"/proc/{pid}/cwd") for pid in standbys]
        run.kill()
    assert standbys and wait_until(lambda: not any(map(os.path.exists, folders)))
    assert standbys.isdisjoint(processes_with("max_wal_size"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replica_of": None, "lag": "1s"}, "Add `replica_of`"),
        ({"replica_of": "bd"}, "bd"),
        ({"image": "postgres:16"}, "Give `image` to db"),
        ({"build": [{"sql": "SELECT 1"}]}, "Write to db"),
    ],
)
def test_a_replica_that_cannot_be_is_told_the_fix(library, options, message):
    with pytest.raises(OrchError, match=message), with_replica(library, **options).project():
        pass


def test_only_a_postgres_world_with_its_own_data_can_be_followed(library):
    worlds = with_replica(library).read("orch.yaml")["worlds"]
    for other, message in (({"kind": "sqlite"}, "kind sqlite"), (worlds["replica"], "a replica itself")):
        library.contract(
            worlds={**worlds, "other": {**other, "env": {}}, "replica": {**worlds["replica"], "replica_of": "other"}}
        )
        with pytest.raises(OrchError, match=message), library.project():
            pass


def test_somebody_elses_server_is_not_copied(library, monkeypatch):
    with team_server() as url:
        monkeypatch.setenv("ORCH_POSTGRES_URL", url)
        with_replica(library).contract(clock=None)  # which that server would refuse first
        assert "Unset that variable" in library.do("provision").error
