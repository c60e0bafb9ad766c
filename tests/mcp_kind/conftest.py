import subprocess
import sys
from importlib.util import find_spec

import pytest
from support import require
from uv import find_uv_bin

SERVER = """
    import os, sqlite3, sys, time
    try:
        from mcp.server.mcpserver import MCPServer as Server
    except ImportError:
        from mcp.server.fastmcp import FastMCP as Server

    server, seen = Server("depot"), []

    @server.tool()
    def ship(crate_id: int) -> dict:
        with sqlite3.connect(os.environ["DEPOT_DB"]) as db:
            if not db.execute("UPDATE crates SET shipped = 1 WHERE id = ?", [crate_id]).rowcount:
                raise ValueError("no such crate")
        return {"shipped": crate_id}

    @server.tool()
    def remember(word: str) -> list[str]:
        seen.append(word)
        return seen

    @server.tool()
    def misbehave(how: str) -> str:
        if how == "exit":
            print("the belt snapped", file=sys.stderr, flush=True)
            os._exit(7)
        time.sleep(600 if how == "hang" else 0)
        return {"decline": "Error: not today"}[how]

    if len(sys.argv) == 1:
        print("depot is opening")
        print("no line break", end="")
        server.run()
    else:
        import uvicorn
        as_json = sys.argv[2:] == ["json"]
        if Server.__name__ == "FastMCP":
            server.settings.json_response = as_json
            app = server.streamable_http_app()
        elif sys.argv[2:] == ["resuming"]:
            from resuming import app_that_closes_streams
            app = app_that_closes_streams(server, ship)
        else:
            app = server.streamable_http_app(json_response=as_json)

        async def guarded(scope, receive, send):
            key = dict(scope.get("headers", ())).get(b"x-key", b"").decode()
            status = 503 if "jam" in seen else 401 if key != os.environ.get("DEPOT_KEY", "") else 0
            if scope["type"] != "http" or not status:
                return await app(scope, receive, send)
            await send({"type": "http.response.start", "status": status})
            await send({"type": "http.response.body"})

        uvicorn.run(guarded, port=int(sys.argv[1]))
"""
CRATES = "CREATE TABLE crates (id INTEGER PRIMARY KEY, shipped INT); INSERT INTO crates VALUES (1, 0), (2, 0)"


@pytest.fixture(scope="session")
def sdk_1(tmp_path_factory):
    """A Python that has version 1 of the SDK, and uvloop."""
    python, uv = tmp_path_factory.mktemp("sdk") / "bin/python", find_uv_bin()
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, python.parent.parent], check=True)
    command = [uv, "pip", "install", "-q", "--compile-bytecode", "--python", python, "mcp>=1.20,<2", "uvloop"]
    done = subprocess.run(command, capture_output=True, text=True)
    require(done.returncode == 0, f"version 1 of the MCP SDK: {done.stderr}")
    return str(python)


@pytest.fixture
def depot(repo):
    """Gives a function that writes the contract: an MCP server over a SQLite file."""
    require(find_spec("mcp"), "the mcp extra")
    repo.write("depot/server.py", SERVER)

    def make(python=sys.executable, **world):
        db = {"kind": "sqlite", "env": {"DEPOT_DB": "${path}"}, "build": [{"sql": CRATES}]}
        server = {"kind": "mcp", "run": "python depot/server.py", "uses": ["db"], "env": {"DEPOT_URL": "${url}"}}
        repo.contract(
            runtime={"interpreter": python},
            worlds={"db": db, "depot": {**server, **world}},
            tools={"ship": {"world": "depot", "example": {"crate_id": 1}}},
        )
        return repo

    return make
