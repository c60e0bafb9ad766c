"""Canned answers in place of a third party."""

import re
import shutil

from support import ROOT, require

AGENTS = """
import json, os
from urllib.error import HTTPError
from urllib.request import Request, urlopen


def ask(path, body=None):
    try:
        return json.load(urlopen(Request(os.environ["SMS_URL"] + path, body and json.dumps(body).encode())))
    except HTTPError as error:
        return json.load(error)


def right(message):
    ask("/balance"), ask("/messages", {"to": "+15555550100", "text": "Your book is due."})
    return ask("/nowhere", {"a": 1})["error"]


def chatty(message):
    ask("/messages", {"to": "+15555550199", "text": "Hello."})
    return right(message)
"""


def test_the_manuals_stand_in_grades_what_was_sent_and_not_what_was_read(repo):
    blocks = re.findall(r"```yaml\n# (\S+)\n(.*?)```", (ROOT / "docs/services.md").read_text(), re.DOTALL)
    for name, text in blocks:
        repo.write(name, text)
    repo.agents(AGENTS, "right", "chatty")
    report = repo.do("run", agents=["right", "chatty"])
    trials = {trial.agent: trial for trial in report.trials}
    assert report.worlds["sms"].stand_in
    assert {name: trial.verdict for name, trial in trials.items()} == {"right": "passed", "chatty": "failed"}
    calls = [(call.tool, call.status, len(call.changes)) for call in trials["right"].calls]
    assert calls == [("get_balance", "ok", 0), ("send_sms", "ok", 1), ("post_nowhere", "refused", 0)]
    assert "has no answer for POST /nowhere" in trials["right"].reply


def test_answers_come_in_turn_and_the_most_exact_route_wins(repo):
    responses = {
        "GET /rates/{currency}": [{"status": 429}, {"json": {"rate": "${rate}"}}],
        "GET /rates/XXX": {"status": 404, "text": "unknown"},
        "GET /rates/{currency}?on=2020-01-01": {"json": {"rate": 1}},
    }
    repo.contract(
        vars={"rate": 1.5},
        worlds={"fx": {"kind": "http_tool", "responses": responses}},
        tools={"rate": {"world": "fx", "http": "GET /rates/{currency}"}},
    )
    with repo.project() as project:
        for _ in range(2):
            with project.lease() as world:
                asked = [{"currency": one} for one in ("EUR", "EUR", "a/b", "XXX")]
                results = [world.call("rate", **args).result for args in (*asked, {**asked[0], "on": "2020-01-01"})]
                assert results == [None, {"rate": 1.5}, {"rate": 1.5}, "unknown", {"rate": 1}]
                assert [(row["tool"], row["status"]) for row in world.state("requests")] == [
                    ("rate", status) for status in (429, 200, 200, 404, 200)
                ]
                assert world.changes() == []


def test_a_python_tool_that_only_reads_a_stand_in_is_bound_to_it_and_is_no_writer(repo):
    repo.write("asking.py", AGENTS + "\n\ndef balance():\n    return ask('/balance')\n")
    world = {"kind": "http_tool", "responses": {"GET /balance": {"json": {"left": 3}}}, "env": {"SMS_URL": "${url}"}}
    repo.contract(worlds={"sms": world}, tools={"balance": {"entry": "asking:balance", "writes": False}})
    assert [(one.id, one.detail) for one in repo.do("provision").probes if one.status != "passed"] == []


def test_a_hard_coded_address_reaches_the_stand_in(repo):
    require(shutil.which("bwrap"), "bubblewrap")
    source = (
        "from urllib.request import urlopen\n\ndef ask():\n    return urlopen('http://sms.test:8099/a').read().decode()"
    )
    repo.write("asking.py", source)
    world = {"kind": "http_tool", "responses": {"GET /a": {"text": "canned"}}, "listen": "sms.test:8099"}
    repo.contract(worlds={"sms": world}, tools={"ask": "asking:ask"})
    with repo.project() as project, project.lease() as world:
        assert world.call("ask").result == "canned"
        assert world.state("requests")[0]["headers"]["host"] == "sms.test:8099"
