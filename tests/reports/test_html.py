"""The page, in a real browser."""

import re
import shutil
import subprocess
import sys

import pytest
from support import FIXTURES, Repo, require

from orchestrator.errors import Exit
from orchestrator.records.data import Call, Change
from orchestrator.records.results import (
    CheckResult,
    Difference,
    ModelCall,
    ModelTurn,
    Probe,
    Report,
    ScenarioProof,
    Trial,
    WorldSummary,
)
from orchestrator.report.html.page import render
from orchestrator.runs.exit_status import exit_status
from orchestrator.runs.summary import conclude

AGENTS = """
    from library import tools

    def wordy(message):
        try:
            tools.lend_book(book_id=10, member_id=1, days=21)
        except Exception:
            return {"reply": "<script>alert(1)</script> It did not work.", "claim": "failure"}
        return "Tides is yours."
"""
HOSTILE = "</script><!--<script>alert(1)</script><img src=x onerror=alert(2)>\"'&amp;{{7*7}}\u2028\0\u202e\ud800end"
SPELT = r"""</script><!--<script>alert(1)</script><img src=x onerror=alert(2)>"'&amp;{{7*7}}\u2028\x00\u202e\ud800end"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    require(path, "Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page. Any error, dialog, refusal by the policy or request for another file fails the test."""
    trouble, pages = [], []

    def visit(html, fragment="", **options):
        file = tmp_path / f"{len(pages)}.html"
        file.write_text(html if isinstance(html, str) else render(html), encoding="utf-8")
        pages.append(page := browser.new_page(**options))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, trouble.append)
        page.on("request", lambda request: request.url.startswith(file.as_uri()) or trouble.append(request))
        page.goto(file.as_uri() + fragment)
        return page

    visit.trouble = trouble
    yield visit
    for page in pages:
        page.close()
    assert trouble == []


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("html")
    repo = Repo(shutil.copytree(FIXTURES / "library", folder / "repo", ignore=shutil.ignore_patterns(".orch")))
    repo.agents(AGENTS, "wordy")
    repo.scenario(
        "slow",
        **repo.read("scenarios/lend.yaml"),
        faults=[{"kind": "timeout_after_commit", "tool": "lend_book"}],
        checks=[{"outcome": "loans", "where": {"book_id": 10, "member_id": 1}}],
    )
    result = repo.orch("run", "--html", folder / "report.html")
    assert result.returncode == 1, result.stdout + result.stderr
    return (folder / "report.html").read_text(encoding="utf-8")


def concluded(trials, scenarios=None, **fields):
    names = dict.fromkeys(trial.scenario for trial in trials)
    scenarios = scenarios or [ScenarioProof(name=name, proof="proved") for name in names]
    report = Report(**{"command": "run", "gate": "passed", **fields}, trials=trials, scenarios=scenarios)
    conclude(report, [])
    report.exit_status = exit_status(report, Exit(report.exit_status))
    return report


@pytest.fixture(scope="module")
def large():
    """Scenario `sN` fails every tenth trial. The first has a tag, and the last a goal."""
    scenarios = [
        ScenarioProof(name=f"s{n}", proof="proved", tags=["money"] * (n == 0), goals=["paid"] * (n == 2))
        for n in range(3)
    ]
    trials = [
        Trial(scenario=one.name, agent="a", number=n, verdict="passed" if n % 10 else "failed", reply=f"{one.name}/{n}")
        for one in scenarios
        for n in range(1, 81)
    ]
    return render(concluded(trials, scenarios))


def test_without_javascript_the_first_screen_says_why_the_build_is_red(visit, real):
    page = visit(real, java_script_enabled=False)
    top = page.inner_text(".verdict")
    assert "2 of 2 trials failed" in top and "loans.days: expected 7, got 21" in top
    for part in (".verdict", ".facts", ".rates svg >> nth=-1"):
        box = page.locator(part).bounding_box()
        assert box["y"] + box["height"] < page.viewport_size["height"]
    assert page.locator("#failure-1 tr.wrong mark").all_inner_texts() == ["7", "21"]
    assert page.locator("#failure-2 .accounts dd").all_inner_texts() == [
        "timeout",
        "failure, wrongly",
        "satisfied (1 row)",
    ]
    assert "alert(1)" in real and "<script>alert(1)" not in real


def test_a_trial_shows_its_conversation_with_each_calls_fault_and_rows(visit, real):
    page = visit(real)
    page.click("#failure-2 a")
    user, call, agent, _ = page.locator("#trial-1[open] .timeline > li").all_inner_texts()
    assert "May I have Tides" in user and "<script>alert(1)</script> It did not work." in agent
    assert re.search(r"fault: timeout_after_commit.*days=21.*insert db.loans.*days 21", call, re.DOTALL)


def test_themes_follow_the_system_and_a_narrow_screen_needs_no_sideways_scrolling(visit, real):
    page = visit(real, "#trial-0", color_scheme="dark", viewport={"width": 340, "height": 700})
    red = "+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"
    assert page.evaluate(red) < 50
    page.click("#theme")
    assert page.evaluate(red) > 200
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_filters_reach_every_trial_and_combine(visit, large):
    page = visit(large)
    assert (page.inner_text("#shown"), page.locator("#list > *").count()) == ("240 of 240", 100)
    for name, value, left in (("verdict", "failed", "24"), ("tag", "money", "8"), ("goal", "paid", "None")):
        page.select_option(f"[name={name}]", value)
        assert page.inner_text("#shown").startswith(f"{left} of 240")
    page.click("[type=reset]")
    assert page.inner_text("#shown") == "240 of 240"
    page.click("a[data-scenario=s1]")
    assert page.locator("#list summary > b").all_inner_texts() == ["s1"] * 80


