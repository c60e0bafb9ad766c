"""An outside plugin for a made-up framework: the examples of docs/discovery.md and docs/frameworks.md."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT, Repo

from orchestrator.plugin import Framework
from orchestrator.registry import installed

QUILL = Path(__file__).with_name("quill.py")

PANTRY = """
    import os
    import sqlite3

    from quill import Clerk, skill


    @skill(name="stock")
    def add_jar(label: str, grams: int):
        if not 0 < grams < 10_000 or not 0 < len(label) < 50:
            raise ValueError("no such jar")
        with sqlite3.connect(os.environ.get("PANTRY_DB", "pantry.db")) as db:
            db.execute("INSERT INTO jars (label, grams) VALUES (?, ?)", (label, grams))
        return "stocked"


    def model(messages):
        return "stock", {"label": messages[-1], "grams": "500"}


    clerk = Clerk(model, [add_jar])
"""
SCHEMA = (
    "CREATE TABLE jars (id INTEGER PRIMARY KEY, label TEXT, grams INTEGER); INSERT INTO jars VALUES (1, 'salt', 9);"
)
GREETING = {"solution": [{"reply": "hello"}], "checks": [{"reply": {"equals": "hello"}}]}
RICE = {"label": "rice", "grams": 500}


def example(page):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    return code


@pytest.fixture
def site(tmp_path_factory):
    """A folder in which the plugin is installed."""
    site = Repo(tmp_path_factory.mktemp("site"))
    site.write("orch_quill.py", "from pathlib import Path\n" + example("docs/discovery.md"))
    site.edit(
        "orch_quill.py", "    agents =", '    inside = [Path(__file__).with_name("quill_inside.py")]\n    agents ='
    )
    site.write("quill_inside.py", example("docs/frameworks.md"))
    site.write("orch_quill-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: orch-quill\nVersion: 1.0\n")
    site.write("orch_quill-1.0.dist-info/entry_points.txt", "[orch]\nquill = orch_quill\n")
    return site


@pytest.fixture
def pantry(repo):
    shutil.copy(QUILL, repo.path)
    repo.write("pantry.py", PANTRY)
    repo.write("schema.sql", SCHEMA)
    repo.scenario(instruction="rice", solution=[{"call": "stock", "args": RICE}])
    return repo


@pytest.fixture
def orch(pantry, site):
    return lambda *args: pantry.orch(*args, "--json", env={"PYTHONPATH": str(site.path)})


def write_contract(pantry, **keys):
    world = {"kind": "sqlite", "build": [{"file": "schema.sql"}], "env": {"PANTRY_DB": "${path}"}}
    tools = {"stock": {"from": "pantry:clerk", "example": RICE, "writes": True}}
    pantry.contract(**{"worlds": {"db": world}, "tools": tools, "agents": {"clerk": "pantry:clerk"}, **keys})


def make_quill_a_dependency(pantry):
    """Discovery takes a module that is in the repo for the repo's own, and not for a framework."""
    (pantry.path / "quill.py").unlink()
    with zipfile.ZipFile(pantry.path / "quill-1-py3-none-any.whl", "w") as wheel:
        wheel.write(QUILL, "quill.py")
        wheel.writestr("quill-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: quill\nVersion: 1\n")
        wheel.writestr("quill-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("quill-1.dist-info/RECORD", "")
    pantry.write("requirements.txt", "./quill-1-py3-none-any.whl\n")


def test_the_plugin_has_its_framework_discovered_probed_and_run(pantry, orch):
    make_quill_a_dependency(pantry)
    assert "May it?" in orch("provision").stderr  # a wheel in the repo is the repo's own code
    pantry.contract(runtime={"install": "requirements.txt"})
    provisioned = orch("provision")
    contract = pantry.read("orch.yaml")
    assert (contract["tools"], contract["agents"]) == ({"stock": "pantry:add_jar"}, {"clerk": "pantry:clerk"})
    assert (provisioned.returncode, provisioned.json["gate"]) == (0, "passed"), provisioned.stderr
    probes = {probe["id"]: probe["status"] for probe in provisioned.json["probes"]}
    assert probes["happy:stock:succeeds"] == "passed"

    (trial,) = orch("run").json["trials"]
    assert (trial["verdict"], trial["reply"]) == ("passed", "stocked after 1")
    assert [(call["tool"], call["args"], call["status"]) for call in trial["calls"]] == [("stock", RICE, "ok")]


def test_its_tools_are_recorded_in_a_process_that_the_agent_starts(pantry, orch):
    pantry.write("main.py", "import asyncio, pantry\nprint(asyncio.run(pantry.clerk.attend([input()]))['text'])")
    write_contract(pantry, agents={"command": {"command": "python main.py"}})
    (trial,) = orch("run").json["trials"]
    assert (trial["verdict"], [call["tool"] for call in trial["calls"]]) == ("passed", ["stock"])


def test_its_validation_refuses_and_an_edit_to_it_is_noticed(pantry, site, orch):
    write_contract(pantry)
    refused = orch("call", "stock", "label=rice", "grams=many").json
    assert "Invalid: quill says" in str(refused) and "refused" in str(refused)
    assert orch("provision").json["gate"] == "passed"

    site.edit("quill_inside.py", "tool.validate(args)", "tool.check(args)")
    report = orch("provision").json
    assert report["gate"] == "failed"
    details = {probe["detail"] for probe in report["probes"] if probe["status"] == "failed"}
    assert any("the plugin for quill (orch-quill 1.0) is faulty: AttributeError" in detail for detail in details)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("import quill\n", "import quill(\n", "SyntaxError"),
        ("import quill\n", "import quill, orchestrator.plugin\n", "Use only `from orchestrator.inside import"),
        ("adapter = QuillAdapter()", "", "quill_inside.py must set `adapter`"),
        ("issubclass(kind, quill.Clerk)", "issubclass(kind, quill.Clark)", "'Clark'"),
        ("history: list[str] = []", "history = {}['none']", "KeyError: 'none'  (quill_inside.py:"),
        ("history.append(message)", "history.append(message + 1)", "TypeError"),
    ],
    ids=["syntax", "import", "no adapter", "is_agent", "start", "turn"],
)
def test_a_faulty_inside_module_is_named_and_fails_no_agent(pantry, site, orch, old, new, cause):
    site.edit("quill_inside.py", old, new)
    pantry.write("plain.py", "import quill\ndef agent(message): return 'hello'")
    write_contract(pantry, tools={}, agents={"clerk": "pantry:clerk", "plain": "plain:agent"})
    pantry.scenario(**GREETING)
    clerk, plain = orch("run", "--agent", "clerk", "--agent", "plain").json["trials"]
    assert (clerk["verdict"], plain["verdict"]) == ("error", "passed")
    assert "the plugin for quill (orch-quill 1.0) is faulty" in clerk["reason"]
    assert cause in clerk["reason"]


