"""No agent here takes more than 200 MB, 40 processes or 10 seconds, whether or not the limit holds."""

import shutil

from support import require

AGENTS = """
    import mmap, os, threading, time
    from library import tools

    def right(message):
        tools.lend_book(book_id=10, member_id=1, days=7)

    def hoards(message):
        hoard = b"x" * 200_000_000
        time.sleep(10)

    def orphans(message):
        for _ in range(40):
            if not os.fork():
                os.setsid()
                os.fork() or time.sleep(10)
                os._exit(0)
            os.wait()
        time.sleep(10)

    def threads(message):
        for _ in range(40):
            threading.Thread(target=time.sleep, args=[10]).start()
        time.sleep(10)

    def logs(message):
        with open("/tmp/log", "wb") as log:
            log.writelines(b"x" * 1_000_000 for _ in range(200))
        time.sleep(10)

    def shares(message):
        held, reserved = b"x" * 50_000_000, mmap.mmap(-1, 2 << 30)
        for _ in range(6):
            if not os.fork():
                time.sleep(10)
                os._exit(0)
        time.sleep(0.6)
        right(message)
"""
MEMORY = "the agent crashed: it used more than 128 MB of memory (limits.memory)"
PROCESSES = "the agent crashed: it had more than 24 processes and threads (limits.processes)"


def reasons(library, *names, **agents):
    library.write("trying.py", AGENTS)
    agents = {**{name: f"trying:{name}" for name in names}, **agents, "right": "trying:right"}
    library.contract(limits={"memory": "128MB", "processes": 24}, agents=agents)
    trials = library.trials()
    assert all(trial.verdict == ("failed" if trial.reason else "passed") for trial in trials)
    return {trial.agent: trial.reason for trial in trials}


def test_the_local_sandbox_stops_an_agent_past_either_limit_by_name_and_no_other(library):
    require(shutil.which("bwrap"), "bubblewrap")
    command = {"command": "python -c 'import trying; trying.hoards(1)'; echo done"}
    found = reasons(library, "hoards", "logs", "orphans", "threads", "shares", command=command)
    assert found == {
        **dict.fromkeys(["hoards", "logs", "command"], MEMORY),
        **dict.fromkeys(["orphans", "threads"], PROCESSES),
        **dict.fromkeys(["shares", "right"], ""),
    }


def test_the_limits_hold_with_no_namespace_to_count_in(library, monkeypatch):
    monkeypatch.setenv("ORCH_SANDBOX", "unconfined")
    found = reasons(library, "hoards", "orphans")
    assert found == {"hoards": MEMORY, "orphans": PROCESSES, "right": ""}


def test_a_step_past_the_limit_is_the_scenarios_fault(library, proof):
    library.write("trying.py", AGENTS)
    library.contract(limits={"memory": "128MB"})
    library.scenario(setup=[{"run": "python -c 'import trying; trying.hoards(1)'"}])
    scenario = proof(library)
    assert (scenario.proof, "(limits.memory)" in scenario.detail) == ("not_ready", True)
