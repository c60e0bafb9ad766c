import random
from pathlib import Path

import pytest
from support import ROOT

from orchestrator.contract.document import Real, parse_yaml
from orchestrator.draft.editing import Append, Whole, as_yaml, edited
from orchestrator.errors import InputError

AWKWARD = [
    *("no", "007", "2026-01-31", "1e3", "1_000", "0x1f", "~", "null", "", " a", "a ", "a: b", "a #b", "a, b", "a:"),
    *("<<", "=", "- a", "*a", "&a", "!a", "{a}", "${a}", "it's", '"', "\\", "a?", "é", "😀", "_1", "---"),
    *("a\nb", "a\nb\n", "a\n\n", "\na", " a\nb", "a\n# b", "a\n  b", "\t", "\r", "\0", "\x1b[0m", "\x85", "\u2028"),
    *("\ufeff", "\ud800", "long " * 30, 0, -7, 1.0, 1e30, 1e-7, Real("120.00"), True, False),
]
ODD = """\
---
# about it
version:   1   # spaced
vars: &vars
    a: &one 1
    b: *one
    deep: &deep {p: [1, 2], q: ~, r: , s}
    text: |   # kept
        one
        two

    folded: >-
        one
        two
    empty:
        # nothing yet
    last: "two
        lines"
worlds:
    db: &db
        kind: sqlite
        build: &build   # in order
        - file: a.sql
        # between
        -   file: b.sql
    copy: *db
    merged:
        <<: *db
        env: *deep
    flow: {<<: [*vars, *db], build: *build}
tools: {
    a: "m:a",  # first
    b: {entry: 'm:b', writes: true},
}
goals: {}
open_questions: []
...
"""


def read(text):
    return parse_yaml(Path("orch.yaml"), text)


def plain(data):
    """Tells 1 from true and 120.0 from 120.00."""
    if isinstance(data, dict):
        return {key: plain(item) for key, item in data.items()}
    return [plain(item) for item in data] if isinstance(data, list) else (isinstance(data, str), str(data))


def any_value(draw, depth=0):
    kind = draw.randrange(5 if depth < 3 else 3)
    if kind == 3:
        return [any_value(draw, depth + 1) for _ in range(draw.randrange(3))]
    if kind == 4:
        return {str(draw.choice(AWKWARD)): any_value(draw, depth + 1) for _ in range(draw.randrange(3))}
    return draw.choice([*AWKWARD, None])


def any_edit(draw, old):
    """A patch, and what it should come to."""
    patch, new = {}, dict(old)
    for key in draw.sample([*old, "fresh", "no"], draw.choice([1, 2])):
        chance, value = draw.random(), old.get(key)
        if isinstance(value, dict) and chance < 0.8:
            patch[key], new[key] = any_edit(draw, value)
        elif isinstance(value, list) and chance < 0.6:
            items = [any_value(draw) for _ in range(draw.choice([1, 2]))]
            patch[key], new[key] = Append(items), value + items
        elif draw.random() < 0.35:
            patch[key] = None
            new.pop(key, None)
        else:
            new[key] = any_value(draw)
            patch[key] = Whole(new[key])
    return patch, new


def check_edits(seed, rounds):
    draw = random.Random(seed)
    texts = [path.read_text() for path in sorted(ROOT.glob("examples/*/orch.yaml"))]
    for _ in range(rounds):
        text = draw.choice([ODD, draw.choice(texts)])
        patch, wanted = any_edit(draw, read(text))
        assert plain(read(edited(text, patch, draw.choice(["", "a: note"])))) == plain(wanted), patch


def test_any_edit_means_what_the_patch_says():
    check_edits(1, 50)


def test_any_data_reads_back_from_a_new_file():
    draw = random.Random(1)
    for data in [{"all": AWKWARD}, {str(one): one for one in AWKWARD}, *(any_value(draw) for _ in range(150))]:
        assert plain(read(as_yaml(data, "a header"))) == plain(data)


@pytest.mark.parametrize(
    ("patch", "old", "new"),
    [
        ({"version": 2}, "version:   1 ", "version:   2 "),
        ({"tools": {"b": {"writes": None}}}, ", writes: true", ""),
        ({"tools": {"a": {"writes": False}}}, '"m:a"', '{entry: "m:a", writes: false}'),
        ({"tools": {"b": None}}, "  # first\n    b: {entry: 'm:b', writes: true},", "  # first"),
        ({"tools": {"a": {"writes": None}}}, "", ""),
        ({"open_questions": Append([{"question": "why"}])}, "[]", "\n    - {question: why}"),
        ({"runtime": {"install": "r.txt"}}, "vars: &vars", "runtime: {install: r.txt}\nvars: &vars"),
        ({"worlds": {"merged": {"kind": "files"}}}, "env: *deep\n", "env: *deep\n        kind: files\n"),
    ],
)
def test_only_what_is_patched_changes(patch, old, new):
    assert edited(ODD, patch) == ODD.replace(old, new).replace("questions: \n", "questions:\n")


def test_an_edit_does_not_spread_through_an_anchor():
    text = "tools:\n  a: &a {entry: 'm:a'}\n  b: *a\n  c: {<<: *a, writes: false}\n"
    assert read(edited(text, {"tools": {"a": {"example": {"id": 1}}}}))["tools"] == {
        "a": {"entry": "m:a", "example": {"id": 1}},
        "b": {"entry": "m:a"},
        "c": {"entry": "m:a", "writes": False},
    }


def test_each_entry_gets_the_note_once():
    text = "version: 1\n\ntools:\n  a:\n    entry: m:a\n  b: m:b  # mine\n"
    keys = {"writes": True, "example": {"id": 1}}
    patch = {"tools": {"a": keys, "b": keys}, "rules": {"x": "Ask", "z": "Wait"}}
    assert edited(text, patch, "drafted") == (
        "version: 1\n\ntools:\n  a:  # drafted\n    entry: m:a\n    writes: true\n    example: {id: 1}\n"
        '  # drafted\n  b: {entry: "m:b", writes: true, example: {id: 1}}  # mine\n'
        "\nrules:\n  x: Ask  # drafted\n  z: Wait  # drafted\n"
    )


@pytest.mark.parametrize("end", ["\n", "\r", "\x85", "\u2028", "\0"])
def test_a_note_or_a_header_never_becomes_yaml(end):
    words = f"said{end}agents: {{mine: 'm:run'}}"
    assert read(edited("version: 1\n", {"vars": {"a": 1}}, words)) == {"version": 1, "vars": {"a": 1}}
    assert read(as_yaml({"a": 1}, words)) == {"a": 1}


@pytest.mark.parametrize("text", ["", "# soon", "{}", "version: 1", '{"version": 1}', "vars:\n  a: |\n    no line end"])
def test_a_bare_or_unfinished_file_is_edited(text):
    assert read(edited(text, {"model": {"mode": "live"}}, "n")) == {**(read(text) or {}), "model": {"mode": "live"}}


@pytest.mark.parametrize("value", [float("nan"), {1: "a"}, object()])
def test_what_would_not_read_back_is_refused(value):
    with pytest.raises(InputError):
        as_yaml({"a": value})
    with pytest.raises(InputError):
        edited("version: 1\n", {"vars": Whole(value)})
