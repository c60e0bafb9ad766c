"""Tools that are methods, closures or branches of a dispatcher."""

DESK = """
    import json
    from dataclasses import dataclass
    from library import tools

    @dataclass
    class ToolResult:
        content: str
        is_error: bool = False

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
