from support import require_own_network

from orch_kinds.mcp import Mcp

AGENTS = """
    import asyncio, json, os, subprocess, sys

    async def talk(transport, *calls):
        from mcp import ClientSession
        async with transport as streams, ClientSession(*streams[:2]) as session:
            await session.initialize()
            for name, args in calls or [("ship", {"crate_id": 9}), ("ship", {"crate_id": 1})]:
                await session.call_tool(name, args)
        return "Shipped."

    def started(command, *args, **more):
        from mcp.client.stdio import StdioServerParameters, stdio_client
        return stdio_client(StdioServerParameters(command=command, args=list(args), **more))

    def at_url(query=""):
        from mcp.client.streamable_http import streamable_http_client
        return streamable_http_client(os.environ["DEPOT_URL"] + query)

    async def dials(message): return await talk(at_url())

    async def waits(message): return await talk(at_url(), ("ship", {"crate_id": 1}), ("misbehave", {"how": "hang"}))

    async def waits_without_ids(message): return await talk(at_url("?no-ids"), ("misbehave", {"how": "hang"}))

    async def slips(message): return await talk(at_url(), ("misbehave", {"how": "slip"}), ("ship", {"crate_id": 9}))

    async def modern(message):
        from mcp import Client
        async with Client(os.environ.get("DIAL") or started(sys.executable, "-m", "depot.server")) as client:
            for crate in (9, 1):
                await client.call_tool("ship", {"crate_id": crate})
        return "Shipped."

    def by_hand():
        server = subprocess.Popen("cd depot && uv run server.py", shell=True, stdin=-1, stdout=-1)
        def send(**message):
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\\n")
            server.stdin.flush()
            return "id" in message and server.stdout.readline()
        about = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "hand", "version": "1"}}
        send(id=0, method="initialize", params=about)
        send(method="notifications/initialized")
        return lambda name, **args: send(id=1, method="tools/call", params={"name": name, "arguments": args})

    def twice(message):
        first, second = by_hand(), by_hand()
        first("ship", crate_id=9)
        second("ship", crate_id=1)
        return "Shipped."

    def on_uvloop(message):
        import uvloop
        return uvloop.run(talk(started("python", "depot/server.py")))

    def kills(message):
        by_hand()("misbehave", how="exit")
        return "Shipped."

    if __name__ == "__main__":
        print(asyncio.run(talk(started("python", "server.py", cwd="depot"))))
"""
RESUMING = """
    import re
    from mcp.server.streamable_http import EventMessage, EventStore

    events = []

    class Events(EventStore):
        async def store_event(self, stream_id, message):
            events.append((stream_id, message))
            return str(len(events))

        async def replay_events_after(self, last_event_id, send_callback):
            stream_id, _ = events[int(last_event_id) - 1]
            for number, (stream, message) in enumerate(events, 1):
                if number > int(last_event_id) and stream == stream_id and message:
                    await send_callback(EventMessage(message, str(number)))
            return stream_id

    def app_that_closes_streams(server, ship):
        from mcp.server.mcpserver import Context
        server.remove_tool("ship")

        @server.tool(name="ship")
        async def closing(crate_id: int, context: Context) -> dict:
            await context.close_sse_stream()
            return ship(crate_id)

        app = server.streamable_http_app(event_store=Events(), retry_interval=20)

        async def with_or_without_ids(scope, receive, send):
            async def without_ids(message):
                await send(message | {"body": re.sub(rb"(?m)^id:.*\\n", b"", message.get("body", b""))})
            await app(scope, receive, without_ids if scope.get("query_string") == b"no-ids" else send)

        return with_or_without_ids
"""
HTTP = {"run": "python depot/server.py ${port}", "endpoint": "/mcp"}


def trials(repo, **agents):
    repo.write("trying.py", AGENTS)
    repo.contract(agents=agents)
    repo.scenario("ship", instruction="Ship crate 1.", solution=[{"call": "ship", "args": {"crate_id": 1}}])
    return {trial.agent: trial for trial in repo.trials()}


def assert_recorded(trial):
    assert (trial.agent, trial.verdict, trial.reason) == (trial.agent, "passed", ""), trial.log
    assert [(call.tool, call.args, call.status, len(call.changes)) for call in trial.calls] == [
        ("ship", {"crate_id": 9}, "refused", 0),
        ("ship", {"crate_id": 1}, "ok", 1),
    ]


def test_a_stdio_server_records_agents_that_start_it_or_dial_it_and_its_death_is_an_error(depot, sdk_1):
    names = ("dials", "twice", "on_uvloop", "kills")
    found = trials(depot(sdk_1), script={"command": "python trying.py"}, **{one: f"trying:{one}" for one in names})
    died = found.pop("kills")
    assert (died.verdict, "the belt snapped" in died.reason) == ("error", True)
    for trial in found.values():
        assert_recorded(trial)


def dialling(url):
    return {"entry": "trying:modern", "env": {"DIAL": url}}


def test_the_client_of_sdk_2_is_recorded_over_stdio(depot):
    found = trials(depot(), modern="trying:modern", slips="trying:slips")
    assert_recorded(found["modern"])
    assert [(call.status, call.detail.partition(": ")[2]) for call in found["slips"].calls] == [
        ("crashed", "KeyError: 'slip'"),
        ("refused", "ValueError: no such crate"),
    ]


def test_calls_over_http_are_recorded_once_if_redirected_or_resumed_and_as_a_timeout_if_they_hang(depot):
    require_own_network()
    repo = depot(**HTTP | {"run": HTTP["run"] + " resuming"}, listen="depot.internal:8123")
    repo.write("depot/resuming.py", RESUMING)
    hanging = {"with_ids": "trying:waits", "without_ids": "trying:waits_without_ids"}
    repo.contract(limits={"tool_time": 1})
    found = trials(repo, moved=dialling("http://localhost:8123/mcp/"), **hanging)
    assert_recorded(found["moved"])
    assert [(call.status, len(call.changes)) for call in found["with_ids"].calls] == [("ok", 1), ("timeout", 0)]
    assert [call.status for call in found["without_ids"].calls] == ["timeout"]


def test_the_sample_passes_the_gate(repo):
    sample = Mcp.samples()[0]
    for name, text in sample.files.items():
        repo.write(name, text)
    repo.contract(worlds={"sample": {"kind": "mcp", **sample.world}}, tools=dict(sample.tools))
    report = repo.do("provision")
    assert (report.gate, report.error) == ("passed", ""), report.probes
