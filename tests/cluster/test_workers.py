import shutil
import socket

import pytest
from support import ROOT, Repo

# A Python check runs in the worker's runner, whose parent is the worker.
DOOM = """
    import os, signal

    def check(world, trial):
        if trial.number == 2 and trial.agent == "desk" and os.environ.get("DOOMED"):
            os.kill(os.getppid(), signal.SIGKILL)
        if trial.number == 3 and trial.agent == "desk":
            os._exit(1)
        assert not os.environ.get("UNABLE")
"""
FICKLE = """
    import os
    from orchestrator.plugin import hookimpl
    from shelf_kinds import Shelf, SharedStore, ShelfStore

    class Fickle(Shelf):
        id = "fickle"
        store = SharedStore if os.environ.get("LEAKY") else ShelfStore

    @hookimpl
    def orch_kinds():
        return [Fickle]
"""


def test_a_lost_workers_trials_count_once_and_one_that_keeps_losing_them_is_an_error(cluster, library):
    library.write("scenarios/doom.py", DOOM)
    library.scenario(checks=[{"same_as_solution": True}, {"python": "doom.py:check"}])
    (doomed,) = cluster.add({"DOOMED": "1"})
    with library.start("run", "--scheduler", cluster.address, "--trials", 6) as process:
        doomed.process.wait(60)
        _, unable = cluster.add({}, {"UNABLE": "1"})
        out, _ = process.communicate(timeout=120)
    report = library.orch("report", "--json").json
    assert [(one["number"], one["verdict"]) for one in report["trials"]] == [
        (number, "error" if number == 3 else "passed") for number in range(1, 7)
    ], out
    assert "its worker was lost 3 times" in report["trials"][2]["reason"]
    assert f"{doomed.address} was lost" in out and f"{unable.address} gets no trials of lend" in out
    assert (process.returncode, report["agents"]["desk"]["failed"]) == (4, 0)
    assert cluster.becomes_clean()


def test_each_unsound_worker_is_named_and_gives_no_verdict(cluster, library, tmp_path):
    site = Repo(tmp_path / "site")
    shutil.copy(ROOT / "tests/gate/shelf_kinds.py", site.path)
    site.write("fickle.py", FICKLE)
    site.write("fickle-1.dist-info/METADATA", "Name: fickle\nVersion: 1\n")
    site.write("fickle-1.dist-info/entry_points.txt", "[orch]\nfickle = fickle\n")
    edited = shutil.copytree(ROOT / "orchestrator", tmp_path / "edited/orchestrator")
    (edited / "errors.py").write_text((edited / "errors.py").read_text() + "\n")
    shelf = {"kind": "fickle", "build": [{"rows": {"jars": [{"id": 1, "label": "salt"}]}}]}
    library.contract(worlds={**library.read("orch.yaml")["worlds"], "shelf": shelf}, runtime={"pass_env": ["DESK_KEY"]})
    sound = {"PYTHONPATH": str(site.path), "DESK_KEY": "a-key-for-the-desk"}
    defects = {
        "its canary failed: canary:shelf:isolation": {"LEAKY": "1"},
        "its orch differs from this one, in orchestrator": {"PYTHONPATH": str(edited.parent)},
        "it has ORCH_SANDBOX=unconfined": {"ORCH_SANDBOX": "unconfined"},
        "it lacks DESK_KEY": {"DESK_KEY": ""},
    }
    workers = cluster.add(*(sound | defect for defect in defects.values()))
    result = library.orch("run", "--scheduler", cluster.address, "--json", env=sound)
    assert (result.returncode, result.json["trials"], cluster.leftovers()) == (4, [], [])
    for worker, reason in zip(workers, defects, strict=True):
        assert f"{worker.address}: {reason}" in result.json["error"]


def test_no_scheduler_or_no_workers_is_an_error(cluster, library):
    import dask.config
    import distributed  # noqa: F401  It adds its defaults now. Added inside `set`, they would go with it.

    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        unused.bind(("127.0.0.1", 0))
        absent = library.do("run", scheduler=f"127.0.0.1:{unused.getsockname()[1]}")
        empty = library.do("run", scheduler=cluster.address)
    assert (absent.exit_status, empty.exit_status) == (4, 4)
    assert "no Dask scheduler answers at 127.0.0.1:" in absent.error
    assert "has had no workers for 1 s" in empty.error


@pytest.mark.parametrize("address", ["", "scheduler.test", "http://{own}", "tcp://127.0.0.1:x"])
def test_what_is_no_address_is_a_usage_error(library, own_address, address):
    report = library.do("run", scheduler=address.format(own=own_address))
    assert (report.exit_status, "is not an address" in report.error) == (2, True), report.error


def test_tls_without_certificates_names_the_settings(library, own_address):
    report = library.do("run", scheduler=f"tls://{own_address}")
    assert (report.exit_status, "distributed.comm.tls" in report.error) == (2, True), report.error
