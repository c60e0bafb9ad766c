"""A failure names the fix that fits it."""

import pytest

from orchestrator.project.build_failures import whose_fault
from orchestrator.project.workspace import Workspace
from orchestrator.registry import installed

TOOLS = """
import socket
class Visit:
    def __init__(self):
        self.seat_number = None
def sit(visit, seat_number: str):
    visit.seat_number = seat_number
def rates():
    socket.create_connection(("127.0.0.1", PORT))
"""


def test_an_outside_service_an_empty_world_and_a_single_value_are_each_told_apart(repo, own_address):
    repo.write("desk.py", TOOLS.replace("PORT", own_address.partition(":")[2]) + "def ping():\n    return 'up'\n")
    repo.contract(
        worlds={
            "visit": {"kind": "in_process", "entry": "desk:Visit"},
            "db": {"kind": "sqlite", "build": [{"sql": "CREATE TABLE notes (text TEXT)"}]},
        },
        tools={
            "sit": {"entry": "desk:sit", "inject": {"visit": "world:visit"}},
            "rates": "desk:rates",
            "ping": "desk:ping",
        },
    )
    failed = {probe.id: probe for probe in repo.do("provision").probes if probe.status == "failed"}
    assert set(failed) == {"happy:rates:succeeds", "canary:db:binding"}
    assert failed["happy:rates:succeeds"].detail.startswith(f"needs {own_address}, which is not one of the worlds")
    assert "kind: http_tool" in failed["happy:rates:succeeds"].fix
    assert "it has no rows and no tool wrote one" in failed["canary:db:binding"].detail


@pytest.mark.parametrize("loaded", [[], ["happy", "edge", "sequence"]])
def test_a_gate_without_its_canaries_does_not_pass(library, monkeypatch, loaded):
    monkeypatch.setattr(installed(), "suites", {name: installed().suites[name] for name in loaded})
    report = library.do("provision")
    assert (report.exit_status, report.error.split(",")[0]) == (4, "The canary probes could not be loaded")


@pytest.mark.parametrize(
    ("ending", "is_a_version"),
    [
        ("AttributeError: module 'voices.llm' has no attribute 'Context'", True),
        ('  File "/venv/site-packages/orm/io.py", line 3\nImportError: it needs greenlet', True),
        ("AttributeError: module 'app' has no attribute 'Context'", False),
    ],
)
def test_a_package_that_has_moved_on_is_told_from_the_repos_own_mistake(repo, ending, is_a_version):
    repo.write("app.py", "")
    repo.write("requirements.txt", "")
    repo.contract(runtime={"install": "requirements.txt"})
    said = whose_fault(f'Traceback\n  File "/orch/repo/app.py", line 1\n{ending}', Workspace(repo.path, None).contract)
    assert said.startswith("The repo is broken as committed")
    assert ("pin the version" in said) == is_a_version
