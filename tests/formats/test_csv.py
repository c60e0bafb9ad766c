"""Seeds and `files` worlds read a CSV alike."""

import pytest

from orch_kinds.files.formats import parse
from orchestrator.contract.sheets import read_sheet

PEOPLE = [{"id": "1", "name": "Ada"}, {"id": "2", "name": "Bo"}]
SAVED = [
    "id,name\n1,Ada\n2,Bo\n",
    "Report for,March\nid,name\n1,Ada\n2,Bo\n",
    "Report for,March 2026\r\nPrinted:,2026-04-01\r\n\r\nid,name\r\n1,Ada\r\n2,Bo\r\n",
    '"Staff, all"\n\nid;name\n1;Ada\n2;Bo\n',
    "sep=|\nStaff|\nid|name\n1|Ada\n2|Bo\n",
    "# exported, by hand\nid\tname\n1\tAda\n2\tBo\n",
    "```csv\nid,name\n1,Ada\n2,Bo\n```\n\n",
    "Staff\rid,name\r1,Ada\r2,Bo\r",
]


@pytest.mark.parametrize("text", SAVED)
def test_a_seed_and_a_files_world_find_the_same_rows(repo, text):
    sheet = read_sheet(repo.write("people.csv", text.encode()), ["id", "name"], 1 << 20)
    assert [dict(zip(sheet.header, cells, strict=True)) for _, cells in sheet.rows] == PEOPLE
    assert parse("people.csv", text.encode()).data == PEOPLE


@pytest.mark.parametrize("text", SAVED)
def test_a_files_world_writes_a_file_back_as_it_was(text):
    document = parse("people.csv", text.encode())
    assert document.text_of(document.data) == text


@pytest.mark.parametrize("line_end", ["\n", "\r", "\r\n"])
def test_a_line_break_in_a_cell_survives_a_write(line_end):
    rows = [{"id": "1", "name": "a\rb"}, {"id": "2", "name": "c\nd"}]
    text = parse("people.csv", f"id,name{line_end}".encode()).text_of(rows)
    assert parse("people.csv", text.encode()).data == rows


@pytest.mark.parametrize(
    "text",
    [
        "sku,title\nABC,Widget\n123,Gadget\n",
        "field,type\nid,integer\nname,text\n",
        "id,name\nnone,Unassigned\n1,Ada\n",
        "country,2020\nFrance,n/a\nSpain,3\n",
    ],
)
def test_a_row_of_data_is_not_taken_for_the_header(text):
    assert parse("a.csv", text.encode()).header == tuple(text.split("\n")[0].split(","))


def test_a_header_stays_when_the_rows_that_showed_it_are_gone(repo):
    repo.write("people.csv", SAVED[1])
    repo.contract(worlds={"disk": {"kind": "files", "paths": "people.csv"}})
    with repo.project() as project, project.lease() as world:
        world.drop("people", 1)
        world.drop("people", 2)
        assert world.state("people") == []


def test_a_header_with_a_line_break_in_a_cell_stays_after_a_write(repo):
    repo.write("stock.csv", 'id,"Unit\nprice",count,note\n1,5,2,red\n')
    repo.contract(worlds={"disk": {"kind": "files", "paths": "stock.csv"}})
    first = {"id": "1", "Unit\nprice": "5", "count": "2", "note": "red"}
    second = {"id": "2", "Unit\nprice": "6", "count": "1", "note": "blue"}
    with repo.project() as project, project.lease() as world:
        world.put("stock", second)
        assert world.state("stock") == [first, second]


def test_a_stray_quote_in_a_title_does_not_hide_the_header(repo):
    path = repo.write("people.csv", '"Staff\n"id","name"\n"1","Ada"\n')
    assert read_sheet(path, ["name"], 1 << 20).header == ["id", "name"]


@pytest.mark.parametrize(
    ("before", "after", "is_a_change"),
    [
        ("id,name\n1,Ada\n", "2,Bo\nid,name\n1,Ada\n", True),
        ("name\nAda\n", "Bo\nname\nAda\n", True),
        ("id,name\n1,Ada\n", "Staff\n# saved, by hand\nid,name\n1,Ada\n", False),
        ("Report for,March\nid,name\n1,Ada\n", "Report for,April\nid,name\n1,Ada\n", False),
    ],
)
def test_a_row_that_is_written_above_the_header_is_a_change(repo, before, after, is_a_change):
    repo.write("people.csv", before)
    repo.contract(worlds={"disk": {"kind": "files", "paths": "people.csv"}})
    with repo.project() as project, project.lease() as world:
        world.change("files", "people.csv", {"content": after})
        assert bool(world.changes()) == is_a_change
