"""The JSON Schemas that editors check files against."""

from functools import cache

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML
from support import FIXTURES, ROOT

from orchestrator.contract.schema import json_schema
from orchestrator.plugin.registry import installed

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
        ("scenario", SCENARIO + "limits: {tool_calls: KEY}", "3", "many"),
    ],
)
def test_the_schemas_reject_a_misspelling(file, text, right, wrong):
    assert accepts(file, text.replace("KEY", right)) and not accepts(file, text.replace("KEY", wrong))
