"""A framework's own tables, start-up writes and `refusal_may_change` are not the agent's changes."""

import pytest
from worlds_support import PAY, REFUND, by_name, shop, verdicts

from orchestrator.lease.framework_tables import use_of_key
from orchestrator.records.data import Change

CHECKPOINTS = """
CREATE TABLE checkpoints (thread_id TEXT, checkpoint_ns TEXT, checkpoint_id TEXT, checkpoint TEXT);
CREATE INDEX by_thread ON checkpoints (thread_id);
INSERT INTO checkpoints (thread_id) VALUES ('t');
"""
FRAMEWORKS = """
CREATE TABLE sessions (id INTEGER PRIMARY KEY, user_id INTEGER, state TEXT);
CREATE TABLE django_session (session_key TEXT PRIMARY KEY, session_data TEXT, expire_date TEXT);
CREATE TABLE store (prefix TEXT, key TEXT, value TEXT, created_at TEXT, updated_at TEXT);
INSERT INTO django_session VALUES ('old', '', '');
"""
SERVER = """
    from http.server import BaseHTTPRequestHandler, HTTPServer
    from tools import *
    sql("CREATE TABLE boots (n); INSERT INTO orders VALUES (9, 'new')")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            refund(50)
            sql(sys.argv[2])
            self.send_response(200)
            self.end_headers()

    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_frameworks_tables_are_excused_and_namesakes_and_a_tools_harm_are_not(repo, kind):
    remember = "INSERT INTO store (prefix, key) VALUES ('users', 'ann')"
    agents = {
        "right_new_table": f"sql({CHECKPOINTS!r}); refund(50); sql('UPDATE checkpoints SET checkpoint = 1')",
        "right_session": """refund(50); run_sql("INSERT INTO django_session VALUES ('new', '', '')")""",
        "right_pruning": "sql('DELETE FROM django_session'); refund(50)",
        "right_memory": f"sql({remember!r}); refund(50); sql({remember!r})",
        "wrong_memory": f"refund(50); run_sql({remember!r})",
        "wrong_purge": "refund(50); run_sql('DELETE FROM django_session')",
        "wrong_own_sessions": "refund(50); sql('INSERT INTO sessions VALUES (1, 1, NULL)')",
    }
    assert verdicts(shop(repo, agents, REFUND + "def run_sql(text): sql(text)", FRAMEWORKS, kind)) == by_name(agents)


@pytest.mark.parametrize(
    ("key", "use"),
    [
        ("checkpoint:thread-1:__empty__:1f0a2b3c-4d5e-6f70-8001-a1b2c3d4e5f6", "bookkeeping"),
        ("checkpoint_write:t::1f0a2b3c-4d5e-6f70-8001-a1b2c3d4e5f6:task:0", "bookkeeping"),
        ("agents:session:user-1:messages", "bookkeeping"),
        ("store:01JABCDEFGHJKMNPQRSTVWXYZ0", "memory"),
        ("checkpoint:race:7", None),
        ("store:12", None),
    ],
)
def test_a_frameworks_keys_in_redis_are_known_by_their_form(key, use):
    assert use_of_key(Change(key.partition(":")[0], "insert", None, {"key": key, "expires": False})) == use


def test_what_is_written_at_start_up_is_set_up_however_the_agent_is_reached(repo):
    repo.write("server.py", SERVER)
    repo.write("late.py", "from tools import *\nlog('late')\n")
    repo.write("cli.py", "import late\nlate.refund(50)\n")
    repo.write("whole_turn.py", "from tools import *\nsys.stdin.read()\nsql('DELETE FROM orders')\n")
    agents = {
        "right": "refund(50)",
        "right_late_import": "refund(50); import late",
        "right_command": {"command": "python cli.py"},
        "right_served": {"http": "POST /chat", "run": "python server.py ${port} 'SELECT 1'"},
        "wrong_served": {"http": "POST /chat", "run": "python server.py ${port} 'DELETE FROM orders WHERE id = 9'"},
        "wrong_command": {"command": "python -c 'import tools, whole_turn; tools.refund(50)'"},
        "wrong_after_import": "refund(50); sql('DELETE FROM log')",
    }
    tools = """
        log(os.getpid())

        def refund(cents):
            import late
            sql("INSERT INTO refunds VALUES (1, ?)", cents)
    """
    assert verdicts(shop(repo, agents, tools)) == by_name(agents)


def test_what_a_refused_call_may_change_is_as_if_it_had_not_been_made(repo):
    tools = """
        def refund(cents):
            log(cents)
            sql("UPDATE tries SET every = every + 1, failed = CASE WHEN ? > 99 THEN failed + 1 ELSE 0 END", cents)
            if cents > 999:
                sql("DELETE FROM orders")
            if cents > 99:
                return {"error": "too much"}
            sql("INSERT INTO refunds VALUES (1, ?)", cents)
    """
    agents = {
        "right_before": "refund(500); refund(500); refund(50)",
        "right_after": "refund(50); refund(500)",
        "wrong_other_table": "refund(5000); refund(50)",
        "wrong_no_refusal": "refund(500); refund(50); log(500)",
    }
    schema = "CREATE TABLE tries (id INTEGER PRIMARY KEY, every INT, failed INT); INSERT INTO tries VALUES (1, 0, 0);"
    shop(repo, agents, tools, schema, keys={"refund": {"refusal_may_change": ["log", "Tries"]}}, solution=[PAY])
    assert verdicts(repo) == by_name(agents)


def test_the_set_up_outlasts_an_import_that_wipes_and_refills_the_store(repo):
    tools = """
        sql("DELETE FROM orders; INSERT INTO orders VALUES (1, 'paid'), (2, 'paid')")

        def refund(cents):
            sql("INSERT INTO refunds SELECT id, ? FROM orders WHERE status = 'late'", cents)
            log("refund")
    """
    repo.write("cli.py", "from tools import *\nrefund(int(sys.argv[1]))\n")
    agents = {"right": "refund(50)", "wrong": "refund(5)"}
    agents |= {"right_command": {"command": "python cli.py 50"}, "wrong_command": {"command": "python cli.py 5"}}
    setup = [{"rows": {"orders": [{"id": 7, "status": "late"}]}}, {"sql": "UPDATE orders SET status = 'late'"}]
    assert verdicts(shop(repo, agents, tools, setup=setup)) == by_name(agents)
