from contextlib import ExitStack

import pytest
from draft_support import act, draft, scripted, submit

from orchestrator import OrchError
from orchestrator.draft.stages.additions import Additions
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup

RARE = {"id": 40, "title": "Comets", "copies": 1}
LEND = {"call": "lend_book", "args": {"book_id": 40, "member_id": 1}}
TWICE = {"calls": [LEND, {**LEND, "expect": "refused"}], "state": {"loans.count": 2}}


@pytest.fixture
def no_books(library):
    library.edit("db/rows.sql", "INSERT INTO books", "-- ")
    library.edit("orch.yaml", "    example: {book_id: 12, member_id: 2}\n", "")
    return library


def test_rows_are_added_until_the_gate_passes_but_never_a_schema_a_tool_or_a_waiver(no_books, monkeypatch):
    no_books.write(
        "db/sqlite.sql",
        (no_books.path / "db/sqlite.sql").read_text()
        + ("CREATE TRIGGER tidy AFTER INSERT ON members WHEN NEW.id = 9 BEGIN DELETE FROM members WHERE id = 2; END;"),
    )
    source = {path: path.read_bytes() for path in no_books.path.rglob("*.*") if path.suffix in (".py", ".sql")}
    with scripted(
        monkeypatch,
        submit(tools={"find_book": "def find_book(book_id): return {}"}),
        submit(waive={"happy:*": "good enough"}),
        submit(rows={"fines": [{"id": 1}]}),
        submit(rows={"members": [{"id": 1, "name": "Another"}]}),
        submit(rows={"members": [{"id": 9, "name": "Ninth"}]}),
        submit(rows={"books": [RARE]}, goals={"ok": {"python": "library/agent.py:run"}}),
        submit(rows={"books": [RARE]}, goals={"ok": {"inserted": "fines"}}),
        submit(rows={"Books": [RARE]}, sequences={"last copy": {**TWICE, "state": {"loans.count": 5}}}),
        act("show_rows", table="books", where={"id": 40}),
        submit(
            sequences={"last copy": TWICE}, examples={"lend_book": LEND["args"]}, goals={"lent": {"inserted": "loans"}}
        ),
    ) as model:
        drafted = draft(no_books, "world")
    expected = [
        *("tools cannot be given", "never a schema, a tool or a waiver", "you cannot make one", "UNIQUE"),
        *("would change the repo's own", "outside the sandbox", "goals.ok", "sequence:declared:last copy", "Comets"),
        "The gate passes",
    ]
    assert [words for words, answer in zip(expected, model.answers, strict=True) if words not in answer] == []
    assert "happy:find_book:succeeds" in model.bodies[0]["messages"][1]["content"]
    report = no_books.do("provision")
    assert (drafted.status, report.gate, report.worlds["db"].tables) == (
        0,
        "passed",
        {"books": 1, "loans": 1, "members": 2},
    )
    assert source == {path: path.read_bytes() for path in source}
    assert "drafted by a model (drafter)" in drafted.changes[0].after


def test_a_correction_replaces_the_rows_that_were_written(no_books, monkeypatch):
    with scripted(
        monkeypatch, submit(rows={"books": [RARE]}), "Done.", submit(rows={"books": [{**RARE, "title": "Fog"}]})
    ) as model:
        draft(no_books, "world")
        draft(no_books, "world", say="Call it Fog.")
    assert [one["content"] for one in model.bodies[2]["messages"][-2:]] == ["Done.", "Call it Fog."]
    assert no_books.read("orch.yaml")["worlds"]["db"]["build"][2:] == [{"rows": {"books": [{**RARE, "title": "Fog"}]}}]


def test_a_defect_of_a_tool_keeps_the_draft_back_until_the_user_has_dealt_with_it(no_books, monkeypatch):
    no_books.edit("library/tools.py", '    _require_member(member_id)\n    sql("UPDATE', '    sql("UPDATE')
    with scripted(monkeypatch, submit(rows={"books": [RARE]})):
        drafted = draft(no_books, "world")
        assert (drafted.status, drafted.changes) == (3, [])
        assert "edge:set_phone:unknown-member_id" in drafted.error
    no_books.contract(probes={"waive": {"edge:set_phone:*": "the form checks it"}})
    assert draft(no_books, "world").status == 0  # with the model gone
    assert no_books.do("provision").worlds["db"].tables["books"] == 1


@pytest.mark.parametrize(
    ("old", "new", "seam"),
    [
        ("library.tools:set_phone", "library.tools:gone", "tools.set_phone: cannot be reached"),
        ("      - file: db/sqlite.sql\n      - file: db/rows.sql\n", "      - sql: SELECT 1\n", "worlds.db.build"),
    ],
)
def test_a_missing_seam_stops_it_by_name_before_the_model_is_asked(library, monkeypatch, old, new, seam):
    library.edit("orch.yaml", old, new)
    with scripted(monkeypatch) as model, pytest.raises(OrchError, match=seam) as stopped:
        draft(library, "world")
    assert (stopped.value.exit_status, model.bodies) == (3, [])


def test_a_table_is_filled_after_those_that_it_references_whichever_came_first(library):
    proposal = {"rows": {"loans": [], "members": []}, "examples": {}, "requires": {}, "sequences": {}, "goals": {}}
    with ExitStack() as stack:
        patch = Additions(Workspace(library.path, None).open(stack, ReporterGroup())).patch(proposal)
    assert [list(step["rows"]) for step in patch["worlds"]["db"]["build"].items] == [["members", "loans"]]


def test_a_tool_that_needs_another_host_is_named_without_advice_to_waive_it(library, monkeypatch):
    call = '    __import__("urllib.request").request.urlopen("http://sms.test/send")\n'
    library.edit("library/tools.py", '    _require_member(member_id)\n    sql("UPDATE', call + '    sql("UPDATE')
    with scripted(monkeypatch), pytest.raises(OrchError, match=r"tools\.set_phone: needs sms\.test") as stopped:
        draft(library, "world")
    assert "stand-in" in str(stopped.value)
    assert "waive" not in str(stopped.value)


def test_tools_that_use_another_store_stop_it_once_the_model_has_given_examples(library, monkeypatch):
    private_store = 'sqlite3.connect(":memory:", isolation_level=None)\n'
    for script in ("db/sqlite.sql", "db/rows.sql"):
        private_store += f"    connection.executescript({(library.path / script).read_text()!r})\n"
    library.edit("library/store.py", 'sqlite3.connect(os.environ["LIBRARY_DB"], isolation_level=None)\n', private_store)
    examples = submit(examples={"find_book": {"book_id": 12}})
    with scripted(monkeypatch, examples) as model, pytest.raises(OrchError, match=r"worlds\.db\.env: the world"):
        draft(library, "world")
    assert len(model.bodies) == 1
