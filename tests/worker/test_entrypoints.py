"""Tools that are methods, closures or branches of a dispatcher, and agents that are objects."""

import re
from contextlib import ExitStack

import pytest
from support import talk_to

from orchestrator.errors import InputError
from orchestrator.lease.programs import AgentSetup
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup

DESK = """
    import json
    from library import tools

    class ToolResult:
        def __init__(self, content, is_error=False):
            self.content, self.is_error = content, is_error

    class Desk:
        def __init__(self, member, branch):
            self.member, self.branch, self.known = member, branch, False

        def identify(self):
            self.known = True
            return {"book": 10}

        def borrow(self, book_id):
            return tools.lend_book(book_id, self.member) if self.known else ToolResult("who are you?", True)

        def chat(self, message):
            self.identify()
            return self.borrow(10)["lent"]

    def branch(city):
        return city.upper()

    def agent(message):
        return Desk(1, "own").chat(message)

    SCHEMAS = [{"type": "function", "function": {"name": "look_up", "parameters": {
        "type": "object", "properties": {"book_id": {"type": "integer"}}, "required": ["book_id"]}}}]

    def execute(name, arguments: str, branch=None):
        if name != "look_up":
            return ToolResult(f"there is no {name}", is_error=True)
        return ToolResult(f"{branch}: {tools.find_book(json.loads(arguments)['book_id'])}")

    def dispatching(message):
        execute("look_up", '{"book_id": 10}')
        execute("invented", "{}")
        return agent(message)
"""
INJECT = {"branch": "desk:branch", "city": {"value": "leeds"}}
LOOK_UP = {"dispatch": "desk:execute", "schema": "desk:SCHEMAS", "inject": INJECT, "writes": False}


def desk(library, **tools):
    library.write("desk.py", DESK)
    library.contract(vars={"member": 1}, tool_defaults={"from": "desk:Desk", "inject": INJECT}, tools=tools)


def test_methods_and_dispatched_tools_are_gated_and_recorded_by_name(library):
    identify = {"call": "identify", "save": "found"}
    desk(
        library, identify={}, borrow={"requires": [identify], "example": {"book_id": "${found.book}"}}, look_up=LOOK_UP
    )
    library.contract(agents={"own": "desk:dispatching"})
    library.scenario(solution=[identify, {"call": "borrow", "args": {"book_id": 10}}])
    report = library.do("run")
    probes = {probe.id: probe for probe in report.probes}
    assert [(id, probe.detail) for id, probe in probes.items() if probe.status == "failed"] == []
    assert {"happy:borrow:requires", "edge:borrow:unknown-book_id", "edge:desk.execute:unknown-tool"} <= set(probes)
    assert [(call.tool, call.args, call.status) for call in report.trials[0].calls] == [
        ("look_up", {"book_id": 10}, "ok"),
        ("invented", {}, "refused"),
        ("identify", {}, "ok"),
        ("borrow", {"book_id": 10}, "ok"),
    ]
    assert library.orch("call", "borrow", "--json").json["result"]["lent"] == "Tides"


def test_a_required_step_that_fails_is_a_failed_probe_with_its_line(library):
    desk(library, borrow={"requires": [{"call": "borrow", "args": {"book_id": 10}}]})
    library.contract(worlds=None)
    (failed,) = [probe for probe in library.do("provision").probes if probe.status == "failed"]
    assert failed.id == "happy:borrow:requires"
    assert "orch.yaml:" in failed.detail and "who are you?" in failed.detail


def test_the_tool_that_all_require_by_default_does_not_require_itself(library):
    desk(library, identify={}, borrow={"inject": {"member": {"value": 2}}})
    defaults = {"from": "desk:Desk", "inject": INJECT, "requires": [{"call": "identify"}]}
    library.contract(tool_defaults=defaults)
    contract = Workspace(library.path, None).contract
    assert [len(contract.requires(name)) for name in ("identify", "borrow")] == [0, 1]
    assert list(contract.file.tools["borrow"].inject.preview) == ["branch", "city", "member"]


def test_a_key_that_nothing_takes_is_an_error_with_its_line(library):
    desk(library, identify={})
    library.edit("orch.yaml", "city:", "cty: {value: 1}\n    city:")
    line = (library.path / "orch.yaml").read_text().partition("cty")[0].count("\n") + 1
    assert re.search(rf"orch.yaml:{line}: inject: .* cty", library.orch("provision").stderr)
    library.contract(tools=None, tool_defaults={"form": "desk:Desk"})
    with pytest.raises(InputError, match=r"orch.yaml:\d+: unknown key form. Did you mean from"):
        Workspace(library.path, None)


OBJECTS = """
    from types import SimpleNamespace

    class Chatty:
        def __init__(self, member): self.heard = [str(member)]
        async def chat(self, message):
            self.heard.append(message)
            return SimpleNamespace(content=" ".join(self.heard))

    async def streams(message):
        yield {"type": "tool_call", "content": "find_book"}
        yield "so "
        yield {"text": message}

    def second(member, question): return {"found": {"said": f"{member} {question}"}}
"""


def test_an_agent_may_be_an_object_or_a_generator(library):
    library.write("objects.py", OBJECTS)
    agents = {
        "object": {"from": "objects:Chatty"},
        "generator": "objects:streams",
        "named": {"entry": "objects:second", "message": "question", "reply": "found.said", "args": {"member": 2}},
        "stray": {"entry": "objects:streams", "inject": {"db": {"value": 1}}},
    }
    library.contract(vars={"member": 1}, tools=None, agents=agents)
    found = {}
    with ExitStack() as stack:
        testbed = Workspace(library.path, None).open(stack, ReporterGroup())
        for name, agent in testbed.contract.file.agents.items():
            with testbed.lease(agent_setup=AgentSetup(agent, [])) as lease:
                conversation = talk_to(lease, name, ["a", "b"])
                found[name] = conversation.error or conversation.replies
    assert re.search(r"orch.yaml:\d+: inject: .* takes db", found.pop("stray"))
    assert found == {"object": ["1 a", "1 a b"], "generator": ["so a", "so b"], "named": ["2 a", "2 b"]}
