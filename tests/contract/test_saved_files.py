"""Encodings, the spelling of paths, and the limits that every reader of users' files shares."""

import gzip
import unicodedata

import pytest

from orch_kinds.compose.sources import Sources
from orch_kinds.files.formats import Unparsable, parse
from orchestrator.contract.document import read_yaml
from orchestrator.errors import BuildError, InputError
from orchestrator.plugin import WorldUsageError, parse_data, read_text
from orchestrator.project.workspace import Workspace

MULTIPLYING = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


def sheet(names):
    return "id;name\n" + "".join(f"{number};{name}\n" for number, name in enumerate(names * 5))


@pytest.mark.parametrize(
    "content",
    [
        sheet(["José", "5 €"]).encode("cp1252"),
        sheet(["Łukasz Wałęsa", "Šťastný"]).encode("cp1250"),
        sheet(["Иван Петров", "Ольга"]).encode("cp1251"),
        sheet(["François", "José"]).encode("mac_roman"),
        sheet(["张伟", "你好世界"]).encode("gbk"),
        sheet(["José"]).encode("utf-8-sig").replace(b"0;", b"\xe9;"),
    ],
    ids=["1252", "1250", "1251", "Mac Roman", "GBK", "damaged UTF-8"],
)
def test_another_encoding_is_refused_with_its_line(repo, content):
    with pytest.raises(InputError, match=r"a\.csv:2: not UTF-8 text"):
        read_text(repo.write("a.csv", content))


@pytest.mark.parametrize(("declared", "codec", "word"), [("LATIN2", "latin2", "Łódź"), ("WIN1251", "cp1251", "Иван")])
def test_a_dump_is_read_in_the_encoding_that_it_declares(repo, declared, codec, word):
    text = f"SET client_encoding = '{declared}';\nINSERT INTO t VALUES ('{word}');\n"
    assert read_text(repo.write("a.sql", text.encode(codec))) == text


def test_compose_is_given_its_files_as_utf_8(repo):
    texts = {
        "compose.yaml": ("services: {api: {extends: {file: more/base.yml, service: a}}} # é", "utf-16"),
        "more/base.yml": ("services: {a: {image: café, env_file: !override [{path: vars}]}}", "utf-32"),
        "more/vars": ("WHO=José", "utf-8-sig"),
    }
    for name, (text, encoding) in texts.items():
        repo.write(name, text.encode(encoding))
    Sources(repo.path).prepare(repo.path / "compose.yaml", repo.path)
    assert [(repo.path / name).read_text("utf-8") for name in texts] == [text for text, _ in texts.values()]


def test_a_file_that_compose_would_include_is_held_to_the_limits(repo):
    repo.write("more.yaml", MULTIPLYING)
    with pytest.raises(WorldUsageError, match=r"more.yaml:\d+: more than 200,000 values"):
        Sources(repo.path).prepare(repo.write("compose.yaml", "include: [more.yaml]"), repo.path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 600}]", "more than 10 MB once aliases are expanded"),
        ("#" * (3 << 20), "more than 2 MB of YAML"),
        ("a: &a [*a]", "an alias contains itself"),
        ("a: " + "[" * 60, "nested more than 50"),
        ("[" * 60 + "]" * 60, "nested more than 50"),
        ("[" * 100_000, "nested more than 50"),
    ],
    ids=["long alias", "large", "circle", "deep YAML", "deep JSON", "endless JSON"],
)
def test_a_document_past_a_limit_is_refused(text, cause):
    with pytest.raises(WorldUsageError, match=cause):
        parse_data("api.yaml", text.encode())


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("a.json", "[" * 300 + "]" * 300, "50 levels"), ("a.csv", "a," * 3000, "2,000 columns")],
    ids=["deep", "wide"],
)
def test_a_file_of_a_files_world_past_a_limit_is_not_parsed(name, text, cause):
    with pytest.raises(Unparsable, match=cause):
        parse(name, text.encode())


def test_a_lone_equals_sign_in_yaml_is_text():
    assert parse_data("api.yaml", "enum: [=, <]") == {"enum": ["=", "<"]}


def test_a_gzipped_file_is_measured_unpacked(repo):
    with pytest.raises(InputError, match="larger than the limit of 1 MB"):
        read_text(repo.write("a.sql.gz", gzip.compress(b" " * (2 << 20))), 1 << 20)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a: 1\nb: {200: , fee: 1,5}", ":2: the comma before 5"), ("a: 1\nb:\u00a02\nc: 3", "(?s):2: .*no-break space")],
)
def test_a_decimal_comma_or_a_pasted_space_in_yaml_is_named(repo, text, cause):
    with pytest.raises(InputError, match=cause):
        read_yaml(repo.write("a.yaml", text))


def test_a_pasted_space_in_sql_is_named(repo):
    repo.write("a.sql", "CREATE\u00a0TABLE t (id INTEGER);")
    repo.contract(worlds={"db": {"kind": "sqlite", "build": [{"file": "a.sql"}]}})
    with pytest.raises(BuildError, match="holds a no-break space"), repo.project() as project, project.lease():
        pass


def test_paths_are_found_whatever_their_case_slashes_or_form_of_accent(repo):
    folder = unicodedata.normalize("NFD", "Mes données")
    repo.write(f"{folder}/Rows.CSV", "id\n1\n")
    repo.write(f"{folder}/1.sql", "CREATE TABLE t (id INTEGER);")
    repo.write(f"{folder}/vars", "A=1")
    build = [{"file": "mes données/*.sql"}, {"rows": {"T": "Mes données\\rows.csv"}}]
    runtime = {"root": "Mes données", "env_file": "Mes données/vars"}
    repo.contract(runtime=runtime, worlds={"db": {"kind": "sqlite", "build": build}})
    repo.scenario(folder, instruction="Hello", solution=[], cases="../Mes données/rows.csv")
    assert [one.name for one in Workspace(repo.path, None).scenarios((), ())] == ["Mes données[1]"]
    with repo.project() as project, project.lease() as world:
        assert world.state("t") == [{"id": 1}]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["Orch.yaml"], "Orch.yaml: the contract's name is orch.yaml"),
        (["orch.yaml.txt"], "orch.yaml.txt: the contract's name is orch.yaml"),
        (["orch.yml", "Scenarios/a.yaml"], "Scenarios: scenarios are read from scenarios/"),
        (["orch.yml", "scenarios/a.yaml.txt"], "Rename it to a.yaml"),
    ],
)
def test_a_file_of_ours_under_nearly_its_name_is_not_passed_over(repo, names, cause):
    for name in names:
        repo.write(name, "version: 1")
    with pytest.raises(InputError, match=cause):
        Workspace(repo.path, None).scenarios((), ())
