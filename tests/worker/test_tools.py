"""However a tool is written, orch can call it, and sees the agent call it."""

from contextlib import ExitStack

import pytest
from support import Repo, talk_to

from orchestrator.lease.programs import AgentSetup
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup

KIT = """
    import asyncio, functools, threading
    from concurrent.futures import ThreadPoolExecutor
    from json import dumps

    def plain(n): return n
    async def awaited(n): return n
    async def loop(): return id(asyncio.get_running_loop())
    def yields(n): yield n
    async def streams(n): yield n

    class Desk:
        @staticmethod
        def static(n): return n
        def bound(self, n): return n
        def __call__(self, n): return n
    desk = Desk()

    def _scaled(factor, n): return factor * n
    once, twice = functools.partial(_scaled, 1), functools.partial(_scaled, 2)
    nameless = lambda n: n

    def _adding(step):
        def add(n): return n + step
        return add
    add_one, add_two = _adding(1), _adding(2)

    def wrapping(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs): return function(*args, **kwargs)
        return wrapper
    def hiding(function):
        def inner(*args, **kwargs): return function(*args, **kwargs)
        return inner
    def burying(function):
        def other(*args, **kwargs): return function(*args, **kwargs)
        return other
    class Holding:
        def __init__(self, function): self.function = function
        def __call__(self, *args, **kwargs): return self.function(*args, **kwargs)

    @wrapping
    def wrapped(n): return n
    @hiding
    def hidden(n): return n
    @burying
    @hiding
    def buried(n): return n
    @Holding
    def held(n): return n
    def _body(n): return n
    renamed = hiding(_body)

    TABLE = {"plain": plain}
    POOL = ThreadPoolExecutor(1)

    def nests(n):
        thread = threading.Thread(target=plain, args=(n,))
        thread.start()
        thread.join()
        return plain(n) + POOL.submit(plain, n).result() + asyncio.run(awaited(n))

    def misuses(n): return plain()
    value = 3
"""
RESULTS = {
    **dict.fromkeys(["plain", "awaited", "Desk.static", "desk.bound", "desk", "once", "nameless"], 5),
    **dict.fromkeys(["wrapped", "hidden", "buried", "held", "renamed"], 5),
    "yields": [5],
    "streams": [5],
    "twice": 10,
    "add_one": 6,
    "add_two": 7,
    "nests": 15,
}
AGENTS = f"""
    import asyncio, inspect, operator, subprocess, sys, multiprocessing
    import front, kit

    async def collect(items): return [item async for item in items]

    def every(message):
        for name in {list(RESULTS)}:
            value = operator.attrgetter(name)(kit)(5)
            if inspect.isgenerator(value): list(value)
            if inspect.isasyncgen(value): asyncio.run(collect(value))
            if inspect.iscoroutine(value): asyncio.run(value)

    def table(message): kit.TABLE["plain"](5)
    def exported(message): front.again(n=5)
    def pooled(message): kit.POOL.submit(kit.plain, 5).result()
    async def in_a_task(message): await asyncio.to_thread(kit.plain, 5)
    def child(message): subprocess.run([sys.executable, "-c", "import kit; kit.plain(5)"])
    def forked(message):
        process = multiprocessing.get_context("fork").Process(target=kit.plain, args=(5,))
        process.start()
        process.join()

    def reuses_the_pool(message):
        kit.nests(5)
        pooled(message)

    def errs(message):
        for mistake in (lambda: kit.wrapped(), lambda: kit.misuses(5)):
            try: mistake()
            except TypeError: pass

    if __name__ == "__main__":
        table(input())
"""
WAYS = {
    **{name: f"agents:{name}" for name in ("table", "exported", "pooled", "in_a_task", "child", "forked")},
    "script": {"command": "python agents.py"},
    "module": {"command": "python -m agents"},
    "defining_script": {"command": "python kit.py"},
    "defining_module": {"command": "python -m kit"},
}


def tool_name(path):
    return path.replace(".", "_")


@pytest.fixture(scope="module")
def testbed(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("kit"))
    repo.write("kit.py", KIT + "    if __name__ == '__main__': plain(5)\n")
    repo.write("front.py", "from kit import plain as again")
    repo.write("agents.py", AGENTS)
    repo.contract(
        worlds={"db": {"kind": "sqlite", "build": [{"sql": "CREATE TABLE t (n)"}], "env": {"DB": "${path}"}}},
        tools={tool_name(name): f"kit:{name}" for name in (*RESULTS, "loop", "misuses", "dumps", "value", "plian")},
        agents={**WAYS, **{name: f"agents:{name}" for name in ("every", "reuses_the_pool", "errs")}},
    )
    with ExitStack() as stack:
        yield Workspace(repo.path, None).open(stack, ReporterGroup())


def calls_of(testbed, name):
    agent = testbed.contract.file.agents[name]
    with testbed.lease(agent_setup=AgentSetup(agent, testbed.toolbox.sites)) as lease:
        conversation = talk_to(lease, name, ["go"])
        assert (conversation.failure, conversation.error) == ("", "")
        return lease.recorder.calls


def test_orch_calls_a_tool_of_any_shape(testbed):
    with testbed.lease() as lease:
        assert {name: lease.world.call(tool_name(name), n=5).result for name in RESULTS} == RESULTS


def test_the_agents_call_to_a_tool_of_any_shape_is_recorded_once(testbed):
    recorded = [(call.tool, call.args, call.result) for call in calls_of(testbed, "every")]
    assert recorded == [(tool_name(name), {"n": 5}, result) for name, result in RESULTS.items()]


@pytest.mark.parametrize("way", WAYS)
def test_a_call_is_recorded_however_the_agent_reaches_the_tool(testbed, way):
    assert [(call.tool, call.args, call.status) for call in calls_of(testbed, way)] == [("plain", {"n": 5}, "ok")]


def test_a_thread_that_a_tool_started_is_the_agents_afterwards(testbed):
    assert [call.tool for call in calls_of(testbed, "reuses_the_pool")] == ["nests", "plain"]


def test_wrong_arguments_are_refused_from_the_agent_and_a_crash_from_a_tool(testbed):
    assert [call.status for call in calls_of(testbed, "errs")] == ["refused", "crashed"]


def test_async_tools_share_one_loop(testbed):
    with testbed.lease() as lease:
        first, second = lease.world.call("loop"), lease.world.call("loop")
    assert (first.status, first.result) == ("ok", second.result)


@pytest.mark.parametrize(
    ("tool", "why"), [("dumps", "not the repo's own code"), ("value", "cannot be called"), ("plian", "mean plain?")]
)
def test_what_is_not_a_function_of_the_repo_is_no_tool(testbed, tool, why):
    assert why in testbed.toolbox.found[tool]["unreachable"]
