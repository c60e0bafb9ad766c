"""Python's chance follows the seed that a trial stores."""

import pytest
from support import Repo

TOOLS = """
import multiprocessing, os, random, secrets, subprocess, sys, threading, uuid

DICE = random.Random()

def draw():
    found = [str(uuid.uuid4()), secrets.token_hex(4), os.urandom(4).hex(), random.random(), DICE.random()]
    thread = threading.Thread(target=lambda: found.append(random.randrange(10**9)))
    thread.start(), thread.join()
    return [*found, list({"a", "b", "c", "d", "e"})]

def own_seed():
    random.seed(7)
    return [random.random(), random.Random(7).random()]

def new_id(_):
    return str(uuid.uuid4())

def in_processes():
    with multiprocessing.Pool(2, maxtasksperchild=1) as pool:
        forked = pool.map(new_id, range(4), 1)
    child = [sys.executable, "-c", "import uuid; print(uuid.uuid4())"]
    return [new_id(0), *forked, *(subprocess.check_output(child, text=True) for _ in range(2))]
"""
AGENTS = """
from tools import *

def plain(message):
    draw(), draw(), own_seed(), in_processes()
    return "done"

def restless(message):
    uuid.uuid4(), draw(), random.random(), DICE.random(), draw()
    return "done"
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("luck"))
    repo.write("tools.py", TOOLS)
    repo.agents(AGENTS, "plain", "restless")
    repo.contract(tools={name: f"tools:{name}" for name in ("draw", "own_seed", "in_processes")})
    repo.scenario(instruction="-", solution=[{"call": "draw"}], checks=[{"called": "draw"}])
    return {mode: repo.trials(mode) for mode in ("scripted", "live")}


def test_a_call_draws_the_same_whatever_the_agent_draws_around_it(results):
    plain, restless = results["scripted"]
    assert plain.seed == restless.seed
    assert [call.result for call in plain.calls[:2]] == [call.result for call in restless.calls]


def test_no_two_calls_and_no_two_live_trials_draw_the_same(results):
    draws = [call.result for trial in results["live"] for call in trial.calls[:2]]
    assert [len(set(map(str, values))) for values in zip(*draws, strict=True)] == [4, 4, 4, 4, 4, 4, 1]


def test_a_seed_that_the_repo_sets_is_followed(results):
    assert results["live"][0].calls[2].result == [0.32383276483316237] * 2


def test_no_two_processes_make_the_same_id(results):
    assert len({one.strip() for one in results["live"][0].calls[3].result}) == 7
