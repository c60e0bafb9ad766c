"""JUnit XML: a suite for each agent, a case for each trial, and an error for whatever kept trials from running."""

import os
import re
import stat
from contextlib import suppress
from typing import TextIO
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from orchestrator.plugin import Report, Reporter, Trial
from orchestrator.wording import count

from .checkout import in_checkout
from .figures import UNVERIFIED, rate_text
from .problems import cut, obstacles, place_of, reasons, scenario_places, transcript
from .screen import harmless

_MOST_TEXT = 20_000
_NOT_XML = re.compile("[\ufffe\uffff]")
_ATTACHMENT = re.compile(r"\[(?=\[(?:ATTACHMENT|PROPERTY)\|)", re.IGNORECASE)  # Jenkins and GitLab would follow it


def _text(text: str) -> str:
    return _ATTACHMENT.sub("[ ", _NOT_XML.sub("\ufffd", harmless(cut(text, _MOST_TEXT))))


def _case(suite: Element, name: str, seconds: float = 0.0, file: str = "", line: int = 0) -> Element:
    place = {"file": _text(in_checkout(file) or file), "line": str(line)} if file else {}
    return SubElement(
        suite, "testcase", {"classname": suite.attrib["name"], "name": _text(name), "time": f"{seconds:.3f}", **place}
    )


def _result(case: Element, tag: str, kind: str, text: str) -> None:
    message = cut(text.strip().partition("\n")[0], 300) or kind
    SubElement(case, tag, message=_text(message), type=kind).text = _text(text or kind)


def _suite(root: Element, name: str, report: Report, **more: str) -> Element:
    suite = SubElement(root, "testsuite", name=_text(name))
    if report.started:
        suite.set("timestamp", f"{report.started:%Y-%m-%dT%H:%M:%S}")
    facts = {"run": report.run, "sandbox": report.sandbox, "isolation": report.isolation, **more}
    facts |= {} if report.state_verified else {"state_verified": "false"}
    if facts := {key: value for key, value in facts.items() if value}:
        properties = SubElement(suite, "properties")
        for key, value in facts.items():
            SubElement(properties, "property", name=key, value=_text(value))
    return suite


def _add_trial(suite: Element, trial: Trial, scenario: tuple[str, int], numbered: bool) -> None:
    name = trial.scenario + f" [{trial.number}]" * numbered + f" under {trial.overlay}" * bool(trial.overlay)
    case = _case(suite, name, trial.seconds, *place_of(trial, scenario))
    if trial.verdict != "passed":
        text = f"{cut(reasons(trial), _MOST_TEXT // 2)}\n\n{transcript(trial)}".strip()
        _result(case, "failure" if trial.verdict == "failed" else "error", trial.verdict, text)
        if trial.log:
            SubElement(case, "system-out").text = _text(trial.log)


def _add_the_rest(suite: Element, report: Report) -> None:
    for one in obstacles(report):
        name = one.subject if one.kind != "stopped" else f"orch {report.command}".strip()
        _result(_case(suite, name, 0.0, one.file, one.line), "error", one.kind, one.text)
    if (left := report.planned - len(report.trials)) > 0:
        SubElement(_case(suite, "the other trials"), "skipped", message=f"{count(left, 'trial')} did not run")
    if not report.trials and (
        report.gate == "passed" or not (report.state_verified or report.error)
    ):  # Jenkins takes a file without a case for a mistake
        _case(suite, "the gate" if report.gate else "the contract")
        for proved in report.scenarios:
            if proved.proof == "proved":
                _case(suite, proved.name, 0.0, proved.file, proved.line)


def _count(element: Element) -> None:
    for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        if (element.tag, name) != ("testsuites", "skipped"):  # Jenkins's schema has none there
            element.set(name, str(sum(1 for _ in element.iter(tag))))
    element.set("time", f"{sum(float(case.attrib['time']) for case in element.iter('testcase')):.3f}")


def _document(report: Report) -> str:
    root, places = Element("testsuites", name="orch"), scenario_places(report)
    _add_the_rest(own := _suite(root, "orch", report), report)
    if own.find("testcase") is None:
        root.remove(own)
    # By the plan, so that a case has one name in every shard.
    numbered = bool(report.plan and (report.plan.trials > 1 or report.plan.faults))
    numbered = numbered or any(trial.number > 1 for trial in report.trials)
    suites = {
        name: _suite(root, f"orch.{name}", report, rate=rate_text(report.agents[name]) if name in report.agents else "")
        for name in dict.fromkeys(trial.agent for trial in report.trials)
    }
    for trial in report.trials:
        _add_trial(suites[trial.agent], trial, places[trial.scenario], numbered)
    for element in (root, *root):
        _count(element)
    for suite in root if not report.state_verified else ():  # few systems show a suite's properties
        SubElement(suite, "system-out").text = UNVERIFIED
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


class Junit(Reporter):
    """JUnit XML, for the test page of a CI system."""

    id = "junit"

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._rewinds = False
        with suppress(OSError):
            self._rewinds = stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
        if self._rewinds:  # a killed run would leave an empty file, which some systems show as no failures
            stream.write(_document(Report(error="orch did not run to its end. See the job's log.")))
            stream.flush()

    def finish(self, report: Report) -> None:
        document = _document(report)
        if self._rewinds:
            self.stream.seek(0)
            self.stream.truncate()
        self.stream.write(document)
