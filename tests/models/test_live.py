import json
import socket
import threading
import time

from provider_support import KEY, desk, files_with, piece, providing, refuses, says, with_agents

CAREFUL = """
    def sorry(message, model):
        try:
            return run(message, model)
        except OSError:
            return "Sorry, I cannot do that."

    def eloquent(message, model):
        try:
            return run(message, model)
        except OSError:
            return ask("talker", [{"role": "user", "content": "Write an apology."}])["content"]

    def falls_back(message, model):
        try:
            return run(message, model)
        except OSError:
            history.clear()
            return run(message, "talker")

    def impatient(message, model):
        return ask(model, [{"role": "user", "content": message}], timeout=0.3)["content"]

    def streams(message, model, enough=None):
        text = ""
        for line in post({"model": model, "stream": True, "messages": [{"role": "user", "content": message}]}):
            if line.startswith(b"data: {"):
                text += json.loads(line[5:])["choices"][0]["delta"]["content"]
                if text == "first ":
                    ask("signal", [{"role": "user", "content": "I have the first piece."}])
                if enough and text.startswith(enough):
                    return enough
        return text
"""
SERVICE = """
    import json, os, sys
    from http.server import BaseHTTPRequestHandler, HTTPServer
    import trying

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write((trying.run("Lend it.") + os.environ["OPENAI_API_KEY"][::-1]).encode())

    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def talker(_):
    return says("Sorry, I cannot do that.")


def by_agent(library):
    return {trial.agent: trial for trial in library.trials("live")}


def test_the_real_key_reaches_the_provider_and_nothing_else(library, monkeypatch):
    telling = """
    def telling(message):
        try:
            ask("echo", [{"role": "user", "content": message}])
        except urllib.error.HTTPError as error:
            refusal = error.read().decode()
        # Backwards, which no redaction would find.
        return run(message) + (refusal + json.dumps(dict(os.environ)))[::-1]
    """
    with_agents(library, telling, telling=("telling", {}))
    library.contract(runtime={"pass_env": ["OPENAI_API_KEY"]})
    with providing(monkeypatch, echo=lambda _: refuses(400, f"no such field, says {KEY}")) as provider:
        result = library.orch("run", "--model", "record", "--json", env={"OPENAI_API_KEY": KEY + "\n"})
    [trial] = result.json["trials"]
    assert (result.returncode, trial["verdict"]) == (0, "passed")
    assert {headers["authorization"] for _, headers, _ in provider.requests} == {f"Bearer {KEY}"}
    seen = trial["reply"][::-1]
    assert "says orch-placeholder" in seen and '"OPENAI_API_KEY": "orch-placeholder"' in seen
    assert KEY not in seen + result.stdout + result.stderr
    assert files_with(library.path / "orch-recordings", "Tides is yours") and not files_with(library.path, KEY)

    assert (trial["usage"]["calls"], trial["usage"]["input_tokens"], trial["usage"]["output_tokens"]) == (3, 22, 6)
    assert trial["usage"]["seconds"] > 0 and all(turn["seconds"] > 0 for turn in trial["turns"])
    [story] = library.path.glob(".orch/runs/*/trajectories.jsonl")
    events = [json.loads(line)["event"] for line in story.read_text().splitlines()]
    assert events == ["user", "model", "model", "call", "result", "model", "reply", "grade"]


def test_an_agent_that_lives_in_a_service_gets_the_gateway_and_no_key(library, monkeypatch):
    with_agents(library)
    library.write("service.py", SERVICE)
    service = {"kind": "http_tool", "run": "python service.py ${port}", "uses": ["db"]}
    library.contract(
        runtime={"pass_env": ["OPENAI_API_KEY"]},
        worlds={**library.read("orch.yaml")["worlds"], "app": service},
        agents={"served": {"http": "POST /chat", "world": "app"}},
    )
    with providing(monkeypatch):
        [trial] = library.trials("live")
    assert (trial.verdict, trial.reply) == ("passed", "Tides is yours." + "orch-placeholder"[::-1]), trial.reason


def test_a_providers_failure_is_an_error_whatever_the_agent_makes_of_it(library, monkeypatch):
    over = threading.Event()
    models = {f"status{status}": lambda _, status=status: refuses(status) for status in (400, 401, 429, 500)}
    models |= {
        "unpaid": lambda _: refuses(400, "Your credit balance is too low"),
        "empty": lambda _: (200, {"choices": []}),
        "cut": lambda _: (200, [piece("Sorry")]),
        "silent": lambda _: over.wait(60) and talker(_),
    }
    agents = {name: ("run", {"model": name}) for name in ("status400", "status401", "unpaid", "empty")}
    agents |= {
        "sorry": ("sorry", {"model": "status429"}),
        "eloquent": ("eloquent", {"model": "status500"}),
        "falls_back": ("falls_back", {"model": "status500"}),
        "cut": ("streams", {"model": "cut"}),
        "impatient": ("impatient", {"model": "silent"}),
    }
    with_agents(library, CAREFUL, **agents)
    # The right answer is to do nothing, so an apology would pass.
    library.scenario(solution=[{"reply": "Sorry."}], checks=[{"reply": {"contains": "Sorry"}}])
    with providing(monkeypatch, talker=talker, **models):
        trials = by_agent(library)
        over.set()
    verdicts = {name: trial.verdict for name, trial in trials.items()}
    assert verdicts == {**dict.fromkeys(agents, "error"), "status400": "failed", "falls_back": "passed"}
    causes = {"status401": "401", "sorry": "429", "eloquent": "500", "cut": "broke off", "impatient": "gave up waiting"}
    assert [name for name, cause in causes.items() if cause not in trials[name].reason] == []


def test_a_provider_that_is_not_there_is_an_error(library, monkeypatch):
    with_agents(library)
    with providing(monkeypatch), socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", "http://{}:{}/v1".format(*deaf.getsockname()))
        [trial] = library.trials("live")
    assert trial.verdict == "error" and "127.0.0.1 gave no answer" in trial.reason


def test_a_stream_passes_as_it_comes_and_the_agent_may_leave_it(library, monkeypatch):
    heard, over = threading.Event(), threading.Event()

    def waiting():
        yield piece("first ")
        yield from (piece("second" if heard.wait(20) else "held back", "stop"), "data: [DONE]\n\n")

    def endless():
        while not over.wait(0.005):
            yield piece("a")

    with_agents(
        library,
        CAREFUL,
        whole=("streams", {"model": "waiting"}),
        leaves=("streams", {"model": "endless", "enough": "aa"}),
    )
    models = {"waiting": lambda _: (200, waiting()), "endless": lambda _: (200, endless())}
    with providing(monkeypatch, signal=lambda _: heard.set() or talker(_), **models):
        trials = by_agent(library)
        over.set()
    assert trials["whole"].reply == "first second" and "first second" in [turn.text for turn in trials["whole"].turns]
    assert (trials["leaves"].reply, trials["leaves"].verdict) == ("aa", "failed")
    assert [turn.text[:2] for turn in trials["leaves"].turns] == ["aa"] and trials["leaves"].usage.output_tokens


def test_a_stream_that_the_agent_leaves_is_recorded_as_far_as_it_came(library, monkeypatch):
    def endless():
        while True:
            time.sleep(0.05)
            yield piece("Welcome!")

    with_agents(library, CAREFUL, leaves=("streams", {"model": "endless", "enough": "Welcome!"}))
    with providing(monkeypatch, endless=lambda _: (200, endless())):
        library.trials("record")
    [trial] = library.trials("replay")
    assert (trial.verdict, trial.reply) == ("failed", "Welcome!"), trial.reason


def test_a_slow_provider_uses_up_model_time_and_that_is_an_error(library, monkeypatch):
    with_agents(library)
    library.scenario(limits={"model_time": "200ms"})
    with providing(monkeypatch, desk=lambda body: time.sleep(0.5) or desk(body)):
        [trial] = library.trials("live")
    assert trial.verdict == "error" and "limits.model_time" in trial.reason
