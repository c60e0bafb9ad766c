import pytest

from orchestrator import OrchError
from orchestrator.project.workspace import Workspace


def service(*uses):
    return {"kind": "mcp", "run": "true", "uses": list(uses)}


def test_worlds_come_after_those_that_they_use(repo):
    repo.contract(worlds={"front": service("back"), "back": service("db"), "db": {"kind": "sqlite"}})
    assert Workspace(repo.path, None).contract.order == ["db", "back", "front"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"worlds": {"a": service("b"), "b": service("a")}}, "in a circle: a → b → a"),
        ({"worlds": {"api": service("bd"), "db": {"kind": "sqlite"}}}, r"orch.yaml:\d+: .*no world bd"),
        ({"worlds": {"db": {"kind": "sqlite"}}, "tools": {"find": {"world": "db"}}}, "a sqlite world serves no tools"),
        ({"tools": {"find": {"http": "GET /x"}}}, "http needs the world"),
    ],
)
def test_a_wrong_reference_between_worlds_and_tools_is_named(repo, keys, message):
    repo.contract(**keys)
    with pytest.raises(OrchError, match=message):
        Workspace(repo.path, None)


@pytest.mark.parametrize(("kind", "literal"), [("mysql", r"'a\\''b'"), ("sqlite", r"'a\''b'")])
def test_a_backslash_in_a_value_is_doubled_only_where_the_engine_reads_it_as_an_escape(repo, kind, literal):
    repo.contract(vars={"name": "a\\'b"}, worlds={"db": {"kind": kind}})
    repo.scenario(instruction="Hello.", setup=[{"sql": "SELECT ${name}, '${name}'"}], solution=[])
    (scenario,) = Workspace(repo.path, None).scenarios([], [])
    assert scenario.file.setup[0].preview.sql == f"SELECT {literal}, {literal}"
