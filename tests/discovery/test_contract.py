"""The contract that discovery writes, its drift, and detectors of other people's."""

import re

from discovery_support import STORE, asked, found
from ruamel.yaml import YAML
from support import ROOT

from orchestrator.contract.document import read_yaml
from orchestrator.discover.drift import drift
from orchestrator.discover.writing import document, render
from orchestrator.project.workspace import Workspace
from orchestrator.registry import Registry

APP = """
    import store
    from agents import Agent, function_tool

    @function_tool
    def note(text: str):
        return store.add(text)

    agent = Agent(tools=[note])
"""
FILES = {"store.py": STORE, "app.py": APP, "requirements.txt": "openai-agents\n"}


def test_the_manuals_example_is_what_discovery_writes(repo):
    manual = (ROOT / "docs/discovery.md").read_text(encoding="utf-8")
    assert f"```yaml\n{render(found(repo, FILES))}```" in manual


def test_each_finding_names_the_file_and_line_that_it_came_from(repo):
    text = render(found(repo, FILES))
    for finding, source in (("kind: sqlite", "sqlite3.connect"), ("note: ", "def note"), ("agent: ", "Agent(tools")):
        file, line = re.search(rf"(?m)^ +{finding}.*# (\S+):(\d+)", text).groups()
        assert source in (repo.path / file).read_text().splitlines()[int(line) - 1]


def test_what_is_not_settled_is_a_question_in_a_contract_that_loads(repo):
    source = "def build(ledger):\n    def note(text): ...\n    return [note]\nmodel.bind_tools(build(unknown))"
    draft = found(repo, source)
    question = asked(draft, "`ledger`")
    assert (question.fill, question.where) == ("inject: {ledger: YOUR_MODULE:YOUR_FACTORY}", "app.py:1")
    repo.write("orch.yaml", render(draft))
    assert question.question in [one.question for one in Workspace(repo.path, None).contract.file.open_questions]


def test_of_many_files_that_cannot_be_read_the_same_few_are_always_named(repo):
    draft = found(repo, {f"{name}.py": "def (" for name in "abcdefgh"})
    assert [one.where for one in draft.questions] == [f"{name}.py:1" for name in "abcde"]


def test_a_global_that_is_declared_and_never_bound_is_passed_over(repo):
    app = APP + "    def close():\n        global db\n        db.close()\n"
    assert found(repo, {**FILES, "app.py": app}).get("agents") == {"agent": "app:agent"}


def test_odd_names_stay_text(repo):
    draft = found(repo, {"a #b: c/app.py": APP.replace("@function_tool", "@function_tool(name_override='no: #1')")})
    assert list(draft.get("tools")) == ["no: #1"]
    assert YAML(typ="safe").load(render(draft)) == document(draft)


def test_a_users_additions_are_no_drift(repo):
    draft = found(repo, FILES)
    edited = {**draft.contract, "tools": {"note": {"entry": "app:note", "example": {"text": "Due"}}}, "agents": {}}
    assert list(drift(edited, draft)) == []


def test_drift_names_what_has_come_gone_and_moved(repo):
    edited = {"tools": {"note": "old:note", "erase": "app:erase"}}
    draft = found(repo, {**FILES, "app.py": APP.replace("[note])", "[note, store.add])")})
    assert sorted(drift(edited, draft)) == [
        "the contract has the tool erase, which was not found in the source",
        "the source has the tool add (store.py:10), and the contract does not",
        "the source reaches note by `entry: app:note` (app.py:5), and the contract by `entry: old:note`",
        "the source reads the variable OPENAI_API_KEY (app.py:2), and the contract does not set it",
        "the source uses sqlite (store.py:4), and the contract has no such world",
    ]


def test_drift_is_read_from_a_contract_that_would_not_load(repo):
    draft = found(repo, FILES)
    (line,) = drift({**draft.contract, "runtime": {"pass_env": {"OPENAI_API_KEY": True}}}, draft)
    assert "OPENAI_API_KEY" in line


def test_a_variable_in_the_env_file_is_no_drift(repo):
    draft = found(repo, {**FILES, "test.env": "OPENAI_API_KEY=x\n"})
    repo.contract(**{**draft.contract, "runtime": {"env_file": "test.env"}})
    assert list(drift(read_yaml(repo.path / "orch.yaml"), draft)) == []
    (repo.path / "test.env").unlink()
    unread, unset = drift(read_yaml(repo.path / "orch.yaml"), draft)
    assert "test.env: cannot be read" in unread
    assert "OPENAI_API_KEY" in unset


def test_the_command_shows_drift_and_runs_and_writes_nothing(repo):
    found(repo, {**FILES, "store.py": STORE + "    open(__file__ + '.ran', 'w')\n"})
    repo.contract(tools={"erase": "app:erase"})
    before = {path: path.read_bytes() if path.is_file() else None for path in repo.path.rglob("*")}
    result = repo.orch("discover")
    assert "#   the contract has the tool erase" in result.stdout
    assert YAML(typ="safe").load(result.stdout)["tools"] == {"note": "app:note"}
    assert {path: path.read_bytes() if path.is_file() else None for path in repo.path.rglob("*")} == before


def test_the_manuals_detector_teaches_discovery_a_framework(repo):
    source = """
        from quill import Clerk, skill
        @skill(name="lend")
        def lend_book(book): ...
        clerk = Clerk("model", [lend_book])
    """
    assert found(repo, source).get("tools") == {}
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/discovery.md").read_text("utf-8"), re.DOTALL)
    plugin, registry = type(re)("orch_quill"), Registry()
    exec(example, vars(plugin))
    registry.add(plugin, "orch-quill")
    draft = found(repo, source, registry)
    assert (draft.get("tools"), draft.get("agents")) == ({"lend": "app:lend_book"}, {"clerk": "app:clerk"})
