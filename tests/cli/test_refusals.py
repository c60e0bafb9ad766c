import pytest

from orchestrator.records.results import Report
from orchestrator.report.redacting import redacted


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "--trials", "none"], "--trials"),
        (["run", "--report", "pdf=out.pdf"], "no reporter pdf"),
        (["report", "gone"], "gone"),
    ],
)
def test_a_refused_command_line_leaves_no_earlier_report_to_be_published(repo, arguments, cause):
    junit, html = repo.write("junit.xml", "all passed"), repo.write("page.html", "all passed")
    result = repo.orch(*arguments, "--junit", junit, f"--html={html}", "--json")
    assert (result.returncode, result.json["exit_status"]) == (2, 2)
    assert 'errors="1"' in junit.read_text() and cause in junit.read_text() and cause in html.read_text()


def test_a_refused_command_line_never_writes_over_its_input(repo):
    run = repo.write("run.json", "the only copy")
    assert repo.orch("report", run, "--report", f"json={run}", "--wrong").returncode == 2
    assert run.read_text() == "the only copy"


def test_a_redacted_report_says_so_and_is_not_regraded(library):
    printed = library.write("printed.json", redacted(Report(command="run")).model_dump_json())
    assert "written with --redact" in library.do("regrade", run=str(printed)).error
