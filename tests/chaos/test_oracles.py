"""Each of the harness's oracles objects to what it is there for, and to nothing else."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from support import ROOT, require

from chaos import oracles
from chaos.soak import ALLOWED, growth
from chaos.workload import ACCOUNTS


def trial(agent, verdict, **keys):
    calls = [{}] * (3 if agent == "wrong" else 2)
    usual = {"number": 1, "stopped": "answered", "reason": "", "reply": str(ACCOUNTS), "calls": calls}
    return {"agent": agent, "verdict": verdict, **usual, **keys}


TRUE = [trial("right", "passed"), trial("wrong", "failed")]


def ended(status=1, trials=TRUE, printed="", findings="usual"):
    return SimpleNamespace(status=status, trials=trials, printed=printed, findings=findings)


def test_a_wrong_agent_that_passes_or_a_status_of_0_is_a_false_pass():
    assert not list(oracles.false_passes(ended(), TRUE))
    assert list(oracles.false_passes(ended(), [trial("wrong", "passed")])) == ["wrong 1 passed"]
    assert list(oracles.false_passes(ended(0), []))


@pytest.mark.parametrize(
    ("command", "trials", "blamed"),
    [
        (ended(), TRUE, False),
        (ended(4), [trial("right", "error")], False),
        (ended(3, printed="its process was killed from outside"), [], False),
        (ended(), [trial("right", "failed")], True),
        (ended(), [trial("wrong", "failed", stopped="crash")], True),
        (ended(), [trial("wrong", "failed", calls=[{}])], True),
        (ended(), [], True),
        (ended(3, printed="pay crashed"), [], True),
    ],
)
def test_only_the_wrong_agents_own_mistake_may_be_blamed(command, trials, blamed):
    assert any(oracles.misplaced_blame(command, trials)) == blamed


def test_a_finished_trial_is_stored_once_with_its_verdict():
    assert not list(oracles.lost_trials(TRUE[:1], TRUE))
    for stored in (TRUE[1:], TRUE * 2, [trial("right", "error")]):
        assert list(oracles.lost_trials(TRUE[:1], stored))


def test_the_sequel_must_be_whole_and_true_on_a_whole_baseline():
    assert not list(oracles.unsound_sequel(ended(), TRUE, 2, "usual"))
    assert list(oracles.unsound_sequel(ended(), TRUE, 3, "usual"))
    half, broken = trial("right", "passed", reply="700"), trial("right", "error")
    for command in (ended(trials=[half]), ended(trials=[broken]), ended(trials=[]), ended(findings="other")):
        assert list(oracles.unsound_sequel(command, TRUE, 2, "usual"))


def test_growth_is_told_from_warming_up():
    level = [dict.fromkeys(ALLOWED, min(step * 10, 100)) for step in range(100)]
    assert growth(level)[1] == []
    assert growth([{**one, "threads": step} for step, one in enumerate(level)])[1] == ["threads: from 29 to 89"]


_LITTER = """
import subprocess, sys
from pathlib import Path
from chaos.environment import open_environment
from chaos.workload import SETUPS
from orchestrator.worker.reaper import adopt_orphans

adopt_orphans()
with open_environment(Path(sys.argv[1]), SETUPS["sqlite"]) as place:
    subprocess.run("setsid sleep 600 & mkdir $TMPDIR/litter; sleep 0.2", shell=True, env=place.env)
    print([one.split()[0] for one in place.leftovers(0)])
    place.clear()
    print(place.leftovers(0))
"""


def test_an_orphan_and_a_temporary_folder_are_found(tmp_path):
    require(sys.platform == "linux", "Linux")
    done = subprocess.run([sys.executable, "-c", _LITTER, tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["['process', 'temporary']", "['temporary file litter']"], done.stderr
