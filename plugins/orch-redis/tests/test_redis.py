import os
import re
import shutil
import signal
from contextlib import ExitStack

import pytest
from gate_support import last_errors
from support import Repo, require, wait_until

from orch_redis import Redis
from orchestrator.plugin import WorldQueryRejected, WorldUnavailable, WorldUsageError

TOOLS = """
import os

import redis


def send(script, options=None):
    client = redis.Redis(**options) if options else redis.Redis.from_url(os.environ["REDIS_URL"])
    client.response_callbacks.clear()
    return [repr(client.execute_command(*line.split())) for line in script.split(";")]
"""
SEED = (
    Redis.samples()[0].files["seed.redis"] + "SELECT 0\n# a comment's line\nSET brief 'it\\'s' PX 900\nPFADD seen a\n"
)


def redis_world(repo, **options):
    require(shutil.which("redis-server"), "Redis's server")
    repo.write("seed.redis", SEED)
    repo.write("tools.py", TOOLS)
    world = {"kind": "redis", "build": [{"file": "seed.redis"}], "env": {"REDIS_URL": "${url}"}, **options}
    repo.contract(worlds={"cache": world}, tools={"send": "tools:send"})
    return repo


def test_a_script_is_read_in_the_steps_encoding(tmp_path):
    repo = Repo(tmp_path)
    repo.write("names.redis", "SET name:1 Işıl\n".encode("cp1254"))
    redis_world(repo, build=[{"file": "names.redis", "encoding": "windows-1254"}])
    with repo.project(sandbox="local") as project, project.lease() as world:
        assert "Işıl" in str(world.state())


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    tables = {"order": {"fields": ["item"]}, "outbox": {"keys": "jobs:mail:*", "type": "list"}}
    repo = redis_world(Repo(tmp_path_factory.mktemp("redis")), tables=tables, listen="localhost:16379")
    with repo.project(sandbox="local") as project:
        yield project


@pytest.fixture
def world(project):
    with project.lease() as world:
        yield world


def send(world, script, **options):
    call = world.call("send", script=script, options=options)
    assert call.status == "ok", call.detail
    return call.result


def test_the_server_tells_the_leases_time_and_keys_expire_by_it(tmp_path):
    repo = redis_world(Repo(tmp_path))
    repo.contract(clock="2019-11-30T10:00:00Z")
    with repo.project(sandbox="local") as project, project.lease() as world:
        told, left = send(world, "SET soon 1 EXAT 1575111600;TIME;TTL soon")[1:]  # at 11:00
        assert told.startswith("[b'157510") and 0 < int(left) <= 3600
        assert summary(world) == [("soon", "insert")]


def summary(world):
    return sorted((change.table, change.op) for change in world.changes())


def test_every_type_in_every_database_is_rows(world):
    state = world.state()
    assert state["book"][0] == {"key": "book:1", "title": "Tides", "copies": "2", "expires": False}
    assert state["visits"] == [{"key": "visits", "value": "7", "expires": True}]
    assert [row["value"] for row in state["returns"]] == ["book:1", "book:2"]
    assert [row["member"] for row in state["genres"]] == ["plants", "sea"]
    assert state["ratings"][0]["score"] == 4.5
    assert state["events"] == [{"key": "events", "entry": "1-1", "what": "opened", "expires": False}]
    assert state["db3:cover"][0]["value"] == b"\xff\x00"
    assert state["order"] == []


def test_each_write_is_one_change_and_none_reaches_another_lease(project):
    with project.lease() as world, project.lease() as other:
        before = world.state()
        send(world, "HSET book:1 key k;LPUSH returns x;SREM genres sea;ZINCRBY ratings 1 book:1;XADD events * a b")
        send(world, "RPUSH jobs:mail:1 hi;PFCOUNT seen;SELECT 3;FLUSHDB")
        assert summary(world) == [
            ("book", "update"),
            ("db3:cover", "delete"),
            ("events", "insert"),
            ("genres", "delete"),
            ("outbox", "insert"),
            ("ratings", "update"),
            ("returns", "insert"),
        ]
        assert world.state("book")[0]["field:key"] == "k"
        assert other.state() == before
    with project.lease() as world:
        assert world.state() == before


