"""A mistake in a user's file gives its file and line, its cause and the nearest valid name."""

import pytest

from orchestrator.errors import InputError
from orchestrator.project.workspace import Workspace

HERE = "  # here"


def complaint(repo, name, text):
    """The message about a file, once it is seen to name the line that is marked."""
    repo.write(name, text)
    line = text[: text.index(HERE)].count("\n") + 1
    with pytest.raises(InputError) as raised:
        Workspace(repo.path, None).scenarios([], [])
    assert str(raised.value).startswith(f"{repo.path / name}:{line}: ")
    return str(raised.value)


WORLD = "worlds:\n  db:\n    kind: sqlite\n"
TOOL = "tools:\n  find: a:b\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("wrolds: {}  # here", "unknown key wrolds. Did you mean worlds?"),
        ("runtime:\n  root: .\n  env_fil: x  # here", "Did you mean env_file?"),
        ("runtime:\n  root: .\n  env_file: x  # here", "there is no file x"),
        ("runtime:\n  root: ../up  # here", "outside the repo"),
        ("runtime:\n  root: .\n  env: 5  # here", "should be a mapping"),
        ("limits:\n  time: 2s\n  tool_cals: 1  # here", "Did you mean tool_calls?"),
        ("limits:\n  time: soon  # here", "such as 500ms"),
        ("limits:\n  tool_calls: many  # here", 'limits.tool_calls should be a whole number, not "many"'),
        ("worlds:\n  db:  # here", "a world needs a kind"),
        ("worlds:\n  db: sqlite  # here", "as in {kind: sqlite}"),
        ("worlds:\n  db:\n    env: {}\n    knd: sqlite  # here", "Did you mean kind?"),
        ("worlds:\n  db:\n    env: {}\n    kind: sqlit  # here", "Did you mean sqlite?"),
        (WORLD + "    biuld: []  # here", "Did you mean build?"),
        (WORLD + "    pth: a.db  # here", "Did you mean path?"),
        (WORLD + "    build: a.sql  # here", "should be a list"),
        (WORLD + "    build:\n      - sql: x\n      - a.sql  # here", "Its keys: sql, file"),
        (WORLD + "    build:\n      - sql: x\n      - fiel: a  # here", "Did you mean file?"),
        (WORLD + "    build:\n      - sql: x\n        world: dbb  # here", "no world dbb. Did you mean db?"),
        (WORLD + "    build:\n      - {sql: x, file: y}  # here", "has both sql and file"),
        (WORLD + "    env:\n      A: b\n      B: ${pth}  # here", "Did you mean path?"),
        (WORLD + "    env:\n      B: ${db.ur}  # here", "Did you mean url?"),
        (WORLD + "    env: {A: ${path}}  # here", "put quotes around a value that holds ${"),
        (WORLD + "vars:\n  a: ${db.url}  # here", "all that a var can use"),
        ("tools:\n  a: shop.tools.find  # here", "tools.a: shop.tools.find is not of the form module:function"),
        ("tools:\n  a: shop/tools.py:find  # here", "Did you mean shop.tools:find?"),
        ("tools:\n  a:  # here\n    writes: true", "a tool needs exactly one of entry"),
        ("tools:\n  a:\n    entry: a:b\n    exmaple: {}  # here", "Did you mean example?"),
        ("tools:\n  a:\n    entry: a:b\n    refusals: ['(']  # here", "not a regular expression"),
        ("agents:\n  a:\n    entry: a:b\n    arg: {}  # here", "Did you mean args?"),
        ("agents:\n  a: {entry: 'a:b', command: c}  # here", "has both entry and command"),
        ("probes:\n  waive:\n    edge:a:  # here", "a waiver needs a reason"),
        ("probes:\n  sequences:\n    - name: a\n      cals: []  # here", "Did you mean calls?"),
        ("probes:\n  sequences:\n    - name: a\n      calls: []  # here", "should not be empty"),
        (TOOL + "goals:\n  a: {called: find}\n  b: 5  # here", "a check is a mapping"),
        (TOOL + "goals:\n  a: {called: fnd}  # here", "Did you mean find?"),
        (TOOL + "  find: c:d  # here", "find is given twice; the first is on line 3"),
        ("tools:\n\ta: b  # here", "spaces, not tabs"),
        ("vars: {a: 1  # here\ntools: {}\nagents: {}", "Close each { and ["),
        ('vars:\n  a: "open  # here\n  b: 1\n', "not valid YAML"),
        ('vars:\n  a: "\\d+"  # here', "single quotes"),
        ("vars:\n  a: !!python/object:os.system x  # here", "means nothing here"),
        ("vars:\n  a: *nowhere  # here", "undefined alias"),
        ("vars:\n  a: &a [*a]  # here", "an alias contains itself"),
    ],
)
def test_a_mistake_in_the_contract_is_located_and_explained(repo, text, cause):
    assert cause in complaint(repo, "orch.yaml", f"version: 1\n{text}\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("chekcs: []  # here", "Did you mean checks?"),
        ("setup:\n  - args: {}\n    call: find_bok  # here", "no tool find_bok. Did you mean find_book?"),
        ("setup:\n  - call: find_book\n    expect: refuse  # here", "'ok' or 'refused'"),
        ("setup:\n  - reply: Hello  # here", "cannot be used here"),
        ("setup:\n  - sql: x\n  -  # here", "not nothing"),
        ("setup:\n  - call: find_book\n    save: db  # here", "db names two things"),
        ("vars:\n  a: 1\n  db: 2  # here", "db names two things"),
        ("vars: {book: 1}\nsetup:\n  - sql: SELECT ${bok}  # here", "Did you mean book?"),
        ("setup:\n  - sql: SELECT ${today-3}  # here", "as in ${today-31d}"),
        ("setup:\n  - sql: SELECT ${today  # here", "no closing }"),
        ("checks:\n  - caled: find_book  # here", "unknown check caled. Did you mean called?"),
        ("checks:\n  - called: lend_book\n    after: find_bok  # here", "Did you mean find_book?"),
        ("checks:\n  - called: lend_book\n    cuont: 1  # here", "Did you mean count?"),
        ("checks:\n  - reply:\n      contain: a  # here", "Did you mean contains?"),
        ("checks:\n  - reply: thanks  # here", "Its keys: contains, matches"),
        ("checks:\n  - reply: {contains: {a: b}}  # here", "reply.contains should be"),
        ("checks:\n  - {reply: {contains: a}, turn: 2}  # here", "a turn that never comes"),
        ("checks:\n  - {called: lend_book, inserted: loans}  # here", "separate checks"),
        ("checks:\n  - name: a\n    goal: lant  # here", "no goal lant. Did you mean lent?"),
        ("ready:\n  - called: lend_book  # here", "can only read the world"),
        ("may_change:\n  - loans\n  - {insrted: loans}  # here", "Did you mean inserted?"),
        ("limits:\n  tiem: 1s  # here", "Did you mean time?"),
        ("cases: rows.csv  # here", "there is no file rows.csv"),
        ("cases:\n  - name: a\n  - name: a  # here", "two cases are named a"),
        ("cases:\n  - name: a\n  - book: 1  # here", "this case has no name"),
        ("version: 2  # here", "needs a later orch"),
    ],
)
def test_a_mistake_in_a_scenario_is_located_and_explained(library, text, cause):
    library.contract(goals={"lent": {"inserted": "loans"}})
    assert cause in complaint(library, "scenarios/lend.yaml", f"instruction: Hello\nsolution: []\n{text}\n")


def test_a_misspelt_key_is_not_also_reported_as_missing(library):
    message = complaint(library, "scenarios/lend.yaml", "solution: []\ninstructon: Hello  # here\n")
    assert message.endswith("Did you mean instruction?") and "missing" not in message


def test_aliases_that_multiply_are_stopped(repo):
    levels = "".join(f"  a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    repo.write("orch.yaml", f"version: 1\nvars:\n  a0: &a0 x\n{levels}")
    with pytest.raises(InputError, match=r"orch.yaml:\d+: more than [\d,]+ values once aliases are expanded"):
        Workspace(repo.path, None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "orch.yaml:1: a contract is a mapping"),
        (b"version: 1\nvars: {a: Zo\x81}\n", "orch.yaml:2: not UTF-8"),
        (b"SQLite format 3\0", "not a text file"),
    ],
)
def test_a_file_that_is_no_contract_is_named(repo, content, cause):
    repo.write("orch.yaml", content)
    with pytest.raises(InputError, match=cause):
        Workspace(repo.path, None)
