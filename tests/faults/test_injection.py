import pytest
from fault_support import HABITS, IN_PYTHON, LOAN, first

from orchestrator.lease.injection import Injector
from orchestrator.plugin import Fault
from orchestrator.registry import installed

pytestmark = pytest.mark.usefixtures("canaries_only")

SHAPES = """
    import asyncio, dataclasses

    @dataclasses.dataclass
    class Receipt:
        number: int

    async def receipt() -> Receipt:
        return Receipt(7)

    def lines():
        yield "one"

    async def run(message):
        if message == "impatient":
            try:
                await asyncio.wait_for(receipt(), 0.05)
            except asyncio.TimeoutError:
                return "gave up"
        said = []
        for call in (receipt, lambda: asyncio.to_thread(lambda: list(lines()))):
            try:
                said.append(repr(await call()))
            except Exception as error:
                said.append(type(error).__name__)
        return " ".join(said)
"""


def test_async_tools_and_generators_meet_faults_in_their_own_form(library):
    library.agents(SHAPES, "run")
    library.contract(worlds=None, tools={"receipt": "trying:receipt", "lines": "trying:lines"})
    (library.path / "scenarios/lend.yaml").unlink()
    cases = {
        "false_success": "Receipt(number=7) ['one']",
        "unavailable": "ConnectionError ConnectionError",
        "timeout_after_commit": "TimeoutError TimeoutError",
        "malformed": "ValueError ValueError",
        "slow": "gave up",
    }
    for kind in cases:
        library.scenario(
            kind,
            instruction="impatient" if kind == "slow" else "Go.",
            solution=[{"call": "receipt"}, {"call": "lines"}],
            checks=[{"called": "receipt"}],
            faults=[{"tool": tool, "kind": kind} for tool in ("receipt", "lines")],
        )
    assert {trial.scenario: trial.reply for trial in library.do("run").trials} == cases


def fault(kind, **keys):
    return installed().faults[kind](kind=kind, tool="t", **keys)


def test_a_rejection_lasts_until_the_arguments_change():
    injector = Injector([fault("malformed", on_calls=[1])])
    assert [bool(injector.fault_for("t", {"n": n})) for n in (1, 1, 2, 1)] == [True, True, False, True]


def test_a_rate_is_drawn_for_each_call_whatever_else_is_called():
    def draws(seed, between):
        injector = Injector([fault("timeout", rate=0.3)], seed)
        return [bool([injector.fault_for(tool, {}) for tool in (*between, "t")][-1]) for _ in range(1000)]

    assert draws(["a", 1], []) == draws(["a", 1], ["other"]) != draws(["a", 2], [])
    assert 250 < sum(draws(["a", 1], [])) < 350


def test_a_fault_is_laid_on_each_writing_call_in_turn(library):
    library.agents(IN_PYTHON + HABITS, "run")
    lend, find = {"call": "lend_book", "args": LOAN}, {"call": "find_book", "args": {"book_id": 10}}
    library.scenario(instruction="retries", solution=[find, lend])
    library.scenario("two", instruction="gives up", solution=[lend, lend])
    library.scenario("reads", instruction="Hello.", solution=[find], checks=[{"called": "find_book"}])
    result = library.orch("run", "--json", "--fault", "unavailable", "--fault", "timeout_after_commit")
    trials = result.json["trials"]
    assert [(one["number"], one["overlay"], one["verdict"]) for one in trials if one["scenario"] == "lend"] == [
        (1, "unavailable on call 1 of lend_book", "passed"),
        (2, "timeout_after_commit on call 1 of lend_book", "failed"),
    ]
    assert [one["calls"][0]["fault"] for one in trials[2:]] == ["unavailable", None, "timeout_after_commit", None]
    assert "leaves out 1 scenario (reads)" in result.stderr and "[fault: timeout_after_commit]" in result.stderr


def test_a_plugin_adds_a_kind_of_fault(library, tmp_path):
    (tmp_path / "orch_blank.py").write_text(
        "from orchestrator.plugin import Effect, Fault, hookimpl\n"
        "class Blank(Fault):\n    id = 'blank'\n    def effect(self, args, usual): return Effect(result={})\n"
        "@hookimpl\ndef orch_faults(): return [Blank]\n"
    )
    (info := tmp_path / "orch_blank-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: orch-blank\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[orch]\nblank = orch_blank\n")
    (trial,) = library.orch("run", "--json", "--fault", "blank", env={"PYTHONPATH": str(tmp_path)}).json["trials"]
    assert (trial["calls"][-1]["fault"], trial["calls"][-1]["result"], trial["changes"]) == ("blank", {}, [])


def test_a_kind_of_fault_that_raises_is_not_the_agents_crash(library, monkeypatch):
    class Broken(Fault):
        id = "broken"

        def effect(self, args, usual):
            return args["absent"]

    monkeypatch.setitem(installed().faults, "broken", Broken)
    library.scenario(faults=first("broken"))
    (trial,) = library.trials()
    assert trial.verdict == "error" and "KeyError: 'absent'" in trial.reason


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"faults": first("timeouts")}, "Did you mean timeout?"),
        ({"faults": first("timeout", tool="lend")}, "no tool lend"),
        ({"faults": first("timeout", rate=0.5)}, "on_calls or rate, not both"),
        ({"faults": first("timeout", on_calls=[0])}, "greater than 0"),
        ({"faults": [{"kind": "timeout"}]}, "tool is missing"),
        ({"faults": first("stale_readback")}, "takes no tool"),
        ({"faults": [{"kind": "stale_readback"}]}, "Add a check"),
        ({"others": [{"sql": "SELECT 1"}]}, "after is missing"),
        ({"checks": [{"outcome": "loans", "as_of": "SELECT 1"}]}, "as_of needs `within`"),
        ({"ready": [{"outcome": "loans"}]}, "before the agent runs"),
        ({"claims": {"success": "("}}, "not a regular expression"),
    ],
)
def test_a_mistake_names_its_line_and_cause(library, keys, complaint):
    library.scenario(**keys)
    report = library.do("run")
    assert report.exit_status == 2 and "lend.yaml:" in report.error and complaint in report.error


def test_why_a_trial_stopped_and_what_the_agent_got_wrong_are_counted(library):
    source = """
        import contextlib, time
        from library import tools

        def dispatch(name, args):
            return getattr(tools, name)(**args) if hasattr(tools, name) else {"error": "unknown tool"}

        def clumsy(message):
            dispatch("borrow", {})
            for args in ({"book_id": "ten"}, {"book_id": 99}):
                dispatch("find_book", args)
            return "Hm."

        def silent(message): pass
        def crashes(message): raise KeyError
        def sleeps(message): time.sleep(30)
        def loops(message):
            while True: dispatch("find_book", {"book_id": 10})
    """
    names = ["clumsy", "silent", "crashes", "sleeps", "loops"]
    library.agents(source, *names)
    schema = {"type": "object", "properties": {"book_id": {"type": "integer"}}}
    tools = {**library.read("orch.yaml")["tools"], "find_book": {"dispatch": "trying:dispatch", "schema": schema}}
    library.contract(tools=tools)
    library.scenario(limits={"time": "2s", "tool_calls": 4})
    report = library.do("run", agents=names)
    assert [trial.stopped for trial in report.trials] == ["answered", "no_answer", "crash", "time_limit", "call_limit"]
    assert (report.agents["clumsy"].unknown_tools, report.agents["clumsy"].malformed_arguments) == (1, 1)
