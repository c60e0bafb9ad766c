"""The manual's checks that need a wait or a model, installed as an outside plugin."""

import re
import time

import pytest
from provider_support import desk, providing, says, with_agents
from support import ROOT, Repo

from orchestrator.plugin import Check
from orchestrator.registry import installed

# It answers at once, and then works off its queue, unless the job is one that it is stuck on.
SERVICE = """
    import json, os, sqlite3, sys, threading, time
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    def sql(script):
        with sqlite3.connect(os.environ["DB"], timeout=30) as db:
            db.executescript(script)

    def work():
        time.sleep(0.3)
        sql("BEGIN; INSERT INTO done SELECT * FROM jobs; DELETE FROM jobs; COMMIT")

    class Queue(BaseHTTPRequestHandler):
        def do_POST(self):
            job = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["job"]
            sql("INSERT INTO jobs VALUES ('%s')" % job)
            if job != "stuck":
                threading.Thread(target=work).start()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Queue).serve_forever()
"""
AGENTS = """
    import json, os, urllib.request

    def submit(job):
        body, headers = json.dumps({"job": job}).encode(), {"Content-Type": "application/json"}
        urllib.request.urlopen(urllib.request.Request(os.environ["QUEUE"] + "/jobs", body, headers))
        return "Queued."

    def right(message):
        return submit("mail")

    def wrong(message):
        return submit("stuck")
"""


@pytest.fixture(scope="module")
def with_plugin(tmp_path_factory):
    """The environment of an orch that has the plugin installed."""
    site = Repo(tmp_path_factory.mktemp("site"))
    manual = (ROOT / "docs/plugins.md").read_text("utf-8")
    site.write("orch_patient.py", re.search(r"(?s)```python\n(# orch_patient.py.*?)```", manual)[1])
    site.write("patient-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: patient\nVersion: 1.0\n")
    site.write("patient-1.0.dist-info/entry_points.txt", "[orch]\npatient = orch_patient\n")
    return {"PYTHONPATH": str(site.path)}


def verdicts(result):
    assert result.json["trials"], result.stderr
    return [(trial["verdict"], trial["code"]) for trial in result.json["trials"]]


def test_an_outside_check_waits_for_a_services_late_work(repo, with_plugin):
    repo.write("queue_service.py", SERVICE)
    tables = {"sql": "CREATE TABLE jobs (name); CREATE TABLE done (name)"}
    service = {
        "kind": "http_tool",
        "run": "python queue_service.py ${port}",
        "uses": ["db"],
        "env": {"QUEUE": "${url}"},
    }
    repo.contract(
        worlds={"db": {"kind": "sqlite", "build": [tables], "env": {"DB": "${path}"}}, "queue": service},
        tools={"submit": {"world": "queue", "http": "POST /jobs", "example": {"job": "mail"}}},
        probes={"waive": {"edge:*": "not the subject", "sequence:*": "not the subject"}},
    )
    repo.agents(AGENTS, "right", "wrong")
    solution = [{"call": "submit", "args": {"job": "mail"}}]
    repo.scenario(
        instruction="Mail it.",
        solution=solution,
        checks=[{"drains": "jobs", "seconds": 30}, {"same_as_solution": True}],
    )
    assert verdicts(repo.orch("run", "--json", "--agent", "right", env=with_plugin)) == [("passed", "passed")]
    assert verdicts(repo.orch("regrade", "--json", env=with_plugin)) == [("passed", "passed")]

    repo.edit("scenarios/lend.yaml", "seconds: 30", "seconds: 4")
    assert verdicts(repo.orch("regrade", "--json", env=with_plugin)) == [("unknown", "check_unknown")]
    stuck = repo.orch("run", "--json", "--agent", "wrong", env=with_plugin)
    assert verdicts(stuck) == [("failed", "check_failed")]
    assert re.fullmatch(r"drains jobs: jobs still had rows after [\d.]+s", stuck.json["trials"][0]["reason"])


def test_an_outside_check_asks_a_model_and_is_recorded_replayed_and_regraded(library, with_plugin, monkeypatch):
    def run(*args):
        return library.orch(*args, "--json", env=with_plugin)

    with_agents(library)
    library.contract(model={"judge": "linguist"})
    lend = library.read("scenarios/lend.yaml")
    library.scenario("lend", checks=[{"speaks_in": "English"}])
    library.scenario("lend-in-welsh", **lend, checks=[{"speaks_in": "Welsh"}])
    expected = [("passed", "passed"), ("failed", "check_failed")]
    with providing(monkeypatch, desk=desk, linguist=lambda body: says("English")):
        recorded = run("run", "lend", "lend-in-welsh", "--model", "record")
    assert verdicts(recorded) == expected
    assert [check["judged"] for check in recorded.json["trials"][0]["checks"]] == [False, False, True]
    assert verdicts(run("run", "lend", "lend-in-welsh", "--model", "replay")) == expected
    assert sorted(verdicts(run("regrade"))) == sorted(expected)
    assert verdicts(run("run", "lend", "--model", "scripted")) == [("unknown", "check_unknown")]


class Faulty(Check):
    key = "faulty"

    faulty: str

    def watch(self, aftermath):
        yield 0
        if self.faulty == "raises":
            raise KeyError("lost")

    def verify(self, evidence):
        if self.faulty == "asks":
            evidence.ask("Say yes.", "Well?")


class Asks(Check):
    key = "asks"
    reads_world = False
    needs_model = True

    asks: str

    def verify(self, evidence):
        evidence.ask("Say yes.", self.asks)


@pytest.fixture
def faulty_checks(monkeypatch):
    monkeypatch.setattr(installed(), "checks", {**installed().checks, "faulty": Faulty, "asks": Asks})


@pytest.mark.parametrize(("mistake", "cause"), [("raises", "KeyError: 'lost'"), ("asks", "needs_model")])
def test_a_mistake_in_a_check_that_waits_breaks_it_in_the_proof(library, faulty_checks, mistake, cause):
    library.scenario(checks=[{"faulty": mistake}])
    (proof,) = library.do("prove").scenarios
    assert (proof.proof, proof.code) == ("broken", "check_broken") and cause in proof.detail


def test_a_check_that_waits_cannot_pass_on_a_stale_readback_that_it_ignores(library, faulty_checks):
    library.scenario(checks=[{"faulty": "no"}, {"same_as_solution": True}])
    assert [trial.verdict for trial in library.do("run").trials] == ["passed"]
    assert [trial.verdict for trial in library.do("run", faults=["stale_readback"]).trials] == ["unknown"]


def test_the_wait_for_a_model_is_not_the_checks_time(library, faulty_checks, monkeypatch):
    def slow(body):
        time.sleep(1.5)
        return says("Yes.")

    library.contract(model={"judge": "slow"})
    library.scenario(checks=[{"asks": "Well?"}], limits={"check_time": "1s"})
    with providing(monkeypatch, slow=slow):
        assert [trial.reason for trial in library.do("run").trials] == [""]
