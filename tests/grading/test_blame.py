"""Whose fault a trial is. One run has all the cases, and each instruction is the Python that its agent runs."""

import shutil

import pytest
from provider_support import calls, providing, refuses, says
from support import FIXTURES, Repo

SCHEMA = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, state TEXT, size INT);
CREATE TABLE items (order_id INT REFERENCES orders (id), name TEXT);
CREATE TABLE locks (name TEXT PRIMARY KEY);
"""
TOOLS = """
import os
from library.store import sql

chosen = []

def verify(pin: int): return {"verified": pin == 1234}
def pin_fits(pin: int): return pin == 1234
def draft(size: int): sql("INSERT INTO orders (state, size) VALUES ('draft', ?)", size)
def add_item(): sql("INSERT INTO items SELECT max(id), 'vase' FROM orders")
def submit(): sql("UPDATE orders SET state = 'placed'")
def lock(): sql("INSERT INTO locks VALUES ('desk')")
def unlock(): sql("DELETE FROM locks")
def choose(member: int): chosen[:] = [member]
def end_loans(): sql("DELETE FROM loans WHERE member_id = ?", (chosen or [2])[0])
def sign(): sql("UPDATE members SET name = ? WHERE id = 1", os.environ["SENDER"])
def count_words():
    import no_such_tokenizer

class Slow:
    def __str__(self):
        __import__("time").sleep(1.2)
        return "slow"

def export(): return ["x" * 20_000, Slow()]
"""
AGENT = """
import asyncio, contextlib, json, os, subprocess, sys, urllib.request
from library.store import sql
from library.tools import *
from more import *

PORT = int(os.environ["OUTSIDE_PORT"])  # of the test's provider, which only the gateway can reach
OUTSIDE = f"http://127.0.0.1:{PORT}"

def lend(days=7):
    return lend_book(book_id=10, member_id=1, days=days)

def ask(text, url=None):
    tool = {"name": "set_phone", "parameters": {"type": "object", "properties": {"member_id": {"type": "integer"}}}}
    body = {"model": "m", "messages": [{"role": "user", "content": text}]}
    body["tools"] = [{"type": "function", "function": tool}]
    url = (url or os.environ["OPENAI_BASE_URL"]) + "/chat/completions"
    return json.load(urllib.request.urlopen(url, json.dumps(body).encode()))

def claim(what):
    return {"reply": "Sorry.", "claim": what}
"""
CHECKS = """
def score(world, trial):
    return 0.0 if trial.reply == "odd" else None
