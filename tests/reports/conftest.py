import io
import shutil

import pytest
from support import FIXTURES, Repo

from orchestrator.plugin import Call
from orchestrator.records.results import Probe

MARKUP = (
    "<script>alert(1)</script> <img src=x> ]]> </details> ![i](http://a.test/i) [l](http://a.test) www.a.test @someone"
    " #1 | a \\| b \\\\| ` `` **b** $x$ \x1b[2J \x00 \ud800 \ufffe %0A [[ATTACHMENT|x]] ##[error]x"
    f"\n```\n````\n~~~\n{'`' * 300}\n\n# heading\r::error::forged\n::stop-commands::x\u2028::warning::x"
)
AGENTS = """
    import json, os, urllib.request
    from library import tools

    def asks(message):
        messages = [{"role": "system", "content": "Lend books."}, {"role": "user", "content": message}]
        offered = [{"type": "function", "function": {"name": "lend_book", "parameters": {"type": "object"}}}]
        while True:
            body = json.dumps({"model": "small", "messages": messages, "tools": offered}).encode()
            url = os.environ["OPENAI_BASE_URL"].rstrip("/") + "/chat/completions"
            answer = urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"}))
            messages.append(said := json.load(answer)["choices"][0]["message"])
            if not said.get("tool_calls"):
                return said["content"]
            for call in said["tool_calls"]:
                result = tools.lend_book(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})

    def errs(message):
        tools.lend_book(10, 1, 9)
        return "Lent."
"""


@pytest.fixture(scope="session")
def reported_run(tmp_path_factory):
    """The library and a run of it: `asks` a model and passes, `errs` fails, and the scenario `empty` is blocked."""
    library = Repo(shutil.copytree(FIXTURES / "library", tmp_path_factory.mktemp("reports") / "repo"))
    library.agents(AGENTS, "asks", "errs")
    check = "checks:\n  - {query: 'SELECT days FROM loans WHERE book_id = 10', equals: 7}\n"
    library.write("scenarios/lend.yaml", (library.path / "scenarios/lend.yaml").read_text() + check)
    library.scenario("empty", instruction="Hello.", solution=[{"reply": "Hello."}])
    report = library.do("run", agents=["asks", "errs"], trials=2, model="scripted")
    assert [trial.verdict for trial in report.trials] == ["passed", "passed", "failed", "failed"], report
    return library, report


@pytest.fixture
def run_report(reported_run):
    return reported_run[1].model_copy(deep=True)


@pytest.fixture
def marked_up(run_report):
    """That run, with markup wherever someone else's text can be."""
    report, trial = run_report, run_report.trials[-1]
    trial.scenario = trial.agent = trial.overlay = trial.reason = trial.log = report.error = MARKUP
    trial.messages = trial.replies = [MARKUP]
    trial.calls = [Call(MARKUP, {MARKUP: float("nan")}, "refused", detail=MARKUP), Call("f", {}, "ok", b"\xff")]
    trial.checks[0].name = trial.checks[0].detail = trial.checks[0].file = MARKUP
    report.scenarios[0].name = report.scenarios[0].detail = MARKUP
    report.agents[MARKUP] = agent = report.agents["errs"]
    agent.scenarios[MARKUP], report.comparisons[0].other = agent.scenarios["lend"], MARKUP
    for status in ("failed", "waived"):
        report.probes.append(Probe(id=MARKUP, suite="edge", status=status, detail=MARKUP, waiver=MARKUP))
    return report


@pytest.fixture
def written():
    def write(reporter, report):
        reporter(stream := io.StringIO()).finish(report)
        return stream.getvalue().encode().decode()

    return write
