"""An encoding is named by the user or by the file itself, and is never guessed."""

import codecs

import pytest
from discovery_support import found
from pg_support import postgres_world

from orchestrator.errors import BuildError, InputError
from orchestrator.formats.text import reading_as
from orchestrator.plugin import WorldUsageError, encoding_of, read_text
from orchestrator.project.workspace import Workspace

NAME = "Işıl Doğan"
TABLE = "CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT);"
SHEET = f"id,name\r\n1,{NAME}\r\n".encode("cp1254")
SCRIPT = f"-- people\nINSERT INTO people VALUES (1, '{NAME}');\n".encode("cp1254")
STEPS = [{"rows": {"people": "people.csv"}}, {"file": "people.sql"}]
READ = "def read(path: str):\n    return open(path, 'rb').read().hex()\n"


def names(repo):
    with repo.project() as project, project.lease() as world:
        return [row["name"] for row in world.state("people")]


def build_with(repo, step):
    repo.write("people.csv", SHEET)
    repo.write("people.sql", SCRIPT)
    repo.contract(worlds={"db": {"kind": "sqlite", "build": [{"sql": TABLE}, step]}})
    return repo


def scenarios(repo, cases):
    repo.contract()
    repo.write("scenarios/people.csv", SHEET)
    repo.scenario("greet", instruction="I am ${name}", solution=[], cases=cases)
    return [scenario.name for scenario in Workspace(repo.path, None).scenarios((), ())]


@pytest.mark.parametrize("step", STEPS)
def test_a_step_asks_for_the_encoding_with_the_line_to_add(repo, step):
    message = r"people\.\w+:2: not UTF-8 text.* on the step at .*orch\.yaml:\d+, as in:  encoding: windows-1252"
    with pytest.raises(BuildError, match=message):
        names(build_with(repo, step))


@pytest.mark.parametrize("step", STEPS)
def test_a_step_reads_the_named_encoding_and_another_name_rebuilds_the_baseline(repo, step):
    assert names(build_with(repo, {**step, "encoding": "windows-1252"})) == ["Iþýl Doðan"]
    assert names(build_with(repo, {**step, "encoding": "windows-1254"})) == [NAME]


def test_a_named_encoding_that_does_not_fit_is_an_error(repo):
    with pytest.raises(BuildError, match=r"people\.csv:2: not ASCII text\. Correct the encoding on the step"):
        names(build_with(repo, {**STEPS[0], "encoding": "ascii"}))


@pytest.mark.parametrize("encoding", ["turkish", "rot13", "base64", "idna", ""])
def test_an_unknown_encoding_is_refused_with_its_place(repo, encoding):
    with pytest.raises(InputError, match=rf"orch\.yaml:\d+: .*{encoding} is not an encoding"):
        names(build_with(repo, {**STEPS[0], "encoding": encoding}))


def test_only_steps_that_read_files_take_an_encoding(repo):
    with pytest.raises(InputError, match="encoding goes with file or rows, not with sql"):
        names(build_with(repo, {"sql": "SELECT 1", "encoding": "latin-1"}))


def test_a_file_that_a_postgres_script_includes_has_the_steps_encoding(repo):
    repo.write("people.sql", SCRIPT)
    postgres_world(repo, f"{TABLE}\n\\i people.sql\n", build=[{"file": "world.sql", "encoding": "windows-1254"}])
    assert names(repo) == [NAME]


@pytest.mark.parametrize(
    "content", [NAME.encode("utf-8-sig"), NAME.encode("utf-16"), f"SET client_encoding = 'UTF8';{NAME}".encode()]
)
def test_what_a_file_declares_outranks_the_named_encoding(repo, content):
    with reading_as("windows-1252"):
        assert read_text(repo.write("a.sql", content)).endswith(NAME)


