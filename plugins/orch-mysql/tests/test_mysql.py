import os
import signal
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest
from gate_support import last_errors
from support import Repo, require, wait_until

from orch_mysql import MySQL
from orch_mysql.reading import enforced_read
from orchestrator.plugin import QueryLimits, WorldQueryRejected, WorldUnavailable, WorldUsageError, one_read

TOOLS = """
import os
from urllib.parse import urlsplit

import pymysql

kept = []


def sql(script, options=None):
    url = urlsplit(os.environ["DB"])
    usual = dict(port=url.port, user=url.username, password=url.password, database=url.path[1:])
    kept.append(pymysql.connect(host="127.0.0.1", autocommit=True, ssl_disabled=True, **options or usual))
    cursor = kept[-1].cursor()
    for statement in script.split(";"):
        cursor.execute(statement)
    return [list(row) for row in cursor.fetchall()]


def buy():
    return sql("CALL buy(1)")
"""
RAW_BLOB = b"-- MySQL dump\nCREATE TABLE raw (data BLOB); INSERT INTO raw VALUES (_binary '\xff\r\\0');\n"


def mysql_world(repo, **options):
    try:
        MySQL.diagnose()
    except WorldUnavailable:
        require(False, "MariaDB's server")
    repo.write("1.sql", Path(__file__).with_name("dump.sql").read_bytes())
    repo.write("2.sql", RAW_BLOB)
    repo.write("tools.py", TOOLS)
    world = {"kind": "mysql", "build": [{"file": "*.sql"}], "env": {"DB": "${url}"}, **options}
    repo.contract(worlds={"db": world}, tools={"sql": "tools:sql"}, limits={"query_time": 0.5, "query_rows": 100})
    return repo


def test_a_script_is_read_by_its_set_names_or_by_the_steps_encoding(tmp_path):
    repo = Repo(tmp_path)
    insert = "INSERT INTO names VALUES ('Işıl');\n"
    dump = f"-- MySQL dump\n/*!40101 SET NAMES utf8mb4 */;\n{insert}"
    for name, text in {"own": f"SET NAMES latin5;\n{insert}", "plain": insert, "dump": dump}.items():
        repo.write(f"{name}.sql", text.encode("cp1254"))
    build = [
        {"sql": "CREATE TABLE names (name TEXT) CHARACTER SET utf8mb4"},
        {"file": "own.sql"},
        {"file": "[opd]*.sql", "encoding": "windows-1254"},
    ]
    with mysql_world(repo, build=build).project(sandbox="local") as project, project.lease() as world:
        assert world.query("SELECT name FROM names") == [("Işıl",)] * 4


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with mysql_world(Repo(tmp_path_factory.mktemp("mysql")), listen="localhost:13306").project(
        sandbox="local"
    ) as project:
        yield project


@pytest.fixture
def world(project):
    with project.lease() as world:
        yield world


def sql(world, script, **options):
    call = world.call("sql", script=script, options=options)
    assert call.status == "ok", call.detail
    return call.result


def test_the_server_tells_the_leases_time(tmp_path):
    repo = mysql_world(Repo(tmp_path))
    repo.contract(clock="2019-11-30T10:00:00Z")
    with repo.project(sandbox="local") as project, project.lease() as world:
        assert sql(world, "SELECT CAST(UTC_DATE() AS CHAR)") == [["2019-11-30"]]


def summary(world):
    return sorted((change.table, change.op) for change in world.changes())


def test_a_dump_arrives_whole(world):
    cup = world.state("items")[0]
    assert (cup["name"], cup["doubled"], cup["sold"]) == ("it's; a cup 🍵", Decimal(5), 1)
    assert (cup["details"], cup["photo"]) == ({"tags": ["new"]}, b"\xff\x00")
    assert world.state("raw") == [{"data": b"\xff\r\0"}]
    assert world.query("SELECT id FROM cheap") == [(1,)]
    assert world.query("SELECT weight + 0e0 FROM items")[0][0] == pytest.approx(1.2345678, abs=1e-7)
    assert (world.count("log"), world.changes()) == (3, [])


def test_the_output_of_mariadb_dump_loads_to_the_same_rows(project, tmp_path):
    with project.lease() as world, project.lease() as other:
        sql(world, "CALL buy(1)")
        server, name = world._store._database.server, world._store._database.name
        argv = [
            "mariadb-dump",
            "--no-defaults",
            "-S",
            server.address,
            "-uroot",
            f"-p{server.password}",
            "-R",
            "-B",
            name,
        ]
        (tmp_path / "dump.sql").write_bytes(subprocess.run(argv, capture_output=True, check=True).stdout)
        other._store.load(tmp_path / "dump.sql")
        assert other.state() == world.state()
        assert other.query("SELECT id FROM cheap") == [(1,)]


