SCHEMA = {"type": "object", "properties": {"book_id": {"type": "integer"}}}


def test_a_tool_that_is_only_declared_fails_its_reach_probe_which_names_the_seam(library):
    library.contract(tools={**library.read("orch.yaml")["tools"], "reserve": {"schema": SCHEMA}})
    report = library.do("provision")
    (failed,) = [probe for probe in report.probes if probe.status == "failed"]
    assert (failed.id, report.exit_status) == ("happy:reserve:reach", 3)
    assert "`entry: module:function`" in failed.detail and "`world: NAME`" in failed.detail


def test_a_tool_with_neither_a_schema_nor_a_way_in_is_a_mistake(repo):
    repo.contract(tools={"reserve": {"writes": True}})
    assert "exactly one of entry, from, dispatch, world" in repo.do("provision").error
