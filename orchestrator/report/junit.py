"""JUnit XML: a suite for each agent, a case for each trial, and an error for whatever kept trials from running."""

import os
import re
import stat
from typing import TextIO
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from orchestrator.plugin import Report, Reporter, Trial
from orchestrator.wording import count

from .checkout import in_checkout
from .figures import UNVERIFIED, rate_text
from .masked import masked_lines
from .problems import NOWHERE, Location, cut, location_of, obstacles, reasons, scenario_locations, transcript
from .screen import harmless
from .unstruck import unstruck_faults

_LONGEST_TEXT = 20_000
_NOT_XML = re.compile("[\ufffe\uffff]")
_ATTACHMENT = re.compile(r"\[(?=\[(?:ATTACHMENT|PROPERTY)\|)", re.IGNORECASE)  # Jenkins and GitLab would follow it


def _xml_text(text: str) -> str:
    text = harmless(cut(text, _LONGEST_TEXT))
    text = _NOT_XML.sub("\ufffd", text)
    return _ATTACHMENT.sub("[ ", text)


def _add_suite(root: Element, name: str, report: Report, rate: str = "") -> Element:
    suite = SubElement(root, "testsuite", name=_xml_text(name))
    if report.started:
        suite.set("timestamp", f"{report.started:%Y-%m-%dT%H:%M:%S}")
    facts = {"run": report.run, "sandbox": report.sandbox, "isolation": report.isolation, "rate": rate}
    if not report.state_verified:
        facts["state_verified"] = "false"
    if any(facts.values()):
        properties = SubElement(suite, "properties")
        for key, value in facts.items():
            if value:
                SubElement(properties, "property", name=key, value=_xml_text(value))
    return suite


def _add_case(suite: Element, name: str, location: Location = NOWHERE, seconds: float = 0.0) -> Element:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=_xml_text(name), time=f"{seconds:.3f}")
    if location.file:
        case.set("file", _xml_text(in_checkout(location.file) or location.file))
        case.set("line", str(location.line))
    return case


def _add_result(case: Element, tag: str, kind: str, text: str) -> None:
    first_line = text.strip().partition("\n")[0]
    result = SubElement(case, tag, message=_xml_text(cut(first_line, 300) or kind), type=kind)
    result.text = _xml_text(text or kind)


def _add_trial(suite: Element, trial: Trial, scenario_location: Location, is_numbered: bool) -> None:
    name = trial.scenario
    if is_numbered:
        name += f" [{trial.number}]"
    if trial.overlay:
        name += f" under {trial.overlay}"
    case = _add_case(suite, name, location_of(trial, scenario_location), trial.seconds)
    if trial.verdict == "passed":
        remarks = [unstruck.text for unstruck in unstruck_faults([trial])] + masked_lines(trial)
        if remarks:
            SubElement(case, "system-out").text = _xml_text("\n".join(remarks))
        return

    tag = "failure" if trial.verdict == "failed" else "error"
    text = f"{cut(reasons(trial), _LONGEST_TEXT // 2)}\n\n{transcript(trial)}".strip()
    _add_result(case, tag, trial.verdict, text)
    if trial.log:
        SubElement(case, "system-out").text = _xml_text(trial.log)


def _add_orch_suite(root: Element, report: Report) -> None:
    """Add the suite for all that is not a trial, unless it would be empty."""
    suite = _add_suite(root, "orch", report)
    for obstacle in obstacles(report):
        name = obstacle.subject
        if obstacle.kind == "stopped":
            name = f"orch {report.command}".strip()
        _add_result(_add_case(suite, name, obstacle.location), "error", obstacle.kind, obstacle.text)

    not_run = report.planned - len(report.trials)
    if not_run > 0:
        SubElement(_add_case(suite, "the other trials"), "skipped", message=f"{count(not_run, 'trial')} did not run")

    # Jenkins takes a file without a case for a mistake, so a command that runs no trial lists what it did show.
    needed_no_gate = not report.state_verified and not report.error
    if not report.trials and (report.gate == "passed" or needed_no_gate):
        _add_case(suite, "the gate" if report.gate else "the contract")
        for scenario in report.scenarios:
            if scenario.proof == "proved":
                _add_case(suite, scenario.name, Location(scenario.file, scenario.line))

    if suite.find("testcase") is None:
        root.remove(suite)


def _trials_are_numbered(report: Report) -> bool:
    # The plan is asked first, so that a case has one name in every shard.
    if report.plan and (report.plan.trials > 1 or report.plan.faults):
        return True
    return any(trial.number > 1 for trial in report.trials)


def _add_agent_suites(root: Element, report: Report) -> None:
    locations = scenario_locations(report)
    is_numbered = _trials_are_numbered(report)
    suites: dict[str, Element] = {}
    for trial in report.trials:
        if trial.agent not in suites:
            summary = report.agents.get(trial.agent)
            rate = rate_text(summary) if summary else ""
            suites[trial.agent] = _add_suite(root, f"orch.{trial.agent}", report, rate)
        _add_trial(suites[trial.agent], trial, locations.get(trial.scenario, NOWHERE), is_numbered)


def _set_totals(element: Element) -> None:
    cases = element.findall(".//testcase")
    element.set("tests", str(len(cases)))
    element.set("failures", str(len(element.findall(".//failure"))))
    element.set("errors", str(len(element.findall(".//error"))))
    if element.tag != "testsuites":  # Jenkins's schema has no such attribute there
        element.set("skipped", str(len(element.findall(".//skipped"))))
    seconds = sum(float(case.attrib["time"]) for case in cases)
    element.set("time", f"{seconds:.3f}")


def _document(report: Report) -> str:
    root = Element("testsuites", name="orch")
    _add_orch_suite(root, report)
    _add_agent_suites(root, report)
    _set_totals(root)
    for suite in root:
        _set_totals(suite)
        if not report.state_verified:  # few systems show a suite's properties
            SubElement(suite, "system-out").text = UNVERIFIED
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _is_regular_file(stream: TextIO) -> bool:
    try:
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except OSError:
        return False


class Junit(Reporter):
    """JUnit XML, for the test page of a CI system."""

    id = "junit"

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._has_placeholder = _is_regular_file(stream)
        if self._has_placeholder:  # a killed run would leave an empty file, which some systems show as no failures
            stream.write(_document(Report(error="orch did not run to its end. See the job's log.")))
            stream.flush()

    def finish(self, report: Report) -> None:
        document = _document(report)
        if self._has_placeholder:
            self.stream.seek(0)
            self.stream.truncate()
        self.stream.write(document)