def test_every_lease_counts_from_the_same_place_and_sees_no_other(project):
    for _ in range(2):
        with project.lease() as world, project.lease() as other:
            sql(world, "INSERT INTO items (name) VALUES ('jug');CALL buy(40)")
            made = {change.table: change.after for change in world.changes()}
            assert (made["items"]["id"], made["orders"]["id"], made["log"]) == (40, 2, {"note": "ordered"})
            assert other.changes() == []
            assert len(sql(other, "SHOW DATABASES LIKE 'orch%'")) == 1


def test_cascades_duplicates_and_dropped_tables_are_changes(world):
    sql(
        world,
        "DELETE FROM items WHERE id = 2;DELETE FROM log LIMIT 1;DROP TABLE raw;UPDATE items SET name = UPPER(name)",
    )
    deleted = [(table, "delete") for table in ("_schema", "_schema", "items", "log", "orders", "raw")]
    assert summary(world) == sorted([*deleted, ("items", "update")])


def test_the_handle_writes_rows_and_text_stays_text(world):
    world.put("items", {"name": "a\\'?", "details": {"a": 1}, "photo": b"\0'"})
    world.change("items", 2, {"price": 9})
    world.drop("items", 1)
    assert summary(world) == [("items", "delete"), ("items", "insert")]
    assert world.query("SELECT id, '?%s' FROM items WHERE name = ? AND id > %s", ["a\\'?", 0]) == [(40, "?%s")]
    with pytest.raises(WorldUsageError, match="line 2: Table 'nowhere' doesn't exist"):
        world.execute("SELECT 1;\nDELETE FROM nowhere")
    with pytest.raises(WorldUsageError, match="one database"):
        world.execute("USE a; USE b")


def test_a_hard_coded_client_gets_this_world_and_no_more(world):
    login = {"port": 13306, "user": "root", "password": "hard-coded", "database": "shop"}
    assert sql(world, "SELECT COUNT(*) FROM items", **login) == [[2]]
    assert "denied" in world.call("sql", script="SELECT * FROM mysql.user", options=login).detail


def test_settling_ends_open_sessions_and_their_locks(world):
    sql(world, "SET autocommit = 0;LOCK TABLES raw WRITE;DELETE FROM raw")
    world._store.settle()
    assert world.changes() == []


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 'a\\''; DELETE FROM log -- '",
        "SELECT 1 --1; DELETE FROM log",
        "SELECT 1 # '\n; DELETE FROM log",
        "SELECT 1 /*! INTO OUTFILE 'x' */",
        "SELECT 1 /*M!100000 FOR UPDATE */",
        "SELECT 1e0INTO DUMPFILE 'x'",
        "SELECT * FROM items FOR UPDATE",
        "SELECT * FROM items LOCK IN SHARE MODE",
        "SELECT `get_lock` ('a', 0)",
        "SELECT @a := 1",
        "SELECT NEXT VALUE FOR tickets",
        "SELECT SETVAL(tickets, 9)",
        "CALL buy(1)",
    ],
)
def test_the_guard_refuses_what_is_more_than_a_read(query):
    with pytest.raises(WorldQueryRejected):
        one_read(query, "mysql")


def test_the_guard_lets_reads_through_within_their_limits(world):
    query = "SELECT 'a\\';INTO @' AS `b;`, 1--1, taxed(10), @@autocommit # ; DELETE\n-- ; DROP\n;"
    assert world.query(query) == [("a';INTO @", 2, 12, 1)]
    for query, limit in (("SELECT SLEEP(30)", "query_time"), ("SELECT * FROM seq_1_to_100000000", "query_rows")):
        with pytest.raises(WorldQueryRejected, match=limit):
            world.query(query)


def test_the_engine_refuses_writes_by_itself(world):
    writes = ["SELECT wipe()", "DELETE FROM log", "DROP TABLE log", "SELECT NEXTVAL(tickets)", "CALL buy(1)"]
    for query in [*writes, "SELECT 1 INTO OUTFILE 'x'", "SELECT 1; SELECT wipe()", "SELECT * FROM items FOR UPDATE"]:
        with pytest.raises(WorldQueryRejected):
            enforced_read(world._store._database, query, QueryLimits(5, 5))
    assert world.changes() == []


