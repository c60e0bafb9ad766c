import pytest

import orchestrator


def ops(world):
    return sorted((change.table, change.op) for change in world.changes())


def test_writes_show_as_net_changes_and_only_in_their_own_lease(library):
    with library.project() as project, project.lease() as world, project.lease() as other:
        world.put("members", {"id": 3, "name": "Third"})
        world.change("members", 3, {"phone": "555-0103"})
        world.change("books", "Moss", {"copies": 9}, key="title")
        world.drop("loans", 1)
        world.execute("UPDATE books SET copies = copies + ? WHERE id = 10", [1])
        world.execute("UPDATE books SET copies = copies - 1 WHERE id = 10")

        assert ops(world) == [("books", "update"), ("loans", "delete"), ("members", "insert")]
        (update,) = [change for change in world.changes() if change.op == "update"]
        assert (update.key, update.before["copies"], update.after["copies"]) == ({"id": 12}, 2, 9)
        assert world.state("members")[-1] == {"id": 3, "name": "Third", "phone": "555-0103"}
        assert ops(other) == []

        update.after.clear()
        assert [change.after["copies"] for change in world.changes() if change.op == "update"] == [9]


def test_a_call_sees_the_handles_writes_and_reports_its_own(library):
    with library.project() as project, project.lease() as world:
        assert world.call("lend_book", book_id=11, member_id=1).status == "refused"
        world.change("books", 11, {"copies": 2})
        call = world.call("lend_book", book_id=11, member_id=1)
        assert (call.status, call.result["lent"]) == ("ok", "Bridges")
        assert [change.table for change in call.changes] == ["loans"]
        assert world.call("burn_book").status == "refused"


def test_query_rows_are_read_by_name_or_position(library):
    with library.project() as project, project.lease() as world:
        (row,) = world.query("SELECT title, copies FROM books WHERE id = :id", {"id": 10})
    assert (row["title"], row[1], len(row), dict(row)) == ("Tides", 3, 2, {"title": "Tides", "copies": 3})


def test_each_misuse_has_its_own_error_and_changes_nothing(library):
    library.contract(limits={"state_rows": 2})
    with library.project() as project:
        with project.lease() as world:
            reader = world.read_only()
            for error, message, misuse in [
                (orchestrator.WorldReadOnly, "read-only", lambda: reader.put("members", {"name": "x"})),
                (orchestrator.WorldReadOnly, "read-only", lambda: reader["db"].execute("DELETE FROM loans")),
                (orchestrator.WorldReadOnly, "read-only", lambda: reader.call("find_book", book_id=10)),
                (orchestrator.WorldQueryRejected, "starts with DELETE", lambda: world.query("DELETE FROM loans")),
                (orchestrator.WorldQueryRejected, "Did you mean books", lambda: world.query("SELECT * FROM book")),
                (orchestrator.WorldReservedName, "_orch", lambda: world.put("_orch_notes", {"a": 1})),
                (orchestrator.WorldStateTooLarge, "state_rows is 2", lambda: world.state("books")),
                (orchestrator.WorldUsageError, "Did you mean phone", lambda: world.change("members", 1, {"fone": 1})),
                (orchestrator.WorldUsageError, "no row", lambda: world.drop("members", 99)),
                (orchestrator.WorldUsageError, "UNIQUE", lambda: world.put("members", {"id": 1, "name": "x"})),
                (orchestrator.WorldUsageError, "no world", lambda: world["other"]),
            ]:
                with pytest.raises(error, match=message):
                    misuse()
            assert world.count("books") == 3
            assert ops(world) == []
        with pytest.raises(orchestrator.WorldUsageError, match="lease has ended"):
            world.state("members")


def test_a_world_that_cannot_be_read_is_unavailable(library):
    library.edit(
        "library/tools.py", "def set_phone", 'def wreck():\n    open(DB, "w").write("x" * 999)\n\n\ndef set_phone'
    )
    library.edit("library/tools.py", "import sql\n", 'import os, sql\nDB = os.environ["LIBRARY_DB"]\n')
    library.contract(tools={"wreck": "library.tools:wreck"})
    with library.project() as project:
        with project.lease() as world:
            world.call("wreck")
            with pytest.raises(orchestrator.WorldUnavailable, match="not a database"):
                world.changes()
        with project.lease() as world:
            assert world.count("books") == 3


def test_reserved_and_ignored_names_never_show_as_changes(library):
    library.edit("orch.yaml", "    env:", "    ignore: [loans, members.phone]\n    env:")
    with library.project() as project, project.lease() as world:
        world.execute("CREATE TABLE _orch_x (a); INSERT INTO _orch_x VALUES (1); DELETE FROM loans")
        world.change("members", 1, {"phone": None})
        assert set(world.state()) == {"books", "loans", "members"}
        assert ops(world) == []


def test_each_world_of_a_lease_has_its_own_rows(library):
    worlds = library.read("orch.yaml")["worlds"]
    library.contract(worlds={**worlds, "log": {"kind": "sqlite", "build": [{"sql": "CREATE TABLE lines (text)"}]}})
    with library.project() as project, project.lease() as world:
        world["log"].put("lines", {"text": "hello"})
        assert [change.world for change in world.changes()] == ["log"]
        assert (ops(world["db"]), list(world["log"].state())) == ([], ["lines"])
