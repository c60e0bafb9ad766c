"""A fault that never struck is not a silent pass."""

import io

import pytest

from orchestrator.contract.faults import fault_types
from orchestrator.contract.fields import Limits
from orchestrator.grading.fault_reach import faults_that_cannot_strike
from orchestrator.lease.injection import Injector
from orchestrator.registry import installed
from orchestrator.report.redacting import redacted
from orchestrator.runs.passes import Passes


def fault(kind="timeout", **keys):
    return fault_types(installed())[kind](kind=kind, **keys)


@pytest.mark.parametrize(
    ("faults", "complaints"),
    [
        ([fault(tool="pay")], []),
        ([fault(tool="find", on_calls=[2, 9])], []),
        ([fault(tool="pay", on_calls=[2]), fault(tool="pay", on_calls=[1]), fault(tool="look")], []),
        ([fault(tool="pay", rate=0.5), fault(tool="pay")], []),
        ([fault("model_unavailable"), fault(tool="pay"), fault("stale_readback")], []),
        ([fault(tool="look")], ["no solution calls look"]),
        ([fault(tool="pay", on_calls=[2])], ["more than 1 call of pay"]),
        ([fault(tool="pay", rate=0), fault(tool="pay", on_calls=[2])], ["rate is 0", "more than 1 call"]),
        ([fault("stale_readback", rate=0)], ["rate is 0"]),
        ([fault(tool="pay"), fault("slow", tool="pay", on_calls=[2])], ["an earlier fault"]),
        ([fault(tool="pay", on_calls=[1, 2]), fault("slow", tool="pay", on_calls=[2])], ["an earlier fault"]),
        ([fault(tool="pay"), fault(tool="find", on_calls=[51])], ["limits.tool_calls"]),
        ([fault("model_malformed", on_calls=[101])], ["limits.model_calls"]),
    ],
)
def test_a_fault_must_be_within_an_agents_reach(faults, complaints):
    found = list(faults_that_cannot_strike(faults, Limits(), [["find", "pay"], ["find", "find", "pay"]]))
    assert len(found) == len(complaints)
    assert all(complaint in text for complaint, text in zip(complaints, found, strict=True))


def test_a_fault_on_the_model_has_struck_only_if_the_gateway_carried_it_out():
    injector = Injector([fault("model_malformed", on_calls=[1]), fault("stale_readback")])
    assert injector.model_fault(1) == "model_malformed"
    assert injector.unstruck([None]) == ["model_malformed on call 1 of the model"]
    assert injector.unstruck(["model_malformed"]) == []


def test_a_fault_that_no_solution_meets_breaks_its_scenario(library, canaries_only):
    library.scenario(faults=[{"kind": "timeout", "tool": "set_phone"}])
    report = library.do("prove")
    (scenario,) = report.scenarios
    assert (report.exit_status, scenario.proof, scenario.code) == (3, "broken", "fault_cannot_strike")
    assert "timeout on set_phone: no solution calls set_phone" in scenario.detail


def test_every_report_tells_of_a_pass_without_its_fault(library, canaries_only):
    slow = {"kind": "slow", "tool": "lend_book", "on_calls": [1], "delay": "1ms"}
    library.scenario(faults=[slow, {"kind": "timeout", "tool": "lend_book", "on_calls": [2]}])
    report = library.do("run")
    (trial,) = report.trials
    unstruck = "timeout on call 2 of lend_book"
    assert (trial.verdict, trial.unstruck_faults) == ("passed", [unstruck])

    passes = Passes()
    assert [passes.counted(trial).unstruck_faults for _ in range(2)] == [[unstruck]] * 2
    silent = []
    for name, reporter in installed().reporters.items():
        stream = io.StringIO()
        reporter(stream).finish(redacted(report))
        if unstruck not in stream.getvalue():
            silent.append(name)
    assert silent == []
