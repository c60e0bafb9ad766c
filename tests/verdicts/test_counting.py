"""How `make verdicts` turns orch's report into figures and an exit status."""

import shlex
from pathlib import Path

import pytest

from verdicts.__main__ import main
from verdicts.figures import meets_requirement
from verdicts.repos import Case
from verdicts.running import judge


@pytest.mark.parametrize(
    ("is_right", "trial", "result"),
    [
        (True, {"verdict": "passed"}, "correct"),
        (True, {"verdict": "failed"}, "false failure"),
        (True, {"verdict": "unknown"}, "unknown"),
        (False, {"verdict": "failed"}, "correct"),
        (False, {"verdict": "passed"}, "false pass"),
        (False, {"verdict": "error"}, "error"),
        (False, {"verdict": "failed", "stopped": "crash"}, "error"),
        (False, {"verdict": "failed", "calls": [{"status": "refused"}]}, "error"),
    ],
)
def test_a_verdict_is_correct_only_if_it_matches_the_key_and_the_agent_ran_as_planned(is_right, trial, result):
    case = Case("s01", "agent", is_right, ("a habit",), frozenset(), failing_calls=0)
    assert judge(case, {"reason": "", "stopped": "answered", "calls": []} | trial)[0] == result


def test_one_wrong_verdict_or_error_or_two_percent_unknown_misses_the_requirement():
    assert meets_requirement(["correct"] * 99 + ["unknown"])
    for others in (
        ["unknown", "unknown"],
        ["correct", "false pass"],
        ["correct", "false failure"],
        ["correct", "error"],
    ):
        assert not meets_requirement(["correct"] * 98 + others)


def test_an_orch_that_gives_no_report_makes_every_case_an_error_with_its_repo_kept(tmp_path, capsys):
    assert main(["--cases", "10", "--orch", "true", "--keep", str(tmp_path)]) == 1
    printed = capsys.readouterr().out
    assert "Errors: 10." in printed
    _, _, _, repo, scenario, *_ = shlex.split(next(line for line in printed.splitlines() if "--repo" in line))
    assert (Path(repo) / f"scenarios/{scenario}.yaml").is_file()
