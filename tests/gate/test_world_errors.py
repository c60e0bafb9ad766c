"""The gate hears what the worlds answered, whatever a tool then says."""

import pytest
from gate_support import happy_probes, last_errors
from pg_support import postgres_world
from support import Repo

from orchestrator.lease.endings import served_ending
from orchestrator.records.data import Ending

SCHEMA = "CREATE TABLE notes (body TEXT UNIQUE); INSERT INTO notes VALUES ('taken');"
TOOLS = """
    import os, sqlite3, urllib.request
    from contextlib import suppress
    from sqlite3 import dbapi2

    def connect(**options):
        return dbapi2.connect(f"file:{os.environ['DB']}?mode=rw", uri=True, **options)

    def get(path):
        urllib.request.urlopen(os.environ["API"] + path).read()

    class OwnCursor(sqlite3.Cursor):
        def execute(self, sql):
            return super().execute(sql)

    class OwnConnection(sqlite3.Connection):
        def cursor(self):
            return super().cursor(OwnCursor)

    def thank():
        connection = connect(factory=OwnConnection)
        assert isinstance(connection, OwnConnection)
        connection.execute("BEGIN").execute("SELECT * FROM notes")
        with suppress(sqlite3.Error):
            connection.cursor().execute("INSERT INTO thanks VALUES (1)")
        connection.execute("ROLLBACK")
        return "Noted, with pleasure."

    def read_or_fall_back():
        with suppress(sqlite3.Error):
            return connect().execute("SELECT * FROM newer_notes").fetchall()
        return connect().execute("SELECT * FROM notes").fetchall()

    def note(body: str):
        try:
            with connect() as connection:
                connection.execute("INSERT INTO notes VALUES (?)", (body,))
        except sqlite3.IntegrityError:
            return "You have said that already."
        with suppress(sqlite3.Error):
            connection.execute("INSERT INTO audit VALUES (1)")

    def scratch():
        with suppress(sqlite3.Error):
            sqlite3.connect(":memory:").execute("nonsense")

    def ask(path: str):
        connect().execute("SELECT * FROM notes")
        with suppress(OSError):
            get(path)

    def ask_in_vain():
        ask("/rates")

    def ask_if_banned():
        ask("/banned")

    def ask_or_fall_back():
        with suppress(OSError):
            get("/rates")
        return connect().execute("SELECT * FROM notes").fetchall()

    def rent(wanted: bool):
        return thank() if wanted else "As you wish."
"""
SERVICE = """
    import http.server, sys, tools

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/thank":
                tools.thank()
            else:
                tools.read_or_fall_back()
            self.send_response(200)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"[]")

    http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
DB = {"kind": "sqlite", "build": [{"sql": SCHEMA}], "env": {"DB": "${path}"}}


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("errors"))
    repo.write("tools.py", TOOLS)
    api = {"kind": "http_tool", "env": {"API": "${url}"}, "responses": {"GET /banned": {"status": 404}}}
    names = ("thank", "read_or_fall_back", "scratch", "ask_in_vain", "ask_if_banned", "ask_or_fall_back")
    tools = {name: {"entry": f"tools:{name}", "example": {}} for name in names}
    tools["note"] = {"entry": "tools:note", "example": {"body": "taken"}}
    tools["rent"] = {"entry": "tools:rent", "example": {"wanted": True}}
    repo.contract(worlds={"db": DB, "api": api}, tools=tools)
    return happy_probes(repo)


def test_a_tool_whose_every_call_ends_in_an_error_fails_with_the_engines_words(probes):
    failed = {name: probe for name, probe in probes.items() if probe.status == "failed"}
    assert set(failed) == {"thank:succeeds", "ask_in_vain:succeeds"}
    assert {probe.code for probe in failed.values()} == {"world_error"}
    assert "the world db answered: OperationalError: no such table: thanks" in failed["thank:succeeds"].detail
    assert "Noted, with pleasure." in failed["thank:succeeds"].detail
    assert "the world api answered: 404 to GET /rates" in failed["ask_in_vain:succeeds"].detail


@pytest.mark.parametrize("tool", ["read_or_fall_back", "ask_or_fall_back", "ask_if_banned", "scratch", "note"])
def test_a_tool_that_recovers_or_works_on_other_arguments_succeeds(probes, tool):
    assert probes[f"{tool}:succeeds"].status == "passed"


def test_an_error_on_some_arguments_is_a_warning_where_it_may_hide_a_fault(probes):
    assert probes["note:example"].status == "warning" and "UNIQUE constraint failed" in probes["note:example"].detail
    assert probes["rent:succeeds"].status == "warning" and "no such table" in probes["rent:succeeds"].detail


def test_a_service_is_heard_and_a_lease_outside_the_gate_is_not_listened_to(repo):
    repo.write("tools.py", TOOLS)
    repo.write("service.py", SERVICE)
    service = {"kind": "http_tool", "run": "python service.py ${port}", "uses": ["db"], "state": {"all": "/all"}}
    tools = {"served": {"world": "app", "http": "GET /thank"}, "thank": "tools:thank"}
    repo.contract(worlds={"db": DB, "app": service}, tools=tools)
    assert last_errors(repo, "served", [{}]) == ["OperationalError: no such table: thanks"]
    with repo.project() as project, project.lease() as world:
        assert [world.call(tool).world_error for tool in tools] == ["", ""]


POSTGRES_TOOL = """
    import os, psycopg
    from contextlib import suppress

    def attempt(statements: list):
        with psycopg.connect(os.environ["DB"], autocommit=True) as connection:
            for statement in statements:
                with suppress(psycopg.Error):
                    connection.execute(statement)
"""


def test_postgres_is_heard_through_what_drivers_send_after_an_error(repo):
    repo.write("tools.py", POSTGRES_TOOL)
    postgres_world(repo, SCHEMA, env={"DB": "${url}"}).contract(tools={"attempt": "tools:attempt"})
    wrong = "SELECT * FROM thanks"
    scripts = [
        ["BEGIN", wrong, "SELECT 1", "ROLLBACK", "SELECT pg_advisory_unlock_all(); CLOSE ALL; RESET ALL"],
        [],
        [wrong, "SELECT * FROM notes"],
        ["SELECT repeat('E', 100000) FROM generate_series(1, 9)", wrong],
    ]
    error = 'relation "thanks" does not exist'
    assert last_errors(repo, "attempt", [{"statements": script} for script in scripts]) == [error, "", "", error]


@pytest.mark.parametrize(
    ("status", "result"),
    [
        ("refused", {"result": {"status": "error", "message": "no"}}),
        ("refused", {"statusCode": 200, "body": '{"error": "no"}'}),
        ("refused", {"status": "success", "response": {"data": {"ok": False}}}),
        ("refused", {"jsonrpc": "2.0", "id": 1, "result": {"success": False}}),
        ("refused", {"result": "Error: no"}),
        ("ok", {"result": {"status": "success", "error": None}}),
        ("ok", {"data": {"id": 7, "status": "error"}}),
        ("ok", {"id": 7, "result": {"error": "the job ran out of memory"}}),
        ("ok", {"ok": True, "data": {"printer": "hall", "status": "error"}}),
        ("ok", {"printer": {"status": "error"}}),
        ("ok", {"subject": "Help", "body": "Error 12 is on my screen"}),
        ("ok", {"result": [{"status": "error"}]}),
    ],
)
def test_an_error_in_an_envelope_is_a_refusal_and_data_about_an_error_is_not(status, result):
    assert served_ending(Ending("ok", result), [], 1).status == status
