"""The fast paths against the plain ones: a copy of the file, and a comparison of every table."""

import mmap
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, nullcontext, suppress
from pathlib import Path

import pytest

from orch_kinds.sqlite import inside
from orch_kinds.sqlite.inside_diff import candidates
from orch_kinds.sqlite.inside_live import LiveFiles
from orchestrator.worker import tree

SHAPES = [
    "TABLE {} (k INTEGER PRIMARY KEY, v)",
    "TABLE {} (k INTEGER PRIMARY KEY AUTOINCREMENT, v, n AS (length(v)))",
    "TABLE {} (k, v)",
    "TABLE {} (k TEXT PRIMARY KEY, v TEXT COLLATE NOCASE)",
    "TABLE {} (k, v, _rowid_, rowid, oid, PRIMARY KEY (k))",
    "TABLE {} (k PRIMARY KEY, v) WITHOUT ROWID",
    "TABLE {} (v, k REAL, w DEFAULT x'ff', PRIMARY KEY (w, k DESC)) WITHOUT ROWID",
    "TABLE {} (v COLLATE NOCASE, k TEXT, PRIMARY KEY (v COLLATE BINARY, k)) WITHOUT ROWID",
    "VIRTUAL TABLE {} USING fts5(k, v)",
    "VIRTUAL TABLE {} USING fts4(k, v)",
]
EDITS = [
    *["UPDATE {t} SET v = upper(v) WHERE k + 0 BETWEEN {k} AND {k} + {n}"] * 2,
    *["UPDATE {t} SET v = substr(v, 1, length(v) - 1) || '{n}' WHERE k + 0 BETWEEN {k} AND {k} + 9"] * 4,
    *["DELETE FROM {t} WHERE k + 0 BETWEEN {k} AND {k} + {n} * {n}"] * 3,
    *["INSERT OR REPLACE INTO {t} (k, v) SELECT k + {k}, v FROM {t} LIMIT {n} * {n}"] * 3,
    "INSERT OR REPLACE INTO {t} (k, v) VALUES (-9223372036854775807 + {k}, 1), ({k} << 50, 2)",
    "UPDATE {t} SET v = v || v WHERE k % 50 = {n}",
    "INSERT OR REPLACE INTO {t} (k, v) VALUES (0, 'é'), (1, 'a'), (1, 'A'), (-{k}.5, CAST(x'ff' AS TEXT) || {n})",
    "INSERT OR REPLACE INTO {t} (k, v) SELECT k, upper(v) FROM {t} LIMIT {n}",
    "DELETE FROM {t}",
    "DROP TABLE {t}",
    "DROP TABLE {t}; CREATE {shape}",
    "ALTER TABLE {t} ADD COLUMN c{n} DEFAULT 1",
    "CREATE INDEX i{k} ON {t} (v)",
    "ALTER TABLE a RENAME TO x; ALTER TABLE b RENAME TO a; ALTER TABLE x RENAME TO b",
    "UPDATE boxes SET high = {k}",
    "VACUUM",
    "PRAGMA page_size = 2048; VACUUM",
    "PRAGMA incremental_vacuum",
    "PRAGMA wal_checkpoint",
    "PRAGMA wal_checkpoint(TRUNCATE)",
    "PRAGMA journal_mode = WAL",
    "PRAGMA journal_mode = PERSIST",
]
SPILL = "PRAGMA cache_size = 1; BEGIN; UPDATE a SET v = zeroblob(700);"
LONG = """
CREATE TABLE a (k INTEGER PRIMARY KEY, v);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
INSERT INTO a SELECT i, 'row ' || i FROM n;
"""


def connect(path):
    connection = sqlite3.connect(path, isolation_level=None)
    connection.execute("PRAGMA synchronous = OFF")
    return closing(connection)


class World:
    def __init__(self, folder):
        self.baseline, self.folder, self.path = f"{folder}/baseline.db", f"{folder}/live", f"{folder}/live/db"

    def start(self, sql=""):
        with connect(self.baseline) as connection:
            connection.executescript(sql)
        inside.trust(self.path, self.baseline)
        self.reset()
        return self

    def reset(self):
        inside.restore(self.path, self.baseline, self.folder)
        assert os.listdir(self.folder) == ["db"]
        assert Path(self.path).read_bytes() == Path(self.baseline).read_bytes()
        self.digest, self.seen = "", None

    def run(self, sql):
        with connect(self.path) as connection:
            connection.executescript(sql)

    def attached(self):
        connection = sqlite3.connect(f"file:{self.path}?mode=ro" if os.path.exists(self.path) else ":memory:", uri=True)
        connection.text_factory = lambda data: data.decode(errors="surrogateescape")
        connection.execute("ATTACH ? AS base", [f"file:{self.baseline}?immutable=1"])
        return closing(connection)

    def check(self):
        self.digest, tables, _ = inside.changes(self.path, self.baseline, self.digest)
        self.seen = self.seen if tables is None else tables
        with self.attached() as connection:
            assert unordered(self.seen) == unordered(candidates(connection, {}))
        return self.seen

    def narrowed(self):
        with closing(LiveFiles(self.path, inside._mirror(self.baseline))) as look, self.attached() as connection:
            return look.begin(connection)


