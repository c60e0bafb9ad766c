"""Seed rows and env files, as people and spreadsheets save them."""

import gzip
from decimal import Decimal

import pytest

from orchestrator.contract.document import Place, read_yaml
from orchestrator.contract.load import read_env
from orchestrator.contract.seeds import seed_rows
from orchestrator.errors import InputError
from orchestrator.records.data import Column, Table

COLUMNS = {"id": "integer", "full_name": "text", "fee": "number", "joined": "date", "active": "boolean"}
MEMBERS = Table("members", tuple(Column(name, kind) for name, kind in COLUMNS.items()))
ROW = {"id": 1, "full_name": "Zoë", "fee": Decimal("1234.5"), "joined": "2024-01-25", "active": True}


def rows(repo, content, name="rows.csv"):
    repo.write(name, content)
    return seed_rows(MEMBERS, name, Place(repo.path / "orch.yaml"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "id,full_name,fee,joined,active\n1,Zoë,1234.5,2024-01-25,true",
        'Members, by id\r\n\r\nID,Full Name,Fee,Joined,Active,\r\n1.0,Zoë,"1,234.50",1/25/2024,TRUE,\r\n,,,,,\r\n',
        "sep=;\nid;full_name;fee;joined;active\n1;Zoë;1.234,5;25.01.2024;yes\n",
        "id\tfull_name\tfee\tjoined\tactive\r1\tZoë\t1234.5\t2024/1/25\t1\r",
        'id\tfull_name\tfee\tjoined\tactive\n="1"\tZoë\t1.234,5\t25-Jan-2024\tYes\n',
        'id,full_name,fee,joined,active\n1,Zoë,1234.5,"January 25, 2024",on',
    ],
)
def test_a_sheet_gives_the_same_rows_however_it_was_saved(repo, text, encoding):
    assert rows(repo, text.encode(encoding)) == [ROW]


def test_text_keeps_its_zeros_and_an_empty_cell_is_null(repo):
    assert rows(repo, "full_name,fee\n007,\n") == [{"full_name": "007", "fee": None}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Title\nid,ful_name\n1,a", r":2: members has no column ful_name. Did you mean full_name\?"),
        ("id,fee\n1,2\n\n2,5 kg", ":4: fee holds numbers"),
        ("id;fee\n1;1.234", ":2: 1.234 could be 1234 or a decimal"),
        ("id,joined\n1,03/04/2024", ":2: joined: '03/04/2024' is not a date that can be read one way only"),
        ("id,joined\n1,45316", ":2: joined: 45316 looks like a spreadsheet's day number"),
        ("id,full_name\n1,Lee, Ann", ":2: 'Ann' is under no header"),
        ('id,full_name\n1,"Lee\n2,Bo', ":2: not valid CSV"),
        ("id,fee\n1.23457E+15,1", ":2: .* a spreadsheet has rounded"),
        ("id,full_name\n1,#REF!", ":2: #REF! is what a failed formula leaves"),
        ("id,joined\n1,25-Jan-24", ":2: joined: '25-Jan-24' is not a date"),
        ("id,ID\n1,2", ":1: the header has ID twice"),
        ("", ":1: the file is empty"),
        (', ""', ":1: "),
    ],
)
def test_a_cell_that_cannot_be_read_one_way_is_refused_with_its_line(repo, text, cause):
    with pytest.raises(InputError, match="rows.csv" + cause):
        rows(repo, text)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.json", '[{"ID": 1, "full_name": 1.10}]'), ("a.jsonl", '\n{"ID": 1, "full_name": 1.10}\r\n')],
)
def test_json_rows_take_the_names_and_types_of_the_table(repo, name, text):
    assert rows(repo, text.encode("utf-8-sig"), name) == [{"id": 1, "full_name": "1.10"}]


def test_json_rows_may_be_gzipped_and_spell_dates_and_truth_as_a_sheet_does(repo):
    text = b'[{"joined": "03/04/2024", "active": "No"}, {"joined": "25/04/2024 2:05 pm"}, {"joined": "infinity"}]'
    assert rows(repo, gzip.compress(text), "a.JSON.gz") == [
        {"joined": "2024-04-03", "active": False},
        {"joined": "2024-04-25 14:05:00"},
        {"joined": "infinity"},
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[\n{"id" 1}]', ":2: not valid JSON"),
        ('{"id": 1}', "a list of rows"),
        ('[{"joined": "03/04/2024"}]', "not a date that can be read one way only"),
        ('[{"fee": "1,5"}]', "write 1,5 with no comma"),
        (f'[{{"id": {"[" * 60}{"]" * 60}}}]', "nested more than 50"),
    ],
)
def test_json_that_is_not_rows_is_refused(repo, text, cause):
    with pytest.raises(InputError, match=cause):
        rows(repo, text, "a.json")


def test_an_unknown_column_in_written_rows_has_its_own_line(repo):
    file = repo.write("orch.yaml", "- {id: 1}\n- {id: 2, fe: 3}\n")
    with pytest.raises(InputError, match=r"orch.yaml:2: members has no column fe. Did you mean fee\?"):
        seed_rows(MEMBERS, read_yaml(file), Place(file))


def test_an_env_file_is_taken_as_written(repo):
    file = repo.write(".env", '# note\r\nexport A=1\r\nB = "x y" # why\r\nC=${HOME}\r\nD=\r\n'.encode("utf-8-sig"))
    assert read_env(file) == {"A": "1", "B": "x y", "C": "${HOME}", "D": ""}


def test_a_bad_line_of_an_env_file_is_located(repo):
    with pytest.raises(InputError, match=r"\.env:3: not of the form NAME=value"):
        read_env(repo.write(".env", 'A=1\n\nB="open\n'))