def test_a_server_that_dies_is_unavailable_and_is_replaced(project):
    with project.lease() as world:
        os.kill(int(Path(world.query("SELECT @@pid_file")[0][0]).read_text()), signal.SIGKILL)
        with pytest.raises(WorldUnavailable):
            wait_until(lambda: not world.state(), 5)
    with project.lease() as world:
        assert world.count("items") == 2


def test_agents_are_graded_by_their_rows_from_an_earlier_runs_baseline(tmp_path):
    repo = Repo(tmp_path / "repo")
    mysql_world(repo).contract(tools={"buy": {"entry": "tools:buy", "example": {}, "writes": True}})
    repo.agents(
        """
        import tools
        def right(text): tools.buy(); return "done"
        def uncommitted(text): tools.sql("BEGIN;INSERT INTO orders (item_id) VALUES (1)"); return "done"
        def careless(text): tools.buy(); tools.sql("TRUNCATE raw"); return "done"
        """,
        *("right", "uncommitted", "careless"),
    )
    repo.scenario(instruction="Buy the cup.", solution=[{"call": "buy"}])
    with repo.project(sandbox="local") as project, project.lease():
        built = list(repo.path.glob(".orch/baselines/*/worlds"))
    report = repo.do("run", sandbox="local", agents=("right", "uncommitted", "careless"))
    assert report.gate == "passed"
    verdicts = {trial.agent: trial.verdict for trial in report.trials}
    assert verdicts == {"right": "passed", "uncommitted": "failed", "careless": "failed"}
    assert list(repo.path.glob(".orch/baselines/*/worlds")) == built != []


def test_a_change_to_the_schema_is_a_change(tmp_path):
    schema = """
        CREATE TABLE a (id INT AUTO_INCREMENT PRIMARY KEY, n INT, CONSTRAINT low CHECK (n < 9), UNIQUE once (n));
        CREATE TABLE b (a INT, CONSTRAINT link FOREIGN KEY (a) REFERENCES a (id));
        CREATE TRIGGER keep BEFORE DELETE ON a FOR EACH ROW SET @seen = 1;
        CREATE VIEW v AS SELECT n FROM a;
        CREATE FUNCTION one() RETURNS INT RETURN 1;
    """
    expected = {
        "INSERT INTO a (n) VALUES (1); DELETE FROM a": set(),
        "DROP TRIGGER keep": {"delete trigger keep"},
        "ALTER TABLE a DROP CONSTRAINT low": {"delete constraint low"},
        "ALTER TABLE b DROP FOREIGN KEY link": {"delete constraint link", "delete constraint link actions"},
        "DROP INDEX once ON a": {"delete index once"},
        "ALTER TABLE b MODIFY a INT DEFAULT 1": {"update column a"},
        "ALTER VIEW v AS SELECT n FROM a WHERE 0": {"update view v"},
        "DROP FUNCTION one": {"delete function one"},
    }
    seen = {}
    with mysql_world(Repo(tmp_path), build=[{"sql": schema}]).project(sandbox="local") as project:
        for sql in expected:
            with project.lease() as world:
                world.execute(sql)
                seen[sql] = {f"{change.op} {change.row['type']} {change.row['name']}" for change in world.changes()}
    assert seen == expected


def test_a_schemas_own_expressions_never_run_as_root(tmp_path):
    build = [
        {"sql": "CREATE TABLE notes (id INT PRIMARY KEY, author TEXT DEFAULT (CURRENT_USER()))"},
        {"sql": "ALTER TABLE notes ADD reader TEXT AS (CURRENT_USER()) VIRTUAL"},
        {"rows": {"notes": [{"id": 1}]}},
    ]
    with mysql_world(Repo(tmp_path), build=build).project(sandbox="local") as project, project.lease() as world:
        world.put("notes", {"id": 2})
        users = [row[column] for row in world.state("notes") for column in ("author", "reader")]
        assert [user[:4] for user in users] == ["orch"] * 4


ATTEMPT = """

def attempt(script):
    sql("SELECT 1")
    for statement in script.split(";"):
        try:
            kept[-1].cursor().execute(statement)
        except pymysql.Error:
            pass
"""


def test_the_gate_hears_the_error_in_which_a_call_ends(tmp_path):
    repo = mysql_world(Repo(tmp_path))
    repo.write("tools.py", TOOLS + ATTEMPT)
    repo.contract(tools={"attempt": "tools:attempt"})
    scripts = ["SELECT REPEAT('x', 300000);SELECT colour FROM raw;ROLLBACK", "SELECT colour FROM raw;SELECT * FROM raw"]
    hidden, made_good = last_errors(repo, "attempt", [{"script": script} for script in scripts])
    assert hidden.startswith("Unknown column 'colour'") and made_good == ""
