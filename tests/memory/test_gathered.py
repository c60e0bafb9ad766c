def test_collections_in_several_modules_make_one_world_and_a_rows_step_can_fill_an_empty_one(repo):
    repo.write("people.py", "PEOPLE = {'p1': {'active': 1}}\n")
    repo.write(
        "desk.py",
        """
        import people
        NOTES = []

        def tidy():
            global NOTES
            NOTES = NOTES[1:]
            people.PEOPLE["p1"]["active"] = True
        """,
    )
    entry = {"people": "people:PEOPLE", "notes": "desk:NOTES"}
    state = {"kind": "in_process", "entry": entry, "build": [{"rows": {"notes": [{"text": "old"}]}}]}
    repo.contract(worlds={"state": state}, tools={"tidy": "desk:tidy"})
    with repo.project() as project:
        for _ in range(2):
            with project.lease() as world:
                assert {(c.table, c.op) for c in world.call("tidy").changes} == {
                    ("notes", "delete"),
                    ("people", "update"),
                }
