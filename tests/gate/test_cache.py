import json


def test_a_passed_gate_is_reused_until_what_it_depends_on_changes(library):
    library.contract(tools={"find_book": "library.tools:find_book"})
    cache = library.path / ".orch/cache/gate.json"

    def is_reused():
        stored = json.loads(cache.read_text())
        stored["value"][0]["detail"] = "from the cache"
        cache.write_text(json.dumps(stored))
        return library.do("provision").probes[0].detail == "from the cache"

    assert library.do("provision").gate == "passed"
    library.scenario(tags=["new"])
    library.contract(agents={"other": "library.agent:run"})
    assert is_reused()
    library.edit("library/tools.py", "no such book", "no such title")
    assert not is_reused()
    library.edit("db/rows.sql", "Moss", "Ferns")
    assert not is_reused()
    library.contract(probes={"strict": True})
    assert not is_reused()


def test_a_failed_gate_is_not_cached_and_strict_fails_a_crash_on_a_wrong_type(library):
    library.edit("library/tools.py", "    found =", "    book_id + 1\n    found =")
    library.contract(tools={"find_book": "library.tools:find_book"}, probes={"strict": True})
    report = library.do("provision")
    assert [probe.id for probe in report.probes if probe.status == "failed"] == ["edge:find_book:wrong-type-book_id"]
    assert not (library.path / ".orch/cache/gate.json").exists()