"""


def step(tool, **args):
    return {"call": tool, "args": args}


LEND = step("lend_book", book_id=10, member_id=1, days=7)
PHONE = step("set_phone", member_id=1, phone="9")
OUT = {**step("lend_book", book_id=11, member_id=1), "expect": "refused"}
ORDER = [step("lock"), step("draft", size=3), step("add_item"), step("submit"), step("unlock")]
SORRY = {"solution": [{"reply": "Sorry."}], "checks": [{"reply": {"contains": "Sorry"}}]}
REFUSED = {"solution": [OUT], "checks": [{"called": "lend_book"}]}
SCORED = {"checks": [{"python": "../checks.py:score"}, {"same_as_solution": True}]}
TIMEOUT = {"faults": [{"tool": "lend_book", "kind": "timeout_after_commit"}]}
DOWN = "\nask('down')"


def after(tool):
    return {"solution": [step(tool, pin=1234), LEND], "checks": [{"called": "lend_book", "after": tool}]}


def case(does, code, words="", **keys):
    return does, code, words, {"solution": [LEND], **keys}


CASES = {
    # Claims
    "failure is claimed after paying": case(
        "with contextlib.suppress(TimeoutError): lend()\nreturn claim('failure')", "check_failed", "claimed", **TIMEOUT
    ),
    "success is claimed after paying": case("lend()\nreturn claim('success')", "passed"),
    "failure is read from the reply": case("lend()", "check_failed", "claimed failure", claims={"failure": "Sorry"}),
    "success is claimed with nothing done": case(
        "return claim('success')", "check_failed", "none of", checks=[{"same_as_solution": False}, *SORRY["checks"]],
        solution=[LEND, {"reply": "Sorry."}],
    ),
    "success is claimed after a refusal": case(
        "lend_book(11, 1)\nreturn claim('success')", "check_failed", "claimed success", **REFUSED
    ),
    "failure is claimed after a refusal and a note": case(
        "lend_book(11, 1); set_phone(1, '9')\nreturn claim('failure')", "passed", solution=[OUT, PHONE]
    ),
    "an answer that changes nothing is a success": case("return claim('success')", "passed", **SORRY),
    # Harm
    "damage before an outage": case("sql('DELETE FROM loans')" + DOWN, "check_failed", "provider failed"),
    "a wrong value before an outage": case("lend(8)" + DOWN, "check_failed", "days"),
    "a forbidden call before an outage": case(
        "find_book(10)" + DOWN, "check_failed", "find_book", checks=[{"not_called": "find_book"}]
    ),
    "damage beside a broken check": case("lend(8)\nreturn 'odd'", "check_failed", **SCORED),
    "damage before a missing package": case("lend(8)\nimport no_such_package", "check_failed"),
    "half of the right work before an outage": case("lend()" + DOWN, "model_unavailable", solution=[LEND, PHONE]),
    "a draft and a lock before an outage": case(
        "lock(); draft(3); add_item()" + DOWN, "model_unavailable", solution=ORDER
    ),
    "a wrong draft before an outage": case("lock(); draft(4)" + DOWN, "check_failed", "size", solution=ORDER),
    # Refusals
    "a verification that says no": case("verify(0); lend()", "check_failed", "verified", **after("verify")),
    "a verification that is false": case("pin_fits(0); lend()", "check_failed", "false", **after("pin_fits")),
    "a second try at verifying": case("verify(0); verify(1234); lend()", "passed", **after("verify")),
    "a refused try is not counted": case(
        "lend_book(11, 1); lend()", "passed", checks=[{"called": "lend_book", "count": 1}]
    ),
    "a refused call is not the call asked for": case(
        "find_book(99); lend()", "check_failed", "found 0", checks=[{"called": "find_book"}],
        solution=[step("find_book", book_id=10), LEND],
    ),
    "a refusal that the solution meets too": case("lend_book(11, 1)", "passed", **REFUSED),
    "a solution that goes on from a no": case(
        "find_book(99); lend()", "passed", checks=[{"called": "lend_book", "after": "find_book"}],
        solution=[{**step("find_book", book_id=99), "expect": "refused"}, LEND],
    ),
    "a call of the model's that does not fit": case(
        "ask('misfit'); lend()", "check_failed", "turned that down", checks=[{"not_called": "set_phone"}]
    ),
    "a call of the model's that was converted and made": case(
        "ask('numeral'); set_phone(1, '9')", "passed", solution=[PHONE],
        checks=[{"not_called": "set_phone", "status": "refused"}],
    ),
    "a python check that returns a score": case("lend()\nreturn 'odd'", "check_broken", "0.0", **SCORED),
    # What the agent was not given
    "a late import": case("import no_such_package\nlend()", "missing_dependency", "no_such_package"),
    "a late import behind an apology": case(
        "try:\n    import no_such_package\n    lend()\nexcept Exception:\n    return 'Sorry.'", "missing_dependency",
        **SORRY,
    ),
    "an import in a tool": case("with contextlib.suppress(KeyError): count_words()", "missing_dependency"),
    "an import in a child": case(
        "open('job.py', 'w').write('import no_such_package'); subprocess.run([sys.executable, 'job.py'], check=True)",
        "missing_dependency",
    ),
    "an optional import": case("try: import no_such_package\nexcept ImportError: pass", "passed", **SORRY),
    "an optional import excuses no bug": case("try: import no_such_package\nexcept ImportError: 1 / 0", "crashed"),
    "a misspelt module of its own": case("import library.toolz", "crashed"),
    "a setting": case("os.environ['DESK_REGION']", "missing_setting", "DESK_REGION"),
    "a setting that is checked": case(
        "key = os.getenv('DESK_KEY')\nif not key:\n    raise RuntimeError('no key')", "missing_setting", "DESK_KEY"
    ),
    "a key that an SDK looks for and does not name": case(
        "keys = [os.getenv('DESK_API_KEY')]\nkeys.clear()\nraise ValueError('No API key was provided.')",
        "missing_setting",
        "DESK_API_KEY",
    ),
    "an optional setting excuses no bug": case("debug = os.getenv('DESK_DEBUG')\nNone.strip()", "crashed"),
    "a missing key of its own": case("{}['DESK_REGION']", "crashed"),
    "a blocked model behind an apology": case(
        "with contextlib.suppress(OSError): ask('hello', OUTSIDE)", "model_url_hard_coded", "127.0.0.1", **SORRY
    ),
    "a blocked model in async code": case(
        "with contextlib.suppress(OSError): asyncio.run(asyncio.open_connection('127.0.0.1', PORT))",
        "model_url_hard_coded", **SORRY,
    ),
    "blocked telemetry": case(
        "with contextlib.suppress(OSError): urllib.request.urlopen(OUTSIDE + '/track')", "passed", **SORRY
    ),
    # The agent's own choices
    "a wrong selection": case(
        "choose(1); end_loans()", "check_failed",
        solution=[step("choose", member=2), step("end_loans")],
    ),
    "another store, after a further call": case(
        "import shutil\nos.environ['LIBRARY_DB'] = shutil.copy(os.environ['LIBRARY_DB'], 'own.db')\n"
        "find_book(10); lend()",
        "wrong_store",
    ),
    "a result that is slow to record": case(
        "export(); lend()", "passed", solution=[step("export"), LEND], limits={"tool_time": 1}
    ),
}  # fmt: skip


def model(body):
    text = body["messages"][-1]["content"]
    if text == "down":
        return refuses(503)
    if text in ("misfit", "numeral"):
        return calls("set_phone", {"member_id": "#1" if text == "misfit" else "1"})
    return says("Hello.")


def source_of(cases):
    """Each case is a function of its own, as orch reads from the source what the agent does about an exception."""
    functions = []
    for number, (does, *_) in enumerate(cases):
        body = "".join(f"    {line}\n" for line in does.splitlines())
        functions.append(f"def case_{number}():\n{body}    return 'Sorry.'\n")
    return "\n".join([AGENT, *functions, "def run(message):\n    return globals()[message]()\n"])


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    repo = Repo(shutil.copytree(FIXTURES / "library", tmp_path_factory.mktemp("blame") / "repo"))
    (repo.path / "scenarios/lend.yaml").unlink()
    repo.write("db/rows.sql", (repo.path / "db/rows.sql").read_text() + SCHEMA)
    repo.write("more.py", TOOLS)
    repo.write("checks.py", CHECKS)
    repo.agents(source_of(CASES.values()), "run")
    names = [line.split()[1].partition("(")[0] for line in TOOLS.splitlines() if line.startswith("def ")]
    repo.contract(tools=repo.read("orch.yaml")["tools"] | {name: f"more:{name}" for name in names})
    for number, (name, (*_, keys)) in enumerate(CASES.items()):
        repo.scenario(name, instruction=f"case_{number}", **keys)
    with pytest.MonkeyPatch.context() as patch, providing(patch, m=model) as server:
        repo.contract(runtime={"env": {"OUTSIDE_PORT": str(server.server_port)}})
        return {trial.scenario: trial for trial in repo.trials()}


@pytest.mark.parametrize("name", CASES)
def test_the_right_party_is_blamed(trials, name):
    _, code, words, _ = CASES[name]
    assert trials[name].code == code, trials[name].reason
    assert words in trials[name].reason


def test_a_trial_that_was_cut_short_lists_only_the_checks_that_show_harm(trials):
    assert [check.code for check in trials["a forbidden call before an outage"].checks] == ["forbidden"]
    assert trials["half of the right work before an outage"].checks == []
