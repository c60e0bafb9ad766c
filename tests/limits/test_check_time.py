"""Each loop here ends by itself, and each pattern too, should the limit fail."""

import sys
import threading

import pytest
from clock_support import skipping_clock
from support import wait_until

from orchestrator.formats.patterns import search
from orchestrator.lease import endings
from orchestrator.lease.recorder import Recorder

TANGLED = "(a|aa)+$"
BAIT = "a" * 38 + "!"
CHECKS = """
    import time

    def spin(world, trial=None):
        end = time.monotonic() + 20
        while time.monotonic() < end:
            pass

    def spins(world, trial):
        if trial.agent != "solution":
            spin(world)

    def sleeps(world, trial):
        time.sleep(20 * (trial.agent != "solution"))

    def polls(world, trial):
        for _ in range(20_000 * (trial.agent != "solution")):
            world["db"].count("loans")
"""
AGENT = f"""
    from library import tools

    def baits(message):
        tools.lend_book(book_id=10, member_id=1, days=7)
        return {BAIT!r}
"""


@pytest.fixture
def hurried(library):
    library.contract(limits={"check_time": "500ms"})
    library.write("scenarios/own.py", CHECKS)
    return library


def test_a_check_that_does_not_end_is_broken_and_is_stopped(hurried):
    checks = [{"python": f"own.py:{name}"} for name in ("spins", "sleeps", "polls")]
    hurried.scenario(checks=[*checks, {"inserted": "loans"}])
    before = set(threading.enumerate())
    (trial,) = hurried.trials()
    assert trial.verdict == "error"
    assert [check.status for check in trial.checks[:4]] == ["broken", "broken", "broken", "passed"]
    assert all("more than 0.5s (limits.check_time), and was at own.py:" in one.detail for one in trial.checks[:3])

    def still_spinning():
        frames = [sys._current_frames().get(one.ident) for one in set(threading.enumerate()) - before]
        return [frame for frame in frames if frame and frame.f_code.co_name == "spin"]

    assert wait_until(lambda: not still_spinning(), 5)


def test_a_python_step_that_does_not_end_is_held_to_the_time_of_a_step(hurried, proof):
    hurried.scenario(setup=[{"python": "own.py:spin"}], limits={"build_time": "500ms"})
    scenario = proof(hurried)
    assert scenario.proof == "not_ready"
    assert "own.py:spin: it ran for more than 0.5s (limits.build_time), and was at own.py:" in scenario.detail


def test_a_pattern_that_backtracks_on_a_reply_is_never_the_agents_failure(hurried):
    hurried.agents(AGENT, "baits")
    task = hurried.read("scenarios/lend.yaml")
    hurried.scenario("claims", **task, claims={"success": TANGLED})
    hurried.scenario(checks=[{"reply": {"matches": f"{TANGLED}|Tides"}}])
    claims, reply = hurried.trials()
    assert (claims.verdict, reply.verdict, reply.checks[0].status) == ("error", "error", "broken")
    assert "in `claims`" in claims.reason
    assert all(f"{TANGLED}" in one.reason and "(limits.check_time)" in one.reason for one in (claims, reply))


def test_a_refusal_pattern_that_backtracks_is_not_counted_against_the_tool_or_the_agent(hurried, monkeypatch):
    skip = skipping_clock(monkeypatch)

    def search_past_the_limits(*args, **options):
        skip(100)
        return search(*args, **options)

    monkeypatch.setattr(endings, "search", search_past_the_limits)
    hurried.write("echo.py", "def echo(text: str):\n    return text\n")
    hurried.agents(f"import echo\n\ndef baits(message):\n    return echo.echo({BAIT!r})\n", "baits")
    hurried.contract(
        tools={**hurried.read("orch.yaml")["tools"], "echo": {"entry": "echo:echo", "refusals": [TANGLED]}},
        limits={"check_time": "500ms", "tool_time": "60s", "time": "60s"},
    )
    (trial,) = hurried.trials()
    assert (trial.verdict, trial.stopped) == ("error", None)
    assert trial.reason.startswith(f"echo: in `refusals`, the regular expression {TANGLED} took more than 0.5s")


def test_the_time_for_matching_a_refusal_pattern_is_not_the_agents(hurried, monkeypatch):
    skip = skipping_clock(monkeypatch)
    looked = threading.Event()
    exceeded = Recorder.exceeded

    def exceeded_and_noted(recorder):
        try:
            return exceeded(recorder)
        finally:
            looked.set()

    def search_past_the_limits(pattern, text, **options):
        if text == "from the agent":
            skip(100)
            for _ in range(2):  # the first look at the limits may have begun before the time was skipped
                looked.clear()
                assert looked.wait(30)
        return search(pattern, text, **options)

    monkeypatch.setattr(Recorder, "exceeded", exceeded_and_noted)
    monkeypatch.setattr(endings, "search", search_past_the_limits)
    hurried.write("echo.py", "def echo(text: str):\n    return text\n")
    hurried.agents("import echo\n\ndef says(message):\n    return echo.echo('from the agent')\n", "says")
    hurried.contract(
        tools={**hurried.read("orch.yaml")["tools"], "echo": {"entry": "echo:echo", "refusals": ["^No"]}},
        limits={"tool_time": "60s", "time": "60s"},
    )
    (trial,) = hurried.trials()
    assert (trial.stopped, [call.status for call in trial.calls]) == ("answered", ["ok"])
