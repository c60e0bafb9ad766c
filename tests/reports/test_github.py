import re
from urllib.parse import unquote
from xml.etree import ElementTree

import cmarkgfm
from cmarkgfm.cmark import Options

from orchestrator.report.annotations import Annotations
from orchestrator.report.markdown import Markdown, StepSummary
from orchestrator.report.terminal import Terminal


def rendered(text):
    """By GitHub's own renderer, with raw HTML let through."""
    page = cmarkgfm.github_flavored_markdown_to_html(text, Options.CMARK_OPT_UNSAFE)
    return ElementTree.fromstring(f"<div>{page}</div>".replace("\ufffe", ""))


def commands(text):
    found = re.findall(r"(?m)^\s*::(\S+) (.*?)::(.*)$", text)
    return [
        (level, {key: unquote(value) for key, value in (one.split("=", 1) for one in fields.split(","))}, unquote(said))
        for level, fields, said in found
    ]


def test_a_job_gets_a_summary_and_an_annotation_for_each_distinct_failure(reported_run, tmp_path):
    library, report = reported_run
    (summary := tmp_path / "summary.md").write_text("An earlier command's.")
    job = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary), "GITHUB_WORKSPACE": str(library.path.parent)}
    result = library.orch("report", report.run, "--json", "--report", f"markdown={summary}", env=job)

    assert result.json["run"] == report.run
    assert [(level, fields["file"], fields["line"]) for level, fields, _ in commands(result.stderr)] == [
        ("error", "repo/scenarios/empty.yaml", "3"),
        ("error", "repo/scenarios/lend.yaml", "6"),
    ]
    page = rendered(summary.read_text())
    assert page[0].text == "An earlier command's." and len(page.findall("h2")) == 1
    text = "".join(page.itertext())
    for fact in (report.isolation, "is blocked: vacuous", "failed in 2 of 2 trials", "days=9", "0 of 2 passed"):
        assert fact in text


def test_a_summary_that_cannot_be_written_costs_no_run(reported_run, tmp_path):
    result = reported_run[0].orch("report", env={"GITHUB_STEP_SUMMARY": str(tmp_path / "gone/summary.md")})
    assert (result.returncode, "no summary" in result.stdout, commands(result.stdout)) == (0, True, [])


def test_the_summary_ends_between_blocks_where_githubs_limit_is_near(run_report, tmp_path):
    for room in (10, 900):
        (file := tmp_path / "summary.md").write_text("x" * (used := 2**20 - room))
        with file.open("a") as stream:
            StepSummary(stream).finish(run_report)
        assert file.stat().st_size <= 2**20
    page = rendered(file.read_text()[used:])
    assert page[0].tag == "h2" and page[-1].text.startswith("The rest does not fit")


def test_markup_stays_code_in_markdown(marked_up, written):
    page = rendered(written(Markdown, marked_up))
    ours = {"div", "h2", "h3", "p", "code", "pre", "table", "thead", "tbody", "tr", "th", "td", "details", "summary"}
    assert {one.tag for one in page.iter()} == ours
    agents, waivers, _ = page.iter("table")
    assert "0 of 2 passed" in agents[1][-1][1].text and "| a \\| b \\\\| ` ``" in waivers[1][0][1][0].text
    for code in page.iter("code"):
        code.text = ""
    assert re.findall("someone|a.test|script|forged|heading|`", "".join(page.itertext())) == []


def test_markup_starts_no_workflow_command(marked_up, written):
    text = written(Annotations, marked_up)
    found = commands(text)
    assert len(found) == len(text.splitlines()) == 5 and "##[" not in text
    assert all(level == "error" and set(fields) <= {"file", "line", "title"} for level, fields, _ in found)
    assert "%0A [[ATTACHMENT" in found[0][2]
    assert re.findall(r"(?m)^\s*::|##\[|[\x00\x1b\r]", written(Terminal, marked_up)) == []


def test_failures_that_the_pass_rate_allows_are_warnings(run_report, written):
    run_report.scenarios, run_report.exit_status = run_report.scenarios[1:], 0
    assert [level for level, _, _ in commands(written(Annotations, run_report))] == ["warning"]
