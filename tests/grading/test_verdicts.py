import pytest

LEND = {"call": "lend_book", "args": {"book_id": 10, "member_id": 1, "days": 7}}
PHONE = {"call": "set_phone", "args": {"member_id": 1, "phone": "9"}}
FIND = {"call": "find_book", "args": {"book_id": 10}}
HOLD = {"call": "hold", "args": {"days": 30}}
FILE = {"call": "file_note", "args": {"id": 77}}
NOTE = "INSERT INTO notes (body) VALUES ('a')"
PIN = "INSERT INTO notes (body) VALUES ('{}'), ('{}'); INSERT INTO pins VALUES ({}, 'door')"
RENAME = "UPDATE members SET name = 'X' WHERE id = 1"
RENEW = "UPDATE holds SET due = datetime('now', '90 days')"
RETITLE = "UPDATE holds SET title = 'Moss'"
TOUCH = f"{RETITLE}, due = datetime('now', '30 days'), made = strftime('%s')"
REBOOK = "DELETE FROM notes; INSERT INTO notes (body) VALUES ('{}')"
REPIN = "DELETE FROM pins WHERE place = '{}'; INSERT INTO pins VALUES (NULL, datetime('now'))"
BAN = "INSERT INTO bans VALUES ({})"
LENT = {"inserted": "loans"}
UNCOMPARED = {"same_as_solution": False}
CHECKS = """
def week(world, trial):
    assert [row["days"] for row in world.state("loans")] == [7, 7]
def polite(world, trial):
    return trial.reply == "done"
def fragile(world, trial):
    assert trial.calls
    1 / (trial.calls[0].args["days"] - 8)
"""


def sql(script):
    return "".join(f"\nsql({statement!r})" for statement in script.split(";"))


def case(does, verdict, words="", solution=(LEND,), **keys):
    return {"instruction": does, "solution": [*solution], **keys}, verdict, words


