DESK = """
import time

def load():
    return {"notes": {"n1": {"by": "ann"}}}

async def session(desk, user):
    pending = []
    yield {"user": user, "pending": pending}
    for by in pending:
        desk["notes"]["n2"] = {"by": by}

def sign(context):
    context["pending"].append(context["user"])
    return "signed"

def read(data):
    return data["notes"]

def right(message, context):
    return sign(context)

def stuck(message, data):
    data["notes"]["n1"]["by"] = "nobody"
    time.sleep(60)
"""


def test_a_shared_factory_commits_at_the_end_and_a_stopped_agents_writes_are_graded(repo):
    repo.write("desk.py", DESK)
    context, data = {"context": "desk:session"}, {"data": "world:desk"}
    repo.contract(
        vars={"user": "ann"},
        worlds={"desk": {"kind": "in_process", "entry": "desk:load"}},
        tools={"sign": {"entry": "desk:sign", "inject": context}, "read": {"entry": "desk:read", "inject": data}},
        agents={"right": {"entry": "desk:right", "inject": context}, "stuck": {"entry": "desk:stuck", "inject": data}},
    )
    repo.scenario(instruction="Sign.", vars={"user": "bo"}, solution=[{"call": "sign"}], limits={"time": "1s"})
    trials = repo.orch("run", "--json", "--agent", "right", "--agent", "stuck").json["trials"]
    assert {one["agent"]: (one["verdict"], [c["after"] for c in one["changes"]]) for one in trials} == {
        "right": ("passed", [{"id": "n2", "by": "bo"}]),
        "stuck": ("failed", [{"id": "n1", "by": "nobody"}]),
    }


def test_an_agent_with_no_store_is_gated_and_graded_by_its_calls_and_reply(repo):
    source = """
        def hours():
            return "nine to five"

        def asks(message):
            return hours()

        def guesses(message):
            return "nine to five"
    """
    repo.agents(source, "asks", "guesses")
    repo.contract(tools={"hours": "trying:hours"})
    checks = [{"called": "hours"}, {"reply": {"contains": "nine"}}]
    repo.scenario(instruction="When?", solution=[{"call": "hours"}, {"reply": "From nine."}], checks=checks)
    report = repo.orch("run", "--json", "--agent", "asks", "--agent", "guesses").json
    assert report["gate"] == "passed"
    assert {one["agent"]: one["verdict"] for one in report["trials"]} == {"asks": "passed", "guesses": "failed"}