def test_published_messages_are_rows_and_the_app_sees_no_subscriber(project):
    with project.lease() as world:
        replies = send(world, "publish news a;MULTI;SPUBLISH news a;EXEC;MULTI;PUBLISH news no;DISCARD;ECHO publish")
        assert replies[0] == "0"
        world.execute("EVAL ? 0 ?", ["redis.call('publish', '', ARGV[1])", b'"\\ \n\xff'])
        rows = [{"channel": "news", "message": "a"}] * 2 + [{"channel": "", "message": b'"\\ \n\xff'}]
        assert [change.after for change in world.changes()] == rows
    with project.lease() as world:
        assert world.state("_published") == []
        world.put("_published", {"channel": "news", "message": 1})
        assert [change.after for change in world.changes()] == [{"channel": "news", "message": "1"}]


def test_a_list_that_is_only_reordered_has_changed(world):
    send(world, "LMOVE returns returns LEFT RIGHT")
    assert [change.after["value"] for change in world.changes()] == [["book:2", "book:1"]]


def test_an_item_that_is_added_ahead_of_old_ones_shows_its_place(world):
    send(world, "LPUSH returns first;LINSERT returns BEFORE book:2 between;RPUSH returns last")
    places = {change.after["value"]: change.after.get("_position") for change in world.changes()}
    assert places == {"first": 1, "between": 2, "last": None}


def test_a_key_that_runs_out_is_no_change_but_one_that_is_deleted_is(world):
    assert wait_until(lambda: world.query("EXISTS brief") == [(0,)])
    send(world, "DEL visits")
    assert summary(world) == [("visits", "delete")]
    assert world.state("brief")[0]["value"] == "it's"


def test_the_handle_writes_rows(world):
    world.put("order", {"key": "order:1", "item": 3})
    world.change("visits", "visits", {"value": 8})
    world.change("book", "book:2", {"copies": 0})
    world.drop("genres", ("genres", "sea"))
    assert summary(world) == [("book", "update"), ("genres", "delete"), ("order", "insert"), ("visits", "update")]
    assert world.query("TTL visits")[0][0] > 3000
    with pytest.raises(WorldUsageError, match="needs a whole `key`"):
        world.put("order", {"key": "1", "item": 3})
    with pytest.raises(WorldUsageError, match="line 2: WRONGTYPE"):
        world.execute("PING\nINCR book:1")


def test_a_query_reads_and_does_nothing_else(world):
    assert world.query("HGETALL ?", ["book:2"]) == [{"title": "Moss", "copies": "1"}]
    assert world.query("SELECT 3\nGET cover:1") == [(b"\xff\x00",)]
    writes = [
        "GETDEL visits",
        "GETEX visits PERSIST",
        "SORT returns ALPHA STORE x",
        "GET a\nDEL visits",
        "FLUSHALL",
        "",
    ]
    for query in writes:
        with pytest.raises(WorldQueryRejected):
            world.query(query)
    assert world.changes() == []


def test_a_hard_coded_client_gets_in_but_cannot_administer(world):
    for protocol in (2, 3):
        assert send(world, "GET visits", port=16379, password="hard-coded", protocol=protocol) == ["b'7'"]
    assert "permission" in world.call("send", script="CONFIG SET maxmemory 0").detail


def test_a_server_that_dies_is_unavailable_and_is_replaced(project):
    with project.lease() as world:
        os.kill(int(re.search(r"process_id\W+(\d+)", send(world, "INFO server")[0])[1]), signal.SIGKILL)
        with pytest.raises(WorldUnavailable):
            wait_until(lambda: not world.state(), 5)
    with ExitStack() as stack:
        assert [stack.enter_context(project.lease()).count("book") for _ in range(2)] == [2, 2]