def test_the_keyboard_alone_finds_and_opens_a_packed_trial_whose_address_opens_it_again(visit, large):
    assert "s2/79" not in large
    page = visit(large)
    page.keyboard.type("/s2 #79")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("#list [open] .said") == "s2/79"
    page = visit(large, "#" + page.url.partition("#")[2])
    assert page.inner_text("#list [open] .said") == "s2/79"
    page.click("[type=reset]")
    page.press("#more", "Enter")
    assert page.evaluate("document.activeElement.parentElement.id") == "trial-100"


def test_hostile_text_stays_text_in_names_and_values_whether_packed_or_not(visit):
    x = HOSTILE
    change = Change(x, "update", {x: 1}, {x: x}, {x: x}, x)
    check = CheckResult(
        name=x, status="failed", detail=x, file=x, differences=[Difference(expected=None, actual=change)]
    )
    trial = Trial(scenario=x, agent=x, number=1, verdict="failed", overlay=x, reason=x, log=x, checks=[check])
    trial.messages, trial.replies, trial.changes, trial.others = [x], [x], [change], [change]
    trial.calls = [Call(x, {x: x, "items": 1}, "refused", x, x, x, changes=(change,))]
    given, calls = [{"role": x, "text": x}], [ModelCall(tool=x, args=x)]
    trial.turns = [ModelTurn(by="agent", turn=1, model=x, given=given, text=x, error=x, calls=calls)]
    report = Report(
        command=x,
        gate="passed",
        error=x,
        worlds={x: WorldSummary(kind=x, tables={})},
        probes=[Probe(id=x, suite=x, status="waived", detail=x, fix=x, waiver=x)],
    )
    report.scenarios = [ScenarioProof(name="", proof="proved", weak=[x], file=x)]
    report.scenarios[0].name, report.scenarios[0].tags = x, [x]
    report.trials = [trial] * 101
    conclude(report, [])
    html = render(report)
    assert not re.search("<script>alert|<img|<!--|[\0\u2028\u202e]", html)
    page = visit(html, "#trial-100")
    assert page.locator("#trial-100 .user .said").inner_text() == SPELT
    assert page.inner_text("#trial-100 > summary > b") == SPELT
    page.select_option("[name=tag]", index=1)
    assert (page.inner_text("#shown"), page.locator("img").count()) == ("101 of 101", 0)


def test_the_policy_stops_markup_that_got_in_all_the_same(visit, real):
    page = visit(real.replace("<main>", "<main><script>document.title = 'ran'</script><img src=other.png>"))
    assert page.title() == "Failed · orch run"
    refusals = [one.text for one in visit.trouble if hasattr(one, "text")]
    assert sum("Content Security Policy" in text for text in refusals) == 2
    visit.trouble.clear()


def trial(verdict, number=1):
    return Trial(scenario="lend", agent="desk", number=number, verdict=verdict, reason="why " * (verdict != "passed"))


PROBES = [
    Probe(id="edge:lend:x", suite="edge", status="failed", detail="crashed\nIndexError", fix="Return an error."),
    Probe(id="happy:mail:reach", suite="happy", status="waived", waiver="needs a mail server"),
]
ENDINGS = {
    "Passed|1 of 1 trial passed|no isolation|a stand-in": concluded(
        [trial("passed")],
        sandbox="local",
        isolation="none",
        worlds={"db": WorldSummary(kind="sqlite", tables={}, stand_in=True)},
    ),
    "Passed|1 of 2 trials failed|at least 50%": concluded([trial("passed"), trial("failed", 2)], min_pass_rate=0.5),
    "Gate failed|IndexError|Return an error.|needs a mail server": Report(gate="failed", probes=PROBES, exit_status=3),
    "Not proved|vacuous|doing nothing passes|idle.yaml:4": Report(
        scenarios=[
            ScenarioProof(name="idle", proof="vacuous", detail="doing nothing passes", file="idle.yaml", line=4)
        ],
        exit_status=3,
    ),
    "Interrupted|Only 1 of 9 planned": concluded([trial("passed")], planned=9, error="interrupted", exit_status=130),
    "Not fully graded|1/1|1 error|1 unknown": concluded([trial("passed"), trial("error", 2), trial("unknown", 3)]),
    "Stopped early|orch.yaml:3: no such key": Report(error="orch.yaml:3: no such key", exit_status=2),
}


def test_every_ending_is_explained_without_a_click_or_a_script(browser, tmp_path):
    page, file = browser.new_page(java_script_enabled=False), tmp_path / "report.html"
    for words, report in ENDINGS.items():
        title, *parts = words.split("|")
        file.write_text(render(report), encoding="utf-8")
        page.goto(file.as_uri())
        text = page.inner_text("main")
        assert (page.inner_text("h1"), [part for part in parts if part not in text]) == (title, [])


def test_jinja_is_imported_only_for_a_page():
    code = "import sys, orchestrator.report; sys.exit('jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
