import pytest

LEND = {"name": "lend_book", "args": {"book_id": 12}, "result": {"loan": 7}}
FIND = {"name": "find_book", "args": {}, "result": {"id": 12}}
TOOLS = {"lend_book": {"schema": {}, "writes": True}, "find_book": {"schema": {}, "writes": False}}
WORLDS = {"db": {"kind": "sqlite", "build": [{"sql": "this would not build"}]}}


@pytest.mark.parametrize(
    ("tools", "calls", "verdict"),
    [
        (TOOLS, [FIND, LEND], "passed"),
        (TOOLS, [LEND, LEND], "failed"),
        (TOOLS, [{**LEND, "args": {"book_id": 13}}], "failed"),
        (TOOLS, [{**LEND, "result": {"ok": False}}], "failed"),
        (None, [], "failed"),
        (None, [FIND, LEND], "unknown"),
    ],
)
def test_without_checks_the_calls_are_held_against_the_solutions(desk, tools, calls, verdict):
    desk.contract(tools=tools, worlds=WORLDS, runtime={"interpreter": "no/such/python"})
    desk.server.answer = {"reply": "Lent.", "tool_calls": calls}
    assert desk.trial().verdict == verdict


@pytest.mark.parametrize(
    ("answer", "tool_events", "verdict"),
    [
        ({"reply": "No."}, None, "unknown"),
        ({"type": "ai", "content": "No.", "tool_calls": []}, None, "unknown"),
        ({"reply": "No."}, "misspelt", "unknown"),
        ({"reply": "No."}, True, "passed"),
        ({"reply": "No.", "tool_calls": []}, None, "passed"),
        ({"reply": "No.", "tool_calls": [LEND]}, None, "failed"),
    ],
)
def test_not_called_passes_only_if_a_call_would_have_shown(desk, answer, tool_events, verdict):
    desk.deploy(tool_events=tool_events)
    desk.scenario(solution=[{"reply": "No."}], checks=[{"not_called": "lend_book"}, {"reply": {"contains": "No"}}])
    desk.server.answer = answer
    assert desk.trial().verdict == verdict


@pytest.mark.parametrize(
    "keys",
    [
        {"setup": [{"sql": "SELECT 1"}]},
        {"checks": [{"inserted": "loans"}]},
        {"checks": [{"outcome": "loans"}]},
        {"checks": [{"same_as_solution": True}]},
        {"faults": [{"kind": "unavailable", "tool": "lend_book"}]},
        {"others": [{"after": "lend_book", "sql": "SELECT 1"}]},
        {"solution": [{"sql": "SELECT 1"}]},
        {"instruction": "Open ${db.path}"},
    ],
)
def test_a_scenario_that_needs_a_world_is_blocked_and_nothing_is_sent(desk, keys):
    desk.contract(worlds=WORLDS)
    desk.scenario(**keys)
    report = desk.do("run")
    assert (report.error, report.exit_status, desk.server.asked) == ("", 3, [])
    assert "needs a world" in report.scenarios[0].detail and "lend.yaml:" in report.scenarios[0].detail


@pytest.mark.parametrize(
    ("keys", "proof"),
    [
        ({}, "proved"),
        ({"checks": [{"not_called": "burn_book"}]}, "proved"),
        ({"checks": [{"not_called": "burn_book"}, {"same_as_solution": False}]}, "vacuous"),
        ({"checks": [{"called": "lend_book", "args": {"book_id": 13}}]}, "unsolvable"),
        ({"checks": [{"reply": {"contains": "Refused"}}]}, "unsolvable"),
        ({"user": "A reader"}, "not_ready"),
    ],
)
def test_scenarios_are_proved_without_tools(desk, keys, proof):
    desk.scenario(**keys)
    assert (desk.do("prove").scenarios[0].proof, desk.server.asked) == (proof, [])


@pytest.mark.parametrize(("found", "verdict"), [({"id": 12}, "passed"), ({"id": 13}, "failed"), ({}, "unknown")])
def test_a_saved_result_is_the_one_that_the_agent_reported(desk, found, verdict):
    desk.contract(tools=TOOLS)
    steps = [{"call": "find_book", "save": "book"}, {"call": "lend_book", "args": {"book_id": "${book.id}"}}]
    desk.scenario(solution=[*steps, {"reply": "Lent ${book.id}"}], checks=[{"reply": {"contains": "${book.id}"}}])
    desk.server.answer = {"reply": "Lent 12", "calls": [{**FIND, "result": found}, LEND]}
    assert desk.trial().verdict == verdict


