"""A definition by itself: the vendors' formats, the ways in which they are pasted, and their secrets."""

import io
import json
import sys

import pytest
from ruamel.yaml import YAML

from orchestrator.draft.definitions import from_definitions
from orchestrator.errors import InputError

ARGS = {"type": "object", "properties": {"bike_id": {"type": "integer"}}, "required": ["bike_id"]}
FUNCTION = {"name": "rentBike", "description": "Costs ${price} for {{rider}}", "parameters": ARGS}
SCHEMA = {**ARGS, "description": FUNCTION["description"]}
CHAT = {"type": "function", "function": FUNCTION}
ANTHROPIC = {"name": "rentBike", "description": FUNCTION["description"], "input_schema": ARGS}
CUSTOM = {"type": "custom", **FUNCTION, "url": "https://bikes.invalid/rent"}
KEY = "Zq81" + "mXv4Lk20pTb7"


def draft(repo, *sources):
    paths = []
    for number, source in enumerate(sources):
        data = source if isinstance(source, bytes) else (source if isinstance(source, str) else json.dumps(source))
        paths.append(repo.path.parent / f"export{number}.json")
        paths[-1].write_bytes(data if isinstance(data, bytes) else data.encode())
    return from_definitions(repo.path, list(map(str, paths)))


def tools(drafted):
    return YAML(typ="safe").load(drafted.changes[0].after).get("tools")


@pytest.mark.parametrize(
    "source",
    [
        [CHAT],
        CHAT,
        {"model": "m", "messages": [], "functions": [FUNCTION]},
        [{"type": "function", **FUNCTION, "strict": True}, {"type": "web_search"}],
        {"object": "assistant", "name": "Desk", "tools": [{"type": "code_interpreter"}, CHAT]},
        {"max_tokens": 9, "tools": [ANTHROPIC, {"type": "bash_20250124", "name": "bash"}]},
        {"id": 1, "result": {"tools": [{**ANTHROPIC, "input_schema": None, "inputSchema": ARGS}]}},
        {"name": "Desk", "model": {"tools": [CHAT, {"type": "transferCall", "function": {"name": "pass_on"}}]}},
        {"members": [{"assistant": {"model": {"functions": [FUNCTION]}}}, {"assistant": {"model": {"tools": [CHAT]}}}]},
        {**CUSTOM, "type": "apiRequest", "body": ARGS, "function": {"name": "api_request_tool"}},
        {"retellLlmData": {"general_tools": [{"type": "end_call"}], "states": [{"name": "a", "tools": [CUSTOM]}]}},
        {"conversationFlow": {"nodes": [{"type": "function", "name": "Step", "tool_id": "t"}], "tools": [CUSTOM]}},
        f"tools:\n  - {json.dumps(CHAT)}\n",
        f"Here they are:\n\n```bash\ncurl a: b\n```\n\n```json\n{json.dumps([CHAT], indent=2)}\n```\nEnjoy.",
        f"import os\nos.remove('x')\nARGS = {ARGS}\ntools = [dict(**{ANTHROPIC}, parameters=ARGS)]",
        f"rent = {CHAT}\nclient.chat.completions.create(model=MODEL, tools=[rent])",
        f"[{CHAT},]",
        f"// exported\n{json.dumps([{**CHAT, 'type': 'Function '}])}",
        f"```yaml\ntools:\n  - {json.dumps(CHAT)}\n```",
        f"Tools:\n```\n{json.dumps(CHAT)}\n```\n",
        json.dumps([CHAT], indent=1).replace("\n", "\r\n").encode("utf-16"),
        json.dumps([CHAT]).encode("utf-8-sig"),
    ],
    ids=range(22),
)
def test_each_format_gives_the_same_declared_tool(repo, source):
    drafted = draft(repo, source)
    assert tools(drafted) == {"rentBike": {"schema": SCHEMA}}
    assert drafted.conflicts == []