def test_an_exception_in_the_repo_is_still_the_agents_failure(pantry, orch):
    pantry.edit("pantry.py", "messages[-1]", "messages[5]")
    write_contract(pantry)
    (trial,) = orch("run").json["trials"]
    assert trial["verdict"] == "failed"
    assert "IndexError" in trial["reason"] and "plugin" not in trial["reason"]


def test_a_function_that_its_framework_turns_down_is_not_blamed_on_the_plugin(pantry):
    pantry.write("served.py", "from mcp.server.mcpserver import Context\ndef peek(_id: int, ctx: Context): ...")
    write_contract(pantry, tools={"peek": "served:peek"}, agents={})
    said = pantry.orch("call", "peek", "_id=1").stdout
    assert "importing it failed: InvalidSignature" in said
    assert "plugin" not in said


def test_an_outage_behind_pydantic_ai_fails_no_agent_of_another_framework(pantry, orch):
    outage = "type('ModelHTTPError', (Exception,), {'__module__': 'pydantic_ai.exceptions', 'status_code': 503})"
    pantry.edit("pantry.py", "def model(messages):\n", f"def model(messages):\n    raise {outage}()\n")
    write_contract(pantry)
    (trial,) = orch("run").json["trials"]
    assert trial["verdict"] == "error"
    assert "ModelHTTPError" in trial["reason"]


