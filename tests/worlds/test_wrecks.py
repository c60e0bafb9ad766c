"""A world that the agent wrecks is its failure, and one that it cannot share is refused."""

import pytest
from worlds_support import shop

from orchestrator.errors import InputError

MEMORY = {"kind": "in_process", "entry": "tools:STATE"}


def test_an_agent_that_leaves_its_database_unreadable_has_failed(repo):
    wrecks = {
        "overwritten": "open(db, 'wb').write(b'junk' * 4096)",
        "with_a_journal": "open(db, 'wb').write(b'junk' * 4096); open(db + '-journal', 'wb').write(b'junk')",
        "cut_short": "os.truncate(db, 5000)",
        "one_page": "file = open(db, 'r+b'); file.seek(4096); file.write(b'junk' * 1024); file.close()",
        "a_folder": "os.remove(db); os.mkdir(db)",
    }
    agents = {name: f"refund(50); db = os.environ['DB']; {wreck}" for name, wreck in wrecks.items()}
    trials = shop(repo, {**agents, "deleted": "os.remove(os.environ['DB'])", "right": "refund(50)"}).trials()
    assert {trial.agent: (trial.verdict, trial.code) for trial in trials} == {
        **dict.fromkeys(wrecks, ("failed", "world_wrecked")),
        "deleted": ("failed", "check_failed"),
        "right": ("passed", "passed"),
    }


def test_an_agent_that_lets_nobody_connect_has_failed_on_postgres(repo):
    lock_out = "sql(f\"ALTER DATABASE {os.environ['DB'].rpartition('/')[2]} CONNECTION LIMIT 0\"); refund(50)"
    [trial] = shop(repo, {"agent": lock_out}, kind="postgres").trials()
    assert (trial.verdict, trial.code) == ("failed", "world_wrecked")


@pytest.mark.parametrize(
    "contract",
    [
        {"agents": {"bot": {"command": "python cli.py"}}},
        {"agents": {"bot": {"http": "POST /chat", "run": "python server.py ${port}"}}},
        {"worlds": {"shop": MEMORY, "bot": {"kind": "http_tool", "run": "python server.py", "uses": ["shop"]}}},
    ],
    ids=["command", "served", "service"],
)
def test_a_process_that_cannot_share_an_in_process_world_is_refused(repo, contract):
    repo.contract(**{"worlds": {"shop": MEMORY}, **contract})
    words = r"orch.yaml:\d+.* bot runs in a process of its own.* world shop"
    with pytest.raises(InputError, match=words), repo.project():
        pass