def unordered(tables):
    return {one["table"]: [sorted(map(repr, one[side])) for side in ("before", "after")] for one in tables}


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


def build(world, chance):
    shapes = {name: shape.format(f'"{name}"') for name, shape in zip("abc", chance.choices(SHAPES, k=3), strict=True)}
    if chance.random() < 0.3:
        shapes["b"] = shapes["a"].replace('"a"', '"b"')
    with connect(world.baseline) as connection:
        connection.execute(f"PRAGMA page_size = {chance.choice([512, 512, 1024, 65536])}")
        connection.execute(f"PRAGMA auto_vacuum = {chance.randrange(3)}")
        connection.execute(f"PRAGMA journal_mode = {chance.choice(['WAL', 'DELETE'])}")
        connection.execute("BEGIN")
        for name, shape in shapes.items():
            connection.execute(f"CREATE {shape}")
            sizes = chance.choice([[3], [3, 40, 200], [3, 3, 470, 480, 1500]])
            rows = [
                (k, "x" * chance.choice(sizes)) for k in chance.sample(range(400), chance.choice([0, 30, 300, 300]))
            ]
            connection.executemany(f"INSERT INTO {name} (k, v) VALUES (?, ?)", rows)
            connection.execute(f"DELETE FROM {name} WHERE k + 0 BETWEEN 100 AND 140")
        if "INTEGER" in shapes["c"] or shapes["c"] == 'TABLE "c" (k, v)':
            rowid = ", content_rowid='k'" if "INTEGER" in shapes["c"] else ""
            connection.execute(f"CREATE VIRTUAL TABLE found USING fts5(v, content='c'{rowid})")
        connection.execute("CREATE VIRTUAL TABLE boxes USING rtree(id, low, high)")
        connection.execute("INSERT INTO boxes VALUES (1, 0, 1)")
        connection.execute("COMMIT")
    world.start()
    return shapes


@pytest.mark.parametrize("seed", range(24))
def test_random_edits_give_the_plain_diff_and_are_reset_to_the_same_bytes(world, seed):
    chance = random.Random(seed)
    shapes = build(world, chance)
    for _ in range(4):
        with connect(world.path) if chance.random() < 0.5 else nullcontext() as held:
            for edit in chance.choices(EDITS, k=4):
                table = chance.choice("abc")
                sql = edit.format(t=table, shape=shapes[table], k=chance.randrange(400), n=chance.randrange(10))
                with suppress(sqlite3.OperationalError, sqlite3.IntegrityError):
                    held.executescript(f"PRAGMA secure_delete = OFF; {sql}") if held else world.run(sql)
                world.check()
        world.check()
        world.reset()


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_only_the_rows_near_an_edit_are_compared(world, journal):
    world.start(f"""PRAGMA page_size = 512; PRAGMA journal_mode = {journal}; {LONG}
        UPDATE a SET v = printf('%.2000c', 'x') WHERE k = 2000;
        CREATE TABLE keyed (v, k PRIMARY KEY) WITHOUT ROWID;
        INSERT INTO keyed SELECT v, k FROM a;
        CREATE VIRTUAL TABLE found USING fts5(v, content=a, content_rowid=k);""")
    with connect(world.path) as held:
        held.execute("UPDATE a SET v = substr(v, 2) || 'y' WHERE k = 2000")  # only its last overflow page is written
        held.execute("DELETE FROM keyed WHERE k = 2000")
        narrowed = world.narrowed()
        assert [row["k"] for row in world.check()[0]["after"]] == [2000]
    [(first, last)] = narrowed["a"][1]
    assert 1950 < first <= 2000 <= last < 2050
    assert (narrowed["keyed"], narrowed["found"]) == (([(2000,)], []), narrowed["a"])


def test_an_open_transaction_that_spilled_into_the_log_is_no_change_until_it_commits(world):
    world.start(f"PRAGMA journal_mode = WAL; {LONG}")
    with connect(world.path) as held:
        held.executescript(f"DELETE FROM a WHERE k = 5; {SPILL}")
        assert os.path.getsize(world.path + "-wal") > 1 << 20
        assert len(world.check()[0]["before"]) == 1
        held.execute("COMMIT")
        assert len(world.check()[0]["before"]) == 3000


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
@pytest.mark.parametrize("looks", [True, False])
def test_a_writer_that_died_half_way_leaves_only_what_it_committed(world, journal, looks):
    world.start(f"PRAGMA journal_mode = {journal}; {LONG}")
    code = "import os, sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.executescript(sys.argv[2]); os._exit(0)"
    subprocess.run([sys.executable, "-Sc", code, world.path, f"DELETE FROM a WHERE k = 5; {SPILL}"], check=True)
    if looks:
        inside.recover(world.path)
        assert world.check()[0]["before"] == [{"k": 5, "v": "row 5"}]
    world.reset()
    assert world.check() == []