CASES = {
    "the same changes pass": case("lend()", "passed"),
    "a wrong value names the field": case("lend(8)", "failed", "days: expected 7, got 8"),
    "doing nothing fails": case("pass", "failed", "missing"),
    "a crash after the right work fails": case("lend(); 1 / 0", "failed", "ZeroDivisionError"),
    "too many calls fail": case("lend(); find_book(10)", "failed", "tool_calls", limits={"tool_calls": 1}),
    "a failed provider is an error": case("reply = {'error': 'overloaded'}", "error", "overloaded"),
    "another store is an error": case(
        "import shutil; os.environ['LIBRARY_DB'] = shutil.copy(os.environ['LIBRARY_DB'], 'own.db'); lend()",
        "error",
        "a different database",
    ),
    "a check that breaks is an error": case(
        "lend(8)", "error", "broken", checks=[{"python": "../checks.py:fragile"}, UNCOMPARED]
    ),
    "set-up is not the agents doing": case("lend()", "passed", setup=[{"sql": NOTE}]),
    "an alternative passes": case("set_phone(1, '9')", "passed", alternatives=[[PHONE]]),
    "two alternatives at once fail": case("lend(); set_phone(1, '9')", "failed", alternatives=[[PHONE]]),
    "a key that was skipped outside any call is in doubt": case(
        sql(f"{NOTE}; DELETE FROM notes; {NOTE}"), "unknown", "ignore: [notes.id]", [{"sql": NOTE}]
    ),
    "a chosen key is compared": case("file_note(78)", "failed", "id: expected 77, got 78", [FILE]),
    "a link follows its new row": case(sql(PIN.format("b", "a", 2)), "passed", "", [{"sql": PIN.format("a", "b", 1)}]),
    "a link to another row fails": case(sql(PIN.format("b", "a", 1)), "failed", "", [{"sql": PIN.format("a", "b", 1)}]),
    "uuids and clocks may differ": case("time.sleep(1.1); hold(30)", "passed", "", [HOLD]),
    "a wrong distance from now fails": case("hold(60)", "failed", "due: expected", [HOLD]),
    "a row that set-up keys by chance is known by content": case(
        "time.sleep(1.1)" + sql(RENEW), "passed", "", [{"sql": RENEW}], setup=[HOLD]
    ),
    "such a row is told from another by its distance from now": case(
        sql(f"{RETITLE} WHERE due > datetime('now', '45 days')"),
        "failed",
        solution=[{"sql": f"{RETITLE} WHERE due < datetime('now', '45 days')"}],
        setup=[HOLD, {"call": "hold", "args": {"days": 60}}],
    ),
    "a key inside a mapping is chosen too": case(
        "file_form({'id': 78})", "failed", "id: expected 77", [{"call": "file_form", "args": {"form": {"id": 77}}}]
    ),
    "a key that names another row is compared": case(sql(BAN.format(2)), "failed", "", [{"sql": BAN.format(1)}]),
    "a deleted row of today masks no date": case(
        sql(REBOOK.format("2031-01-03")),
        "failed",
        "body: expected",
        [{"sql": REBOOK.format("2031-01-02")}],
        setup=[{"rows": {"notes": [{"body": "${today}"}]}}],
    ),
    "a time that is written masks no row that is deleted": case(
        sql(REPIN.format("2020-01-02")),
        "failed",
        solution=[{"sql": REPIN.format("2020-01-01")}],
        setup=[{"rows": {"pins": [{"place": "2020-01-01"}, {"place": "2020-01-02"}]}}],
    ),
    "moving a time that set-up made is damage": case(
        sql(f"{RETITLE}; {RENEW}"), "failed", "due", [{"sql": RETITLE}], setup=[HOLD]
    ),
    "stamps that the solution was too quick to move are no damage": case(
        "time.sleep(1.1)" + sql(TOUCH),
        "passed",
        solution=[{"sql": TOUCH}],
        setup=[{"sql": "INSERT INTO holds VALUES ('a', 'Tides', datetime('now', '30 days'), strftime('%s'))"}],
        checks=[{"updated": "holds"}],
    ),
    "another type of argument is no other store": case(
        "renew('10')", "failed", "missing", [{"call": "renew", "args": {"days": 10}}]
    ),
    "an ignored table is free": case("lend()" + sql("INSERT INTO chat VALUES ('hi')"), "passed"),
    "an ignored column is free": case(sql(f"{NOTE}; UPDATE notes SET extra = 1"), "passed", "", [{"sql": NOTE}]),
    "an extra insert is damage": case("lend(); lend()", "failed", "more rows", checks=[LENT, UNCOMPARED]),
    "an extra delete is damage": case(
        "lend()" + sql("DELETE FROM books WHERE id = 12"), "failed", "Moss", checks=[LENT]
    ),
    "an extra column is damage": case(
        "set_phone(1, '9')" + sql(RENAME),
        "failed",
        "leaves name alone",
        [PHONE],
        checks=[{"updated": "members"}, UNCOMPARED],
    ),
    "dropping an empty table is damage": case("lend()" + sql("DROP TABLE spare"), "failed", "delete _schema"),
    "dropping a checked table is the agents fault": case(sql("DROP TABLE loans"), "failed", checks=[LENT]),
    "a conversation is checked by turn": case(
        ["find_book(10); reply = 'sure?'", "lend()"],
        "passed",
        solution=[FIND, {"reply": "sure?"}, LEND],
        checks=[{"not_called": "lend_book", "turn": 1}, {"reply": {"contains": "sure"}, "turn": 1}],
    ),
    "acting a turn early fails": case(
        ["lend()", "pass"],
        "failed",
        "turn 1",
        [{"reply": "sure?"}, LEND],
        checks=[{"not_called": "lend_book", "turn": 1}],
    ),
}
ALLOWED = {
    "table": ("notes", NOTE, RENAME),
    "column": ("members.name", RENAME, "UPDATE members SET phone = 1"),
    "where": ({"inserted": "notes", "where": {"body": "a"}}, NOTE, NOTE.replace("'a'", "'b'")),
    "count": ({"inserted": "notes", "count": 1}, NOTE, f"{NOTE}; {NOTE}"),
    "to": ({"updated": "members", "to": {"name": "X"}}, RENAME, RENAME.replace("X", "Y")),
    "deleted": ({"deleted": "books", "where": {"id": 12}}, "DELETE FROM books WHERE id = 12", "DELETE FROM books"),
}
for form, (rule, within, beyond) in ALLOWED.items():
    CASES[f"may_change by {form} allows"] = case("lend()" + sql(within), "passed", may_change=[rule])
    CASES[f"may_change by {form} has limits"] = case("lend()" + sql(beyond), "failed", may_change=[rule])