def test_a_repos_own_agents_package_loads_no_adapter(pantry):
    pantry.write("agents/__init__.py", "")
    pantry.write(
        "agents/desk.py",
        """
        import sys

        def adapters():
            return {"loaded": sum(name.startswith("_orch_framework_") for name in sys.modules)}
        """,
    )
    write_contract(pantry, tools={"adapters": "agents.desk:adapters"}, agents={})
    assert pantry.orch("call", "adapters", "--json").json["result"] == {"loaded": 0}


@pytest.mark.parametrize("fault", ["raise SystemExit('no licence')", "adapter = Nosy()"], ids=["loading", "asking"])
def test_a_faulty_framework_does_not_break_one_that_comes_after_it(pantry, site, orch, fault):
    site.write(
        "orch_ink.py",
        """
        from pathlib import Path
        from orchestrator.plugin import Framework, hookimpl

        class Ink(Framework):
            id = "ink"
            packages = ("ink",)
            inside = [Path(__file__).with_name("ink_inside.py")]

        @hookimpl
        def orch_frameworks(): return [Ink]
        """,
    )
    site.write(
        "ink_inside.py",
        f"""
        from orchestrator.inside import Adapter

        class Nosy(Adapter):
            is_tool = is_agent = parts = lambda self, anything: anything.ink

        {fault}
        """,
    )
    site.edit("orch_quill-1.0.dist-info/entry_points.txt", "quill =", "ink = orch_ink\nquill =")
    pantry.write("ink.py", "class Pen:\n    def run(self): ...")
    pantry.edit("pantry.py", "import os\n", "import os\nimport ink\npens = {'write': ink.Pen()}\n")
    write_contract(pantry)
    assert [trial["verdict"] for trial in orch("run").json["trials"]] == ["passed"]

    write_contract(pantry, tools={"write": {"from": "pantry:pens"}})
    assert "the plugin for ink (orch-quill 1.0) is faulty" in orch("call", "write").stdout


def test_an_inside_module_is_not_loaded_until_its_framework_is(pantry, site, orch):
    site.write("quill_inside.py", "import os\nos._exit(9)")
    pantry.write("plain.py", "def agent(message): return 'hello'")
    write_contract(pantry, tools={}, agents={"plain": "plain:agent"})
    pantry.scenario(**GREETING)
    assert [trial["verdict"] for trial in orch("run").json["trials"]] == ["passed"]


def test_a_cluster_tells_an_edited_inside_module_apart(site):
    def identity():
        code = "from orchestrator.cluster.identity import identity; print(identity()['orch_quill'])"
        return subprocess.check_output([sys.executable, "-c", code], cwd=site.path)

    before = identity()
    assert identity() == before
    site.edit("quill_inside.py", "# quill_inside.py", "# edited")
    assert identity() != before


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"packages": ["quill"], "inside": QUILL}, "must be a list of paths"),
        ({"packages": ["quill"], "inside": [QUILL.with_name("absent.py")]}, "absent.py, which is no UTF-8 file"),
        ({"inside": [QUILL]}, "needs the `packages`"),
    ],
)
def test_inside_modules_that_cannot_be_sent_are_refused_as_the_plugin_loads(keys, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        type("Quill", (Framework,), {"id": "quill", **keys})


def test_the_built_in_adapters_have_their_order_of_precedence():
    with_adapters = [name for name, framework in installed().frameworks.items() if framework.inside]
    expected = ["langchain", "openai-agents", "pydantic-ai", "mcp", "google-adk", "crewai", "smolagents", "livekit"]
    assert with_adapters == expected