@pytest.mark.parametrize("named", [None, "utf-8"])
def test_a_dump_that_was_converted_and_still_declares_its_code_page_is_refused(repo, named):
    dump = repo.write("a.sql", "SET client_encoding = 'LATIN1';\nSELECT 'é';".encode())
    with reading_as(named), pytest.raises(InputError, match=r"a\.sql: .* change that statement to 'UTF8'"):
        read_text(dump)
    with reading_as("latin1"):
        assert read_text(dump).endswith("'Ã©';")


def test_encoding_of_does_not_guess():
    assert encoding_of(SHEET) is None
    assert encoding_of(NAME.encode("utf-16")) == "utf-16"
    with reading_as("windows-1254"):
        assert encoding_of(SHEET) == "cp1254"
    assert encoding_of(SHEET) is None


def test_cases_are_read_in_the_named_encoding(repo):
    assert scenarios(repo, {"file": "people.csv", "encoding": "windows-1254"}) == [f"greet[{NAME}]"]


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ("people.csv", r"people\.csv:2: not UTF-8 .*  cases: {file: people\.csv, encoding: windows-1252}"),
        ({"file": "people.csv", "encoding": "turkish"}, r"greet\.yaml:\d+: encoding: turkish is not an encoding"),
        ({"file": "people.csv", "charset": "latin5"}, r"greet\.yaml:\d+: cases has no key charset"),
    ],
)
def test_cases_in_an_unnamed_or_unknown_encoding_are_refused(repo, cases, message):
    with pytest.raises(InputError, match=message):
        scenarios(repo, cases)


def files_world(repo, content, **options):
    repo.write("tools.py", READ)
    repo.write("data/people.csv", content)
    repo.contract(worlds={"disk": {"kind": "files", "paths": ["data"], **options}}, tools={"read": "tools:read"})
    return repo


def test_a_files_world_asks_for_the_encoding_rather_than_lose_a_table(repo):
    with pytest.raises(BuildError, match=r"data/people\.csv:2: .*  encoding: {data/people\.csv: windows-1252}"):
        names(files_world(repo, SHEET))


@pytest.mark.parametrize("encoding", ["windows-1254", {"data/*.csv": "windows-1254"}])
def test_a_files_world_reads_and_writes_the_named_encoding(repo, encoding):
    with files_world(repo, SHEET, encoding=encoding).project() as project, project.lease() as world:
        world.put("people", {"id": 2, "name": "Şule"})
        assert [row["name"] for row in world.state("people")] == [NAME, "Şule"]
        assert world.call("read", path="data/people.csv").result == (SHEET + b"2,\xdeule\r\n").hex()
        with pytest.raises(WorldUsageError, match="'Ж' cannot be written in windows-1254"):
            world.put("people", {"id": 3, "name": "Ж"})


def test_a_files_world_keeps_a_files_byte_order(repo):
    content = codecs.BOM_UTF16_BE + "id,name\r1,Ada\r".encode("utf-16-be")
    with files_world(repo, content).project() as project, project.lease() as world:
        world.put("people", {"id": 2, "name": "Bo"})
        assert world.call("read", path="data/people.csv").result == (content + "2,Bo\r".encode("utf-16-be")).hex()


def test_discovery_proposes_a_script_that_is_not_unicode_and_names_no_encoding(repo):
    tool = """
        import os, sqlite3
        from langchain_core.tools import tool

        @tool
        def add(name: str):
            sqlite3.connect(os.environ["DB"]).execute("INSERT INTO people (name) VALUES (?)", [name])
    """
    draft = found(repo, {"app.py": tool, "schema.sql": TABLE, "seed.sql": SCRIPT})
    (world,) = draft.get("worlds").values()
    assert world["build"] == [{"file": "schema.sql"}, {"file": "seed.sql"}]


def test_the_error_says_that_a_steps_encoding_holds_for_its_other_files_too(repo):
    repo.write("more.sql", "INSERT INTO people (name) VALUES ('Jörg');")
    with pytest.raises(BuildError, match="give any that are UTF-8 a step of their own"):
        names(build_with(repo, {"file": "*.sql"}))
