"""Tools that are routes of the repo's own service, or that call it."""

import pytest
from discovery_support import STORE, asked, found, tools_of

SERVICE = """
    import store
    from fastapi import APIRouter, FastAPI
    from pydantic import BaseModel
    app, router = FastAPI(), APIRouter(prefix="/notes")
    class Note(BaseModel):
        text: str
    @app.get("/health")
    def health(): ...
    @router.post("/{shelf}")
    def add_note(shelf: int, note: Note):
        return store.add(note.text)
    app.include_router(router, prefix="/v1")
"""
API = {"kind": "http_tool", "run": "python -m uvicorn api:app --port ${port}", "uses": ["db"]}


def test_the_routes_that_a_voice_platform_calls_are_tools_that_can_be_called(repo):
    draft = found(repo, {"store.py": STORE, "api.py": SERVICE, "README.md": "A backend for a Retell agent."})
    assert draft.get("worlds", "api") == {**API, "openapi": "/openapi.json"}
    assert tools_of(draft) == {"add_note": {"world": "api", "http": "POST /v1/notes/{shelf}"}}
    repo.write("orch.yaml", draft.contract)
    with repo.project() as project, project.lease() as world:
        world.call("add_note", shelf=1, text="Due on Friday")
        assert world.state()["notes"] == [{"id": 1, "text": "Due on Friday"}]


def test_a_service_that_no_agent_is_seen_to_call_is_a_question(repo):
    draft = found(repo, {"store.py": STORE, "api.py": SERVICE})
    assert draft.get("tools") == {}
    assert 'add_note: {world: api, http: "POST /v1/notes/{shelf}"}' in asked(draft, "routes as its tools").fill


def test_a_flask_factorys_webhooks_are_tools_and_its_lists_are_tables(repo):
    source = """
        from flask import Blueprint, Flask, request
        hooks = Blueprint("hooks", __name__, url_prefix="/unused")
        @hooks.route("/lend/<int:book>", methods=["POST"])
        def lend(book):
            return request.json["message"]["toolCalls"]
        @hooks.route("/loans")
        def loans(): ...
        def create_app():
            app = Flask(__name__)
            app.register_blueprint(hooks, url_prefix="/desk")
            return app
    """
    draft = found(repo, source)
    assert tools_of(draft) == {"lend": {"world": "api", "http": "POST /desk/lend/{book}"}}
    run = "python -m flask --app app:create_app run --port ${port}"
    assert draft.get("worlds") == {"api": {"kind": "http_tool", "run": run, "state": {"loans": "GET /desk/loans"}}}
    assert "{message: {toolCalls: [" in asked(draft, "inside a message").fill


def test_a_schema_with_no_function_is_answered_by_the_route_of_its_name(repo):
    source = """
        from fastapi import FastAPI
        app = FastAPI()
        ASSISTANT = {"tools": [{"name": "lendBook", "parameters": {"properties": {}}}]}
        @app.post("/hooks/lend-book")
        def hook(): ...
    """
    assert tools_of(found(repo, source)) == {"lendBook": {"world": "api", "http": "POST /hooks/lend-book"}}


def test_a_route_that_speaks_mcp_by_hand_is_an_mcp_world(repo):
    source = """
        from fastapi import FastAPI
        app = FastAPI()
        def answer(body):
            if body["method"] == "tools/call": ...
            return {"tools": [{"name": "lend", "inputSchema": {}}]}
        @app.post("/rpc")
        def rpc(body: dict): return answer(body)
    """
    world = {"kind": "mcp", "run": "python -m uvicorn app:app --port ${port}", "endpoint": "/rpc"}
    assert found(repo, source).get("worlds") == {"server": world}


@pytest.mark.parametrize(
    ("base", "way"),
    [
        ('os.getenv("DESK_URL", "http://localhost:8000/v1")', {"env": {"DESK_URL": "${url}/v1"}}),
        ('os.environ["DESK_URL"] + "/v1"', {"env": {"DESK_URL": "${url}"}}),
        ('"http://localhost:8000/v1"', {"listen": "localhost:8000"}),
        ('"https://desk.example.com/v1"', None),
    ],
)
def test_tools_that_call_the_repos_own_service_get_it_as_a_world(repo, base, way):
    agent = f"""
        import os, requests
        BASE = {base}
        def note(shelf, text):
            return requests.post(f"{{BASE}}/notes/{{shelf}}", json={{"text": text}}).json()
        model.bind_tools([note])
    """
    draft = found(repo, {"store.py": STORE, "api.py": SERVICE, "app.py": agent})
    assert draft.get("tools") == {"note": "app:note"}
    assert draft.get("worlds", "api") == ({**API, **way} if way else {})