def test_agents_are_graded_by_the_keys_that_they_change(tmp_path):
    repo = Repo(tmp_path / "repo")
    redis_world(repo, tables={"order": {"fields": ["item"]}})
    repo.write("shop.py", "from tools import send\ndef order():\n    return send('HSET order:1 item Tides')\n")
    repo.contract(tools={"order": {"entry": "shop:order", "example": {}, "writes": True}})
    repo.agents(
        """
        import shop, tools
        def right(text): shop.order(); return "done"
        def idle(text): return "done"
        def careless(text): shop.order(); tools.send("DEL genres"); return "done"
        def loud(text): shop.order(); tools.send("PUBLISH news sold"); return "done"
        """,
        *("right", "idle", "careless", "loud"),
    )
    repo.scenario(instruction="Order Tides.", solution=[{"call": "order"}])
    report = repo.do("run", sandbox="local", agents=("right", "idle", "careless", "loud"))
    assert report.gate == "passed"
    verdicts = {"right": "passed", "idle": "failed", "careless": "failed", "loud": "failed"}
    assert {t.agent: t.verdict for t in report.trials} == verdicts


def test_another_time_to_live_is_a_change_and_a_renewal_is_not(world):
    [(lifetime,)] = world.query("TTL visits")
    world.execute(f"EXPIRE visits {lifetime}")
    assert world.changes() == []
    world.execute("PEXPIREAT visits 4102444800000")
    [change] = world.changes()
    assert (change.columns, change.after["ttl_ends"]) == (["ttl_ends"], "2100-01-01T00:00:00.000+00:00")
    world.put("book", {"key": "book:9", "title": "Held", "ttl_ends": "2100-01-02T00:00:00Z"})
    assert world.query("PEXPIRETIME book:9")[0][0] == 4102531200000


def test_a_hold_for_the_wrong_time_fails_and_a_slow_agents_does_not(tmp_path):
    repo = Repo(tmp_path)
    redis_world(repo).write(
        "agents.py",
        """
        import time
        from tools import send
        def right(message): time.sleep(1.2); send("SET hold:1 ann EX 600")
        def wrong(message): send("SET hold:1 ann EX 6000")
        """,
    )
    repo.contract(agents={"right": "agents:right", "wrong": "agents:wrong"})
    hold = {"call": "send", "args": {"script": "SET hold:1 ann EX 600"}}
    repo.scenario("hold", instruction="Hold it.", solution=[hold])
    assert {trial.agent: trial.verdict for trial in repo.trials()} == {"right": "passed", "wrong": "failed"}


def test_a_consumer_groups_progress_and_a_function_are_changes(world):
    world.execute("XGROUP CREATE events audit 0\nXREADGROUP GROUP audit me STREAMS events >")
    world.execute("FUNCTION LOAD ?", ["#!lua name=mine\nredis.register_function('one', function() return 1 end)"])
    seen = {change.row["name"]: change.row["definition"] for change in world.changes()}
    assert seen.keys() == {"events audit", "mine"} and seen["events audit"] == "1 read, 1 pending"


ATTEMPT = """

def attempt(script, protocol):
    client = redis.Redis.from_url(os.environ["REDIS_URL"], protocol=protocol, single_connection_client=True)
    for line in script.split(";"):
        try:
            client.execute_command(*line.split(" "))
        except redis.RedisError:
            pass
"""


def test_the_gate_hears_the_error_in_which_a_call_ends(tmp_path):
    repo = redis_world(Repo(tmp_path))
    repo.write("tools.py", TOOLS + ATTEMPT)
    repo.contract(tools={"attempt": "tools:attempt"})
    scripts = {
        "SET word -ERR\r\n-x;LPUSH word a;UNWATCH": "WRONGTYPE",
        "LPUSH word a;GET word": "",
        "HSET pair a 1;HGETALL pair;MULTI;LPUSH word a;GET word;EXEC": "WRONGTYPE",
        "LPUSH word a;LRANGE nothing 0 -1": "",
    }
    calls = [{"script": script, "protocol": protocol} for protocol in (2, 3) for script in scripts]
    assert [error.partition(" ")[0] for error in last_errors(repo, "attempt", calls)] == [*scripts.values()] * 2
