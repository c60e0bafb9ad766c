import pytest
from junitparser import Error, Failure, JUnitXml

from orchestrator.plugin import Report
from orchestrator.records.results import Probe
from orchestrator.report.junit import Junit


def cases(text):
    document = JUnitXml.fromstring(text.encode())
    stated = document.tests, document.failures, document.errors
    document.update_statistics()
    assert stated == (document.tests, document.failures, document.errors)
    return {(case.classname, case.name): case.result for suite in document for case in suite}


def test_failures_and_errors_are_kept_apart(run_report, written):
    run_report.trials[0].verdict, run_report.trials[3].verdict = "unknown", "error"
    found = cases(written(Junit, run_report))
    assert {key: [(type(one), one.type) for one in results] for key, results in found.items()} == {
        ("orch", "empty"): [(Error, "vacuous")],
        ("orch.asks", "lend [1]"): [(Error, "unknown")],
        ("orch.asks", "lend [2]"): [],
        ("orch.errs", "lend [1]"): [(Failure, "failed")],
        ("orch.errs", "lend [2]"): [(Error, "error")],
    }
    (failure,) = found["orch.errs", "lend [1]"]
    assert "SELECT days" in failure.message and "days=9" in failure.text


@pytest.mark.parametrize(
    "report",
    [
        Report(error="no such scenario", exit_status=2),
        Report(gate="failed", probes=[Probe(id="edge:f:x", suite="edge", status="failed")], exit_status=3),
        Report(gate="passed", exit_status=4),
        Report(gate="passed", planned=3, error="interrupted", exit_status=130),
    ],
)
def test_a_command_without_a_verdict_is_never_green(report, written):
    results = [one for found in cases(written(Junit, report)).values() for one in found]
    assert sum(isinstance(one, Error) for one in results) == 1


def test_the_file_is_red_until_the_command_has_ended(tmp_path):
    with (file := tmp_path / "junit.xml").open("w") as stream:
        reporter = Junit(stream)
        assert JUnitXml.fromfile(str(file)).errors == 1
        reporter.finish(Report(gate="passed"))
    assert cases(file.read_text()) == {("orch", "the gate"): []}


def test_markup_stays_text(marked_up, written):
    found = cases(text := written(Junit, marked_up))
    (failure,) = next(results for (suite, _), results in found.items() if "<script>" in suite)
    assert "<script>alert(1)</script> <img src=x> ]]>" in failure.text and "[[ATTACHMENT" not in text