def test_alone_it_asks_for_the_code_or_for_external_and_infers_neither(repo, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps([CHAT]).encode("utf-16"))))
    drafted = from_definitions(repo.path, ["-"])
    code, external = (one["fill"] for one in drafted.open_questions)
    assert "entry: MODULE:FUNCTION" in code
    assert "external: true" in external
    assert list(YAML(typ="safe").load(drafted.changes[0].after)) == ["version", "tools", "open_questions"]
    assert list(repo.path.iterdir()) == []


@pytest.mark.parametrize(
    ("whole", "part"),
    [
        ({"model": {"toolIds": ["part-1"]}}, [{**CHAT, "id": "part-1"}]),
        ({"response_engine": {"llm_id": "part-1"}}, {"llm_id": "part-1", "general_tools": [CUSTOM]}),
    ],
)
def test_a_part_that_is_exported_separately_is_asked_for_until_it_is_given(repo, whole, part):
    assert "part-1" in draft(repo, whole).open_questions[0]["question"]
    both = draft(repo, whole, part)
    assert list(tools(both)) == ["rentBike"]
    assert "part-1" not in both.changes[0].after


def test_references_are_written_out_and_a_circle_ends(repo):
    stop = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Stop"}}}
    far = {"$ref": "https://bikes.invalid/far.json"}
    schema = {"properties": {"first": {"$ref": "#/$defs/Stop"}, "far": far}, "$defs": {"Stop": stop}}
    drafted = draft(repo, {"name": "tour", "parameters": schema})
    first = {"type": "object", "properties": {"next": {"type": "object"}}}
    assert tools(drafted)["tour"]["schema"]["properties"] == {"first": first, "far": {}}
    assert "$ref" in drafted.open_questions[0]["question"]


def test_no_secret_is_left_and_their_places_are_told(repo):
    properties = {
        "token": {"type": "string", "description": "The rider's ticket", "default": f"{KEY}a"},
        "type": {"type": "string", "enum": ["road", "city"]},
    }
    function = {
        "name": "rent",
        "description": f"Send {KEY}b or sk-{KEY}{KEY}",
        "parameters": {"properties": properties},
    }
    server = {"url": f"https://u:{KEY}c@h.invalid/in/{KEY}d?k={KEY}e", "headers": {"X-Shop": f"{KEY}b"}}
    drafted = draft(
        repo, {"serverUrlSecret": f"{KEY}f", "model": {"tools": [{"function": function, "server": server}]}}
    )
    assert KEY not in repr(drafted)
    del properties["token"]["default"]
    assert tools(drafted)["rent"]["schema"]["properties"] == properties
    assert "Stripped 5 secrets" in drafted.notes[1]
    assert "export0.json: model.tools[0].server.headers.X-Shop" in drafted.notes[1]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (f'{{"a": 1,\n"key": "{KEY}" "b": 2}}', ":2: not valid JSON"),
        (f'{{"tools": [{{"secret": "{KEY}', "cut short"),
        (f"a: 1\nsecret: {KEY}: [\n", ":2: not valid JSON, YAML or Python"),
        (f"{KEY}: 1\n{KEY}: 2\n", "repeated keys"),
        (f"x = 1\ntools = ['{KEY}\n", ":2: not valid Python"),
        (f'Text\n```json\n{{"key": {KEY}}}\n```', ":3: not valid JSON"),
        ("", "empty"),
        ({"dependencies": {}}, "no tool or assistant"),
        ({"model": {"tools": [{"type": "endCall"}]}}, "only built-in ones (endCall)"),
        ([{"type": "function", "function": {"name": "a b"}}], "[0] has no usable name"),
        ("tools = [{'name': 'a', 'input_schema': Ride.model_json_schema()}]", "not a JSON Schema"),
        ("[" * 100_000, "nested"),
        ("a = [1]\n" + "a = [a, a, a, a]\n" * 30, "200,000 values"),
        (b" " * (6 << 20), "5 MB"),
    ],
    ids=range(14),
)
def test_anything_else_is_told_by_file_and_cause_without_its_text(repo, source, words):
    with pytest.raises(InputError) as raised:
        draft(repo, source)
    assert "export0.json" in str(raised.value)
    assert words in str(raised.value)
    assert KEY not in str(raised.value)