def replace(path):
    shutil.copy2(path, path + ".new")
    with connect(path + ".new") as connection:
        connection.execute("DELETE FROM a WHERE k = 5")
    os.replace(path + ".new", path)


def link(path):
    replace(path)
    os.rename(path, path + ".real")
    os.symlink(path + ".real", path)


@pytest.mark.parametrize("harm", [replace, link, os.unlink, lambda path: os.truncate(path, 0)])
def test_a_file_that_is_replaced_deleted_or_emptied_is_seen_and_reset(world, harm):
    assert world.start(LONG).check() == []
    harm(world.path)
    assert world.check()
    world.reset()


def test_a_file_that_is_cut_short_is_an_error_and_is_reset_with_its_permissions(world):
    mode = os.stat(world.start(LONG).path).st_mode
    os.truncate(world.path, 9000)
    with pytest.raises(inside.Wrecked, match="malformed"):
        world.check()
    world.reset()
    os.chmod(world.path, 0o400)
    world.reset()
    assert os.stat(world.path).st_mode == mode


@pytest.mark.parametrize("under", [None, *filter(os.path.isdir, ["/dev/shm"])])
@pytest.mark.parametrize("held", [True, False])
def test_writes_through_a_mapping_are_seen(under, held):
    def mapping():
        with open(world.path, "r+b") as file:
            return mmap.mmap(file.fileno(), 0)

    with tempfile.TemporaryDirectory(dir=under) as folder:
        world = World(folder).start(LONG)
        mapped = mapping()
        for letter in "abc":
            mapped[mapped.find(b"ow 1234") - 1] = ord(letter)
            if not held:
                mapped.close()
            assert world.check()[0]["after"] == [{"k": 1234, "v": f"{letter}ow 1234"}]
            mapped = mapped if held else mapping()
        mapped.close()
        world.reset()


def test_a_clock_that_stands_still_hides_no_write(world, monkeypatch):
    fstat = os.fstat

    def coarse(fd):
        return os.stat_result(fstat(fd), {"st_mtime_ns": 1, "st_ctime_ns": 1})

    world.start(LONG)
    monkeypatch.setattr(os, "fstat", coarse)
    for letter in "abc":
        world.run(f"UPDATE a SET v = '{letter}' WHERE k = 1")
        assert world.check()[0]["after"] == [{"k": 1, "v": letter}]
    world.reset()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems compare the file at every look")
def test_a_file_that_nobody_opened_for_writing_is_not_read_again(world):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    world.start(LONG + "UPDATE a SET v = zeroblob(500)").check()
    before = bytes_read()
    assert inside.changes(world.path, world.baseline, world.digest)[1] is None
    inside.restore(world.path, world.baseline, world.folder)
    assert bytes_read() - before < os.path.getsize(world.path) / 10


def test_a_hard_coded_path_is_patched_in_place_and_the_repos_own_file_is_returned(repo):
    with connect(repo.path / "data.db") as connection:
        connection.executescript(LONG + "UPDATE a SET v = printf('%.100c', 'x')")
    repo.write(
        "tools.py",
        """
        import os, sqlite3

        def erase():
            with sqlite3.connect("data.db") as connection:
                erased = connection.execute("DELETE FROM a WHERE k = 5").rowcount
            return [erased, os.stat("data.db").st_ino]
        """,
    )
    world = {"kind": "sqlite", "path": "data.db", "build": [{"file": "data.db"}]}
    repo.contract(worlds={"db": world}, tools={"erase": "tools:erase"})
    results = []
    with repo.project() as project:
        for _ in range(3):
            with project.lease() as lease:
                results.append(lease.call("erase").result)
                assert [change.key for change in lease.changes()] == [{"k": 5}]
    assert results == [[1, results[0][1]]] * 3


def test_the_repair_keeps_a_large_file_that_only_moved_but_not_one_with_a_forged_time(tmp_path):
    file = tmp_path / "repo/large"
    file.parent.mkdir()
    file.write_bytes(b"x" * 300_000)
    with closing(tree.preserve(str(file.parent), ())) as copy, file.open("r+b", buffering=0) as held:
        status = file.stat()
        file.rename(tmp_path / "aside").rename(file)
        copy.repair()
        assert os.fstat(held.fileno()).st_nlink == 1
        time.sleep(0.02)  # a tick of the file system's clock
        os.pwrite(held.fileno(), b"y", 299_999)
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        copy.repair()
    assert file.read_bytes() == b"x" * 300_000
