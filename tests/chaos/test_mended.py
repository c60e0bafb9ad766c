"""A full disk or a dead server is never the agent's fault or the repo's, and leaves nothing half written."""

import errno
import json
import os
import resource
import shutil
import signal
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from pg_support import binaries, crash_during_sleep
from support import require, wait_until

from chaos.shared_server import installed_server
from orchestrator.errors import WorldUnavailable
from orchestrator.project.workspace import Workspace
from orchestrator.records.results import Report, Trial
from orchestrator.report.group import ReporterGroup
from orchestrator.runs.store import RunStore, load_run
from orchestrator.sandbox.disk import state_folder
from orchestrator.sandbox.janitor import Janitor, ledgers, listed, remove_folder


@contextmanager
def room_for(size):
    """As on a disk that is filling up, a write takes what fits and the next one fails."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_an_event_that_does_not_fit_stops_the_run_and_neither_the_agents_call_nor_its_trial(tmp_path):
    report = Report(command="run")
    with RunStore.create(tmp_path, report) as store:
        store.begin()
        with room_for(100):
            store.tell({"text": "x" * 60})
            store.tell({"text": "y" * 60})
        store.tell({"text": "z"})
        with pytest.raises(OSError, match=r"trajectories\.jsonl"):
            store.add(Trial(scenario="lend", agent="desk", number=1, verdict="failed"))
    folder = tmp_path / ".orch/runs" / report.run
    assert [json.loads(line)["text"][0] for line in (folder / "trajectories.jsonl").read_text().splitlines()] == [*"xz"]
    assert (folder / "trials.jsonl").read_text().count("\n") == 1
    assert load_run(folder, trials=False).run == report.run


def test_nothing_is_made_that_the_ledger_had_no_room_for_and_later_entries_are_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCH_CACHE_DIR", str(tmp_path))
    with closing(Janitor()) as janitor:
        with room_for(20), pytest.raises(OSError), janitor.own(remove_folder, path=str(tmp_path / "first")):
            pass
        with janitor.own(remove_folder, path=str(tmp_path / "second")):
            [ledger] = ledgers().iterdir()
            assert [entry["args"] for entry in listed(ledger)] == [{"path": str(tmp_path / "second")}]


def test_a_full_disk_does_not_leave_the_state_folder_unignored_for_good(tmp_path):
    with room_for(0), pytest.raises(OSError):
        state_folder(tmp_path)
    assert (state_folder(tmp_path) / ".gitignore").read_text() == "*\n"


def test_an_agent_that_meets_a_full_disk_has_not_failed(library):
    source = f"""
        def run(message):
            raise OSError({errno.ENOSPC}, {os.strerror(errno.ENOSPC)!r})
    """
    library.agents(source, "run")
    [trial] = library.trials()
    assert (trial.verdict, trial.stopped) == ("error", None)
    assert "the disk was full" in trial.reason


@pytest.mark.parametrize("words", [os.strerror(errno.ENOSPC), "database or disk is full"])
def test_a_tool_that_meets_a_full_disk_gives_the_gate_no_result(library, words):
    library.write("rooms.py", f"def book(size: int):\n    if size == 77:\n        raise OSError({words!r})")
    library.contract(tools={"book": {"entry": "rooms:book", "example": {"size": 77}}})
    report = library.do("provision")
    assert (report.exit_status, report.probes) == (4, [])
    assert "the disk was full during book(size=77)" in report.error


def test_a_refusal_that_only_repeats_its_argument_counts_unless_the_disk_is_full(library, monkeypatch):
    library.write("rooms.py", "def book(topic):\n    return {'error': f'no course on {topic}'}")
    library.contract(tools={"book": "rooms:book"})
    with ExitStack() as stack, Workspace(library.path, None).open(stack, ReporterGroup()).lease() as lease:
        assert lease.call("book", {"topic": os.strerror(errno.ENOSPC)}).status == "refused"
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=1 << 30, free=0))
        with pytest.raises(WorldUnavailable, match="the disk was full"):
            lease.call("book", {"topic": "clay"})


def test_a_step_under_which_the_server_dies_does_not_take_the_blame_alone(repo):
    binaries()
    repo.write("seed.py", "import os, psycopg; psycopg.connect(os.environ['DB']).execute('SELECT pg_sleep(120)')")
    repo.contract(worlds={"db": {"kind": "postgres", "env": {"DB": "${url}"}, "build": [{"run": "python seed.py"}]}})
    with crash_during_sleep():
        assert "stopped answering meanwhile: the Postgres server has died" in repo.do("provision").error


def test_a_killed_server_leaves_no_shared_memory():
    segments = Path("/proc/sysvipc/shm")
    require(binaries() and segments.exists(), "Linux")
    with installed_server() as source:
        lines = Path(source.params["host"], "data/postmaster.pid").read_text().splitlines()

        def is_there():
            return lines[6].split() in [row.split()[:2] for row in segments.read_text().splitlines()]

        assert is_there()
        os.kill(int(lines[0]), signal.SIGKILL)
        assert wait_until(lambda: not source.process.alive())
    assert not is_there()
