import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import processes_with, wait_until

STUBBORN = """
    import os, signal, subprocess, sys, time
    from library import tools

    def dig_in():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)", MARK], start_new_session=True)

    def slow(message):
        dig_in()
        time.sleep(600)

    def slow_tool(message):
        dig_in()
        tools.find_book("slowly")

    def busy(message):
        dig_in()
        while True:
            tools.find_book(10)

    def right(message):
        tools.lend_book(book_id=10, member_id=1, days=7)
"""


@pytest.fixture
def mark(library, tmp_path):
    """Is in the command line of a process that the agents leave behind. Two tools keep the gate short."""
    mark = f"{tmp_path}-stubborn"
    library.agents(f"\n    MARK = {mark!r}{STUBBORN}", "slow", "slow_tool", "busy", "right")
    library.edit(
        "library/tools.py",
        "    found =",
        "    if book_id == 'slowly':\n        __import__('time').sleep(600)\n    found =",
    )
    tools = library.read("orch.yaml")["tools"]
    library.contract(tools={name: tools[name] for name in ("find_book", "lend_book")})
    return mark


def ancestors(pid):
    while (pid := int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])) > 1:
        yield pid


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def below(pid, top):
    """The processes between the two, lowest first."""
    line = list(ancestors(pid))
    return line[: line.index(top)]


def test_each_limit_fails_the_agent_and_kills_its_whole_tree(library, mark, isolation):
    library.scenario(limits={"time": "3s", "tool_time": "1s", "tool_calls": 3})
    report = library.do("run", agents=["slow", "slow_tool", "busy"], jobs=3)
    assert report.isolation == isolation
    slow, slow_tool, busy = trials = report.trials
    assert [trial.verdict for trial in trials] == ["failed"] * 3
    assert "(limits.time)" in slow.reason
    assert "(limits.tool_time)" in slow_tool.reason
    assert [call.status for call in slow_tool.calls] == ["timeout"]
    assert "(limits.tool_calls)" in busy.reason
    assert len(busy.calls) == 3
    assert not processes_with(mark)


def test_a_call_over_its_time_is_killed_and_the_lease_goes_on(library, mark):
    library.contract(limits={"tool_time": "500ms"})
    with library.project() as project, project.lease() as world:
        assert [world.call("find_book", book_id=book).status for book in ("slowly", 10)] == ["timeout", "ok"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_nothing_outlives_orch(library, mark, isolation, number, tmp_path):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    with library.start("run", env={"TMPDIR": str(temporary)}) as orch:
        try:
            [left] = wait_until(lambda: processes_with(mark), 120)
            started = [left, *below(left, orch.pid)]
            orch.send_signal(number)
            orch.communicate(timeout=60)
        finally:
            orch.kill()
    assert number != signal.SIGINT or orch.returncode == 130
    assert wait_until(lambda: not any(map(is_running, started)))
    assert wait_until(lambda: not list(temporary.iterdir()))


def test_a_killed_sandbox_is_an_error_and_the_run_goes_on(library, mark, isolation):
    with ThreadPoolExecutor() as pool:
        run = pool.submit(library.do, "run", agents=["slow", "right"], jobs=1)
        [left] = wait_until(lambda: processes_with(mark), 120)
        _worker, supervisor, *_ = below(left, os.getpid())
        os.kill(supervisor, signal.SIGKILL)
        report = run.result()
    assert ([trial.verdict for trial in report.trials], report.exit_status) == (["error", "passed"], 4)
    assert wait_until(lambda: not processes_with(mark))


def test_a_sandbox_that_is_killed_under_a_build_is_not_the_repos_fault(repo, tmp_path, isolation):
    mark = f"{tmp_path}-step"
    repo.contract(
        worlds={"db": {"kind": "sqlite", "build": [{"run": f"exec python -c 'import time; time.sleep(600)' {mark}"}]}}
    )
    with ThreadPoolExecutor() as pool:
        provision = pool.submit(repo.do, "provision")
        [step] = wait_until(lambda: processes_with(mark), 120)
        supervisor, *_ = below(step, os.getpid())
        os.kill(supervisor, signal.SIGKILL)
        report = provision.result()
    assert report.exit_status == 4
    assert "killed" in report.error