def test_a_write_before_what_should_precede_it_fails_though_it_is_repeated(desk):
    desk.contract(tools=TOOLS)
    checks = [{"called": "lend_book", "after": "find_book"}, {"same_as_solution": False}]
    desk.scenario(solution=[{"call": "find_book"}, {"call": "lend_book"}], checks=checks)
    desk.server.answer = {"reply": "Lent.", "calls": [LEND, FIND, LEND]}
    assert "with no find_book before it" in desk.trial().reason


def test_a_status_is_unknown_without_a_result(desk):
    desk.scenario(checks=[{"called": "lend_book", "status": "ok"}])
    desk.server.answer = {"reply": "Lent.", "calls": [{"name": "lend_book"}]}
    assert desk.trial().verdict == "unknown"


def test_a_model_plays_the_user_and_judges_and_never_sees_the_token(desk, serve, monkeypatch):
    words = iter(["Yes, 12 [END]", '{"verdict": "no", "reason": "curt"}'])
    model = serve(lambda _: {"choices": [{"message": {"role": "assistant", "content": next(words)}}]})
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
    monkeypatch.setenv("DESK_TOKEN", "tok-4f9a77c1")
    desk.deploy(headers={"X-Key": "${env.DESK_TOKEN}"})
    desk.contract(model={"user": "small", "judge": "small", "mode": "replay"})
    desk.server.answer = lambda asked: {"reply": f"Lent. {asked.headers['X-Key']}", "calls": [LEND]}
    desk.scenario(user="A reader", checks=[{"called": "lend_book"}, {"judge": "It was polite"}])
    trial = desk.trial()
    assert (trial.messages, trial.verdict) == (["Lend me 12", "Yes, 12"], "failed") and "curt" in trial.reason
    assert ["<DESK_TOKEN>" in str(one.body) and "4f9a" not in str(one.body) for one in model.asked] == [True, True]


def test_a_token_that_reaches_a_judges_claim_through_a_saved_result_is_hidden(desk, serve, monkeypatch):
    model = serve(lambda _: {"choices": [{"message": {"role": "assistant", "content": "yes"}}]})
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
    monkeypatch.setenv("DESK_TOKEN", "tok-4f9a77c1")
    desk.deploy(headers={"X-Key": "${env.DESK_TOKEN}"})
    desk.contract(model={"judge": "small"})
    desk.server.answer = {"reply": "Lent.", "calls": [{**LEND, "result": {"link": "/loan?key=tok-4f9a77c1"}}]}
    solution = [{"call": "lend_book", "args": {"book_id": 12}, "save": "loan"}]
    desk.scenario(solution=solution, checks=[{"called": "lend_book"}, {"judge": "It gave ${loan.link}"}])
    assert desk.trial().verdict == "passed"
    (asked,) = model.asked
    assert "It gave /loan?key=<DESK_TOKEN>" in str(asked.body) and "4f9a" not in str(asked.body)


@pytest.mark.parametrize(
    ("calls", "checks"),
    [
        (["lend_book"], []),
        (["lend_book"], [{"called": "lend_book"}, {"not_called": "lend_book", "args": {"book_id": 13}}]),
        ([FIND, {"name": "lend_book", "args": {"book_id": 12}}], []),
    ],
)
def test_arguments_or_a_result_that_were_left_out_settle_nothing(desk, calls, checks):
    desk.contract(tools=None if checks else TOOLS)
    desk.scenario(checks=checks)
    desk.server.answer = {"reply": "Lent.", "calls": calls}
    assert desk.trial().verdict == "unknown"


@pytest.mark.parametrize("status", [401, 500])
def test_a_token_that_is_only_part_of_a_variable_is_hidden_in_a_complaint(desk, monkeypatch, status):
    monkeypatch.setenv("DESK_AUTH", "Bearer tok-4f9a77c1")
    monkeypatch.setenv("DESK_URL", f"{desk.server.url}/hook/4f9a77c1-0000-1111?key=4f9a0123456789abc")
    desk.deploy(http="${env.DESK_URL}", headers={"Authorization": "${env.DESK_AUTH}"})
    desk.server.answer = lambda asked: (status, {}, f"{asked.headers['Authorization'][7:]} may not {asked.path}")
    trial = desk.trial()
    assert "may not /hook/" in trial.reason and "4f9a" not in trial.model_dump_json()


@pytest.mark.parametrize(
    ("calls", "verdict"),
    [([LEND], "passed"), ([LEND, LEND], "unknown"), ([{**LEND, "args": {"book_id": 13}}], "unknown")],
)
def test_a_check_does_not_take_the_place_of_the_solutions_calls(desk, calls, verdict):
    desk.scenario(checks=[{"called": "lend_book"}])
    desk.server.answer = {"reply": "Lent.", "tool_calls": calls}
    assert desk.trial().verdict == verdict
