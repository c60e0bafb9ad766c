import io
import json

from provider_support import KEY, LEND, calls, providing, refuses, says, with_agents

from orchestrator.report.terminal import Terminal

SOLUTION = [{"call": "lend_book", "args": LEND}, {"reply": "Tides is yours."}]


def careful(body):
    last = body["messages"][-1]
    if last["role"] == "tool":
        return says("Tides is yours.")
    return calls("lend_book", LEND) if "member 1" in last["content"] else says("What is your number?")


def person(body):
    answers = {
        "willing": says("I am member 1. [END]"),
        "endless": says("Why do you ask?"),
        "mute": says(""),
        "refused": refuses(401),
    }
    return next(answer for brief, answer in answers.items() if f"You are {brief}" in body["messages"][0]["content"])


def judge(body):
    claim = body["messages"][0]["content"].split()[1]
    text = json.dumps({"reason": "It is plain.", "verdict": claim}) if claim != "rambling" else "Yes and no."
    return refuses(403) if claim == "refused" else (200, {"content": [{"type": "text", "text": f"```\n{text}\n```"}]})


def test_a_model_plays_the_user_and_its_faults_are_not_the_agents(library, monkeypatch):
    with_agents(library)
    library.contract(model={"user": "person"})
    (library.path / "scenarios/lend.yaml").unlink()
    for name in ("willing", "endless", "mute", "refused"):
        library.scenario(name, instruction="A book?", user=f"You are {name}.", solution=SOLUTION, limits={"turns": 3})
    with providing(monkeypatch, desk=careful, person=person):
        trials = {trial.scenario: trial for trial in library.trials("record")}
    verdicts = {name: trial.verdict for name, trial in trials.items()}
    assert verdicts == {"willing": "passed", "endless": "failed", "mute": "error", "refused": "error"}
    assert trials["willing"].messages == ["A book?", "I am member 1."]
    assert [turn.by for turn in trials["willing"].turns] == ["agent", "user", "agent", "agent"]
    assert trials["willing"].usage.calls == 3
    assert len(trials["endless"].messages) == len(trials["endless"].replies) == 3
    assert all("simulated user" in trials[name].reason for name in ("mute", "refused"))

    library.scenario("endless", user="You are tireless.")
    again = {trial.scenario: trial for trial in library.trials("replay")}
    assert (again["willing"].verdict, again["willing"].messages) == ("passed", trials["willing"].messages)
    assert again["endless"].verdict == "error" and "the user's request differs" in again["endless"].reason


def test_a_judge_is_labelled_and_never_outweighs_the_data(library, monkeypatch):
    def run(model):
        report = library.do("run", model=model)
        Terminal(screen := io.StringIO()).finish(report)
        return {trial.scenario: trial for trial in report.trials}, screen.getvalue()

    with_agents(library)
    library.contract(model={"judge": {"name": "claude-made-up"}})
    (library.path / "scenarios/lend.yaml").unlink()
    other = [{"call": "lend_book", "args": LEND | {"days": 3}}]
    for claim in ("yes", "no", "rambling", "refused"):
        library.scenario(claim, instruction="Tides?", solution=SOLUTION, checks=[{"judge": claim}])
    for claim in ("yes", "refused"):
        library.scenario(f"wrong-{claim}", instruction="Tides?", solution=other, checks=[{"judge": claim}])
    with providing(monkeypatch, **{"claude-made-up": judge}) as provider:
        trials, screen = run("record")
    verdicts = {"yes": "passed", "no": "failed", "rambling": "unknown", "refused": "unknown"}
    verdicts |= {"wrong-yes": "failed", "wrong-refused": "failed"}
    assert {name: trial.verdict for name, trial in trials.items()} == verdicts
    assert [check.judged for check in trials["yes"].checks] == [False, False, True]
    assert screen.count("1 check judged by a model") == 6 and "(judged) is unknown" in screen
    assert "1 check judged by a model" in library.orch("run", "yes", "--model", "replay").stdout
    _, headers, body = next(one for one in provider.requests if one[0] == "/v1/messages")
    assert headers["x-api-key"] == KEY[::-1] and "lend_book" in body["messages"][0]["content"]

    assert {name: trial.verdict for name, trial in run("replay")[0].items()} == verdicts | {"refused": "error"}
