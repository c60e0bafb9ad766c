import logging
import sys

import pytest
from support import require_own_network

from orchestrator.errors import BuildError, InputError

HTTP = {"run": "python depot/server.py ${port}", "endpoint": "/mcp"}
LOW_LEVEL = """
    import anyio
    from mcp import types
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server

    def page(cursor):
        tool = types.Tool(name="second" if cursor else "first", inputSchema={"type": "object"})
        return types.ListToolsResult(tools=[tool], nextCursor=None if cursor else "more")

    def result(name):
        text = [types.TextContent(type="text", text='{"result": 3}')]
        return types.CallToolResult(content=text, structuredContent={"result": 3} if name == "second" else None)

    if hasattr(Server, "list_tools"):
        server = Server("pages")

        @server.list_tools()
        async def listed(request: types.ListToolsRequest):
            return page(request and request.params and request.params.cursor)

        @server.call_tool()
        async def called(name, arguments):
            return result(name)
    else:
        async def listed(context, params):
            return page(params and params.cursor)

        async def called(context, params):
            return result(params.name)

        server = Server("pages", on_list_tools=listed, on_call_tool=called)

    async def main():
        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())

    anyio.run(main)
"""
GARBLED = """
    import sys
    from http.server import BaseHTTPRequestHandler, HTTPServer

    class Garbled(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 200 OK\\r\\nContent-Type: application/json\\r\\n\\r\\n{")

    HTTPServer(("127.0.0.1", int(sys.argv[1])), Garbled).serve_forever()
"""


@pytest.fixture(params=["sdk 1", "sdk 2"])
def python(request):
    return request.getfixturevalue("sdk_1") if request.param == "sdk 1" else sys.executable


@pytest.mark.parametrize("transport", [{}, HTTP], ids=["stdio", "http"])
def test_calls_change_the_world_behind_and_each_lease_has_a_fresh_server(depot, python, transport):
    with depot(python, **transport).project() as project:
        with project.lease() as world:
            shipped = world.call("ship", crate_id=2)
            assert shipped.status == "ok"
            assert [change.row for change in shipped.changes] == [{"id": 2, "shipped": 1}]
            unknown = world.call("ship", crate_id=9)
            assert (unknown.status, "no such crate" in unknown.detail) == ("refused", True), unknown.detail
            assert world.call("ship").status == "refused"
            slip = world.call("misbehave", how="slip")
            if python == sys.executable:  # version 1 keeps no trace of where an exception came from
                assert (slip.status, slip.detail.endswith("KeyError: 'slip'")) == ("crashed", True), slip.detail
            assert world.call("misbehave", how="decline").status == "refused"
            world.call("remember", word="oak")
            assert world.call("remember", word="élm").result == ["oak", "élm"]
        with project.lease() as world:
            assert world.call("remember", word="ash").result == ["ash"]
            died = world.call("misbehave", how="exit")
            assert died.status == "crashed"
            assert "status 7" in died.detail and "the belt snapped" in died.detail


def test_every_page_of_a_low_level_server_is_read_and_its_own_result_key_is_kept(depot, python):
    repo = depot(python)
    repo.write("depot/server.py", LOW_LEVEL)
    repo.contract(tools=None)
    with repo.project() as project, project.lease() as world:
        assert world.call("first").result == '{"result": 3}'
        assert world.call("second").result == {"result": 3}


def test_headers_reach_a_server_on_its_own_port_and_a_5xx_is_a_crash(depot):
    require_own_network()
    run = "DEPOT_KEY=brass python depot/server.py 8765"
    repo = depot(run=run, endpoint="/mcp/", port=8765, headers={"X-Key": "brass"})
    with repo.project() as project, project.lease() as world:
        assert world.call("remember", word="jam").status == "ok"
        jammed = world.call("ship", crate_id=1)
        assert (jammed.status, "HTTP 503" in jammed.detail) == ("crashed", True), jammed.detail


def test_the_sdk_prints_no_traceback_of_its_own_for_a_server_that_makes_no_sense(depot, monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [])  # as in the command, where Python then prints what is logged
    repo = depot(**HTTP)
    repo.write("depot/server.py", GARBLED)
    with pytest.raises(BuildError, match="did not open a session"), repo.project() as project, project.lease():
        pass
    assert capsys.readouterr().err == ""


def test_a_call_that_hangs_times_out_and_the_next_one_works(depot):
    repo = depot()
    repo.contract(limits={"tool_time": 1})
    with repo.project() as project, project.lease() as world:
        assert world.call("misbehave", how="hang").status == "timeout"
        assert world.call("ship", crate_id=1).status == "ok"


@pytest.mark.parametrize(
    ("world", "said"),
    [
        ({"run": "echo no licence >&2; exit 5"}, "(?s)status 5 before it was ready.*no licence"),
        ({"run": "echo no licence; exit 5", "endpoint": "/mcp"}, "(?s)status 5 before it was ready.*no licence"),
        ({"run": "echo hello; sleep 60", "start_time": 0.5}, "(?s)did not answer.*standard output.*hello"),
        ({**HTTP, "endpoint": "/elsewhere"}, "speaks streamable HTTP at /elsewhere"),
    ],
)
def test_a_server_that_does_not_start_fails_the_build_and_says_why(depot, world, said):
    with pytest.raises(BuildError, match=said), depot(**world).project() as project, project.lease():
        pass


@pytest.mark.parametrize(
    ("world", "said"),
    [
        ({"endpoint": "http://localhost/mcp"}, "should be a path"),
        ({"port": 8000}, "endpoint: /mcp"),
        ({**HTTP, "headers": {"X-Key": "a\nb"}}, "cannot be sent"),
    ],
)
def test_a_mistake_in_the_options_names_its_fix(depot, world, said):
    with pytest.raises(InputError, match=said), depot(**world).project() as project, project.lease():
        pass