NEW_DAYS = "SELECT json_object('days', days) FROM loans WHERE book_id = 10"
TELLING = {
    "state": ({"state": {"loans.count": 2, "loans.book_id": [10, 11.0]}}, "pass"),
    "equals": ({"query": "SELECT sum(days) FROM loans", "equals": 14.0}, "lend(8)"),
    "json": ({"query": NEW_DAYS, "equals": {"days": 7}}, "lend(8)"),
    "rows": ({"query": "SELECT book_id, days FROM loans", "rows": [{"days": 7}, {"book_id": 11}]}, "lend(8)"),
    "inserted": ({"inserted": "loans", "where": {"book_id": 10, "days": 7}}, "lend(8); lend_book(12, 1, 7)"),
    "updated": ({"updated": "members", "where": {"id": 1}, "to": {"phone": "9"}}, "set_phone(2, '9')"),
    "deleted": ({"deleted": "books", "count": 1}, sql("DELETE FROM books")),
    "called": ({"called": "lend_book", "args": {"days": 7}, "count": 1}, "lend(); lend()"),
    "after": ({"called": "lend_book", "after": "find_book"}, "lend(); find_book(10)"),
    "not_called": ({"not_called": "hold"}, "hold(1)"),
    "reply": ({"reply": {"contains": "do", "matches": "ne$", "equals": "done"}}, "reply = 'undone'"),
    "assert": ({"python": "../checks.py:week"}, "lend(8)"),
    "false": ({"python": "../checks.py:polite"}, "reply = 'no'"),
    "goal": ({"goal": "lent"}, "pass"),
}
WEED = "DELETE FROM books WHERE id = 12"


@pytest.fixture(scope="module")
def report(stage):
    stage.write("checks.py", CHECKS)
    for name, (keys, _, _) in CASES.items():
        stage.scenario(name, **keys)
    solution = [FIND, LEND, PHONE, {"sql": WEED}, {"reply": "done"}]
    checks = [*({**check, "name": name} for name, (check, _) in TELLING.items()), {"same_as_solution": True}]
    right = "find_book(10); lend(); set_phone(1, '9')" + sql(WEED)
    stage.scenario("right", instruction=right, solution=solution, checks=checks)
    for name, (check, wrong) in TELLING.items():
        stage.scenario(f"wrong {name}", instruction=wrong, solution=solution, checks=[check, checks[-1]])
    report = stage.do("run")
    assert (report.error, report.gate) == ("", "passed")
    assert [one for one in report.scenarios if one.proof != "proved"] == []
    return report


def trial_of(report, name):
    return next(trial for trial in report.trials if trial.scenario == name)


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_blames_the_right_party(report, name):
    trial, (_, verdict, words) = trial_of(report, name), CASES[name]
    assert trial.verdict == verdict, trial.reason
    assert words in trial.reason


@pytest.mark.parametrize("name", TELLING)
def test_each_check_tells_a_right_agent_from_a_wrong_one(report, name):
    assert [one.status for one in trial_of(report, "right").checks if one.name == name] == ["passed"]
    assert trial_of(report, f"wrong {name}").checks[0].status == "failed"


def test_errors_are_counted_beside_the_rate_and_force_exit_4(report):
    assert (report.agents["run"].error, report.exit_status) == (3, 4)
