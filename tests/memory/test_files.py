import pytest

from orch_kinds.files import Files
from orch_kinds.files.formats import parse
from orchestrator import WorldUsageError
from orchestrator.errors import BuildError

TOOLS = """
import os

def write(path: str, text: str):
    with open(path, "w") as file:
        file.write(text)

def read(path: str):
    return open(path, newline="").read()

def remove(path: str):
    os.remove(path)
"""
PEOPLE = b"Staff;\r\nid;name\r\n1;Ada\r\n2;Bo\r\n"


def office(repo, **world):
    repo.write("tools.py", TOOLS)
    repo.write("data/people.csv", PEOPLE)
    repo.write("data/db.json", '{"rooms": {"r1": {"seats": [1]}}, "visits": [{"id": 1}]}')
    repo.write("data/readme.txt", "hello")
    tools = {name: f"tools:{name}" for name in ("write", "read", "remove")}
    repo.contract(worlds={"disk": {"kind": "files", "paths": ["data", "log.jsonl"], **world}}, tools=tools)
    return repo.project()


def seen(call):
    return sorted((change.table, change.op, *change.key.values()) for change in call.changes)


def test_edited_created_deleted_and_unparsable_files_all_show(repo):
    with office(repo) as project, project.lease() as world:
        assert {table.name for table in world.tables()} == {"people", "rooms", "visits", "log", "files"}

        def write(path, text):
            return seen(world.call("write", path=path, text=text))

        assert write("data/people.csv", "id,name\n2,Bo\n1,Al\n") == [("people", "update", "1")]
        edited = '{"visits": [{"id": 1}], "rooms": {"r1": {"seats": [true]}}}'
        assert write("data/db.json", edited) == [("rooms", "update", "r1")]
        assert write("log.jsonl", '{"a": 1}\n') == [("files", "insert", "log.jsonl"), ("log", "insert")]
        assert write("log.jsonl", "{") == [("files", "update", "log.jsonl"), ("log", "delete")]
        assert "line 1 is not valid JSON" in world.state("files")[-1]["error"]
        assert seen(world.call("remove", path="data/readme.txt")) == [("files", "delete", "data/readme.txt")]
    assert (repo.path / "data/people.csv").read_bytes() == PEOPLE


def test_what_the_build_made_is_frozen_and_writes_keep_a_files_form(repo):
    build = [{"rows": {"people": [{"id": 3, "name": "C;y"}]}}, {"run": "rm data/readme.txt; date +%N > data/stamp"}]
    with office(repo, build=build) as project:
        stamps = set()
        for _ in range(2):
            with project.lease() as world:
                assert world.changes() == []
                stamps.add(world.call("read", path="data/stamp").result)
                world.drop("people", 1)
                world.change("people", 2, {"name": "Bea"})
                assert world.call("read", path="data/people.csv").result == 'Staff;\r\nid;name\r\n2;Bea\r\n3;"C;y"\r\n'
                world.put("rooms", {"id": "r2", "seats": []})
                assert '"r2": {"seats": []}' in world.call("read", path="data/db.json").result
                world.put("files", {"path": "data/new.txt", "content": "hi"})
                assert world.call("read", path="data/new.txt").result == "hi"
                with pytest.raises(WorldUsageError, match="not among this world's paths"):
                    world.put("files", {"path": "tools.py", "content": ""})
        assert len(stamps) == 1


def test_a_named_file_that_cannot_be_parsed_fails_the_build(repo):
    repo.write("log.jsonl", "{}\nnope\n")
    with pytest.raises(BuildError, match=r"log\.jsonl: line 2 is not valid JSON"), office(repo) as project:
        project.lease().__enter__()


def test_the_sample_passes_the_gate(repo):
    (sample,) = Files.samples()
    for name, text in sample.files.items():
        repo.write(name, text)
    repo.contract(worlds={"sample": {"kind": "files", **sample.world}}, tools=dict(sample.tools))
    assert repo.do("provision").gate == "passed"


@pytest.mark.parametrize(
    "content",
    [
        b'id,price\n1,"2,5"\n',
        b"\xef\xbb\xbfid;price\r\n1;2,5\r\n;\r\n",
        b"sep=;\nPrices, net\n\nid;price;\n1;2,5;\n",
        b'id, price\r\r\n1, "2,5"\r\r\n',
        "id\tprice\n1\t2,5".encode("utf-16"),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(content):
    assert parse("prices.csv", content).data == [{"id": "1", "price": "2,5"}]
