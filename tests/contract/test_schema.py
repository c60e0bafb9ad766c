"""The JSON Schemas that editors check files against."""

import json
import re
import shutil
from functools import cache

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML
from support import FIXTURES, ROOT

from orchestrator.contract.schema import json_schema
from orchestrator.registry import installed

SCENARIO = "instruction: Hello\nsolution:\n"


@cache
def validator(file):
    schema = json_schema(file, installed())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def accepts(file, text):
    return validator(file).is_valid(YAML(typ="safe").load(text))


@pytest.mark.parametrize(("file", "pattern"), [("contract", "*/orch.yaml"), ("scenario", "*/scenarios/**/*.yaml")])
def test_the_schemas_accept_every_file_that_ships(file, pattern):
    paths = [*FIXTURES.glob(pattern), *(ROOT / "examples").glob(pattern)]
    assert paths and [path for path in paths if not accepts(file, path.read_text(encoding="utf-8"))] == []


def examples_in_the_manual():
    """Apart from the workflows, Dask's settings, a snapshot, and the world of a kind that is not installed."""
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *sorted(ROOT.glob("plugins/*/README.md"))]
    for page in (one for one in pages if one.name not in ("ci.md", "cluster.md", "snapshots.md", "writing-a-kind.md")):
        for block in re.findall(r"```yaml\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
            if "jobs" not in (example := YAML(typ="safe", pure=True).load(block)):
                yield page.name, example


def test_the_schemas_accept_every_example_in_the_manual():
    """Some are parts of a file, or of a world."""

    def fits(keys):
        world = {"kind": "http_tool" if "state" in keys else "sqlite", **keys}
        return any(
            validator(file).is_valid(whole)
            for file, whole in (
                ("contract", {"version": 1, **keys}),
                ("contract", {"version": 1, "worlds": {"db": world}}),
                ("scenario", {"instruction": "Hello", "solution": [], **keys}),
            )
        )

    examples = list(examples_in_the_manual())
    assert len(examples) > 20 and [one for one in examples if not fits(one[1])] == []


def test_a_first_contract_names_a_schema_that_orch_keeps_current(library):
    (contract := library.path / "orch.yaml").unlink()
    library.write("app.py", "from library.tools import lend_book\ndef ask(model): model.bind_tools([lend_book])")
    assert library.orch("discover").returncode == 0 and not (library.path / ".orch").exists()
    library.do("provision")
    schema = library.path / re.match(r"# yaml-language-server: \$schema=(\S+)\n", contract.read_text())[1]
    Draft202012Validator(current := json.loads(schema.read_text())).validate(library.read("orch.yaml"))
    (line,) = re.findall(r"# yaml-language-server: \$schema=([^\s`]+)", (ROOT / "docs/scenarios.md").read_text())
    scenarios = (library.path / "scenarios" / line).resolve()
    Draft202012Validator(json.loads(scenarios.read_text())).validate(library.read("scenarios/lend.yaml"))

    schema.write_text(json.dumps({"$comment": "from an earlier orch"}))
    untouched = scenarios.stat().st_ino
    library.do("prove")
    assert (json.loads(schema.read_text()), scenarios.stat().st_ino) == (current, untouched)
    shutil.rmtree(schema.parent)  # as in a new clone
    library.do("prove")
    assert schema.is_file()


def test_the_schema_accepts_a_blank_key_and_a_reference_in_place_of_a_number():
    assert accepts("scenario", SCENARIO + "setup:\nchecks: [{called: a, count: '${n}'}]")


@pytest.mark.parametrize(
    ("file", "text", "right", "wrong"),
    [
        ("contract", "version: 1\nKEY: {}", "worlds", "wrolds"),
        ("contract", "version: 1\nworlds: {db: {kind: KEY}}", "sqlite", "sqlit"),
        ("contract", "version: 1\nworlds: {db: {kind: sqlite, KEY: a}}", "path", "pth"),
        ("contract", "version: 1\nworlds: {db: {kind: sqlite, build: [KEY: a]}}", "file", "fiel"),
        ("contract", "version: 1\ntools: {a: {entry: 'a:b', KEY: true}}", "writes", "write"),
        ("scenario", SCENARIO + "checks: [KEY: a]", "called", "caled"),
        ("scenario", SCENARIO + "checks: [reply: {KEY: a}]", "contains", "contain"),
        ("contract", "version: 1\nmodel: {mode: KEY}", "replay", "repaly"),
        ("contract", "version: 1\nmodel: {judge: {KEY: a}}", "name", "nmae"),
        ("contract", "version: 1\nmodel: {providers: {a: {url_env: A, KEY: B}}}", "key_env", "keyenv"),
        ("scenario", "KEY: Be brief.\nsolution: []", "user", "usr"),
        ("scenario", SCENARIO + "checks: [KEY: It is polite.]", "judge", "jugde"),
        ("scenario", SCENARIO + "checks: [{outcome: a, KEY: 2s}]", "within", "withn"),
        ("scenario", SCENARIO + "faults: [{tool: a, kind: KEY}]", "timeout", "timout"),
        ("scenario", SCENARIO + "faults: [{tool: a, kind: timeout, KEY: [1]}]", "on_calls", "on_call"),
        ("scenario", SCENARIO + "faults: [kind: KEY]", "stale_readback", "stale"),
        ("scenario", SCENARIO + "others: [{KEY: a, sql: b}]", "after", "aftr"),
        ("scenario", SCENARIO + "limits: {tool_calls: KEY}", "3", "many"),
    ],
)
def test_the_schemas_reject_a_misspelling(file, text, right, wrong):
    assert accepts(file, text.replace("KEY", right)) and not accepts(file, text.replace("KEY", wrong))
