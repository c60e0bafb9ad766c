"""The gate, as a stage of a command."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from orchestrator.contract.secrets import secrets_of
from orchestrator.gate import run_gate
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.lease.testbed import Testbed
from orchestrator.records.results import Probe, Report, WorldSummary
from orchestrator.wording import suggest

_IMPORT_ERROR = re.compile(r"(?m)^(ModuleNotFound|Import|Syntax)Error: ")


@dataclass(frozen=True)
class GateResult:
    """What the gate adds to a report."""

    gate: Literal["passed", "failed", ""] = ""
    """Empty without a sandbox, as nothing is then probed."""
    sandbox: str = ""
    isolation: str = ""
    worlds: dict[str, WorldSummary] = field(default_factory=dict)
    probes: list[Probe] = field(default_factory=list)

    def add_to(self, report: Report, testbed: Testbed) -> None:
        report.now = testbed.instant.now
        report.built = testbed.instant.built
        report.state_verified = testbed.has_sandbox
        report.gate = self.gate
        report.sandbox = self.sandbox
        report.isolation = self.isolation
        report.worlds = dict(self.worlds)
        report.probes = list(self.probes)
        if self.gate:
            testbed.reporter.gated(report)


def gate(testbed: Testbed) -> GateResult:
    if not isinstance(testbed, SandboxTestbed):
        return GateResult()
    worlds = _world_summaries(testbed)
    secrets = secrets_of(testbed.contract)
    with secrets.hidden_from_errors():
        probes = secrets.hide(_with_advice_on_imports(run_gate(testbed), testbed))
    note_ignored_files(testbed, [probe.detail for probe in probes if probe.status == "failed"])
    if testbed.toolbox.import_changes:
        tables = ", ".join(testbed.toolbox.import_changes)
        testbed.reporter.note(
            f"Importing the tools changes {tables}, and that counts as the agent's doing. "
            "If it only fills an empty store, make it a `build` step; otherwise list the tables under `ignore`."
        )
    has_failed = any(probe.status == "failed" for probe in probes)
    sandbox = testbed.sandbox
    return GateResult("failed" if has_failed else "passed", sandbox.name, sandbox.isolation, worlds, probes)


def note_ignored_files(testbed: Testbed, failures: Sequence[str]) -> None:
    """Tell the user if these failures may come from a file that git ignores."""
    advice = testbed.advice_on_ignored("\n".join(failures), broadly=True) if failures else ""
    if advice:
        testbed.reporter.note(advice)


def _world_summaries(testbed: SandboxTestbed) -> dict[str, WorldSummary]:
    summaries = {}
    for name, world in testbed.contract.file.worlds.items():
        tables = dict(testbed.worlds.counts[name])
        summaries[name] = WorldSummary(kind=world.kind.id, tables=tables, stand_in=world.kind.stands_in(world.options))
        known = {table.lower() for table in tables}
        for entry in world.keys.ignore:
            if not any(f"{entry.lower()}.".startswith(f"{table}.") for table in known):
                testbed.reporter.note(f"{name} ignores {entry}, which is not in its baseline. {suggest(entry, tables)}")
    return summaries


def _with_advice_on_imports(probes: list[Probe], testbed: SandboxTestbed) -> list[Probe]:
    """A tool that cannot be imported, or that fails on an import of its own, is not mended by other arguments."""

    @cache
    def advice_on(error: str) -> str:
        from .build_failures import whose_fault

        return whose_fault(error, testbed.contract)

    advised = []
    for probe in probes:
        is_about_an_import = probe.id.endswith(":reach") or _IMPORT_ERROR.search(probe.detail)
        if probe.status == "failed" and is_about_an_import:
            _, _, evidence = probe.detail.partition("\n")
            probe = probe.model_copy(update={"fix": advice_on(evidence) or probe.fix})
        advised.append(probe)
    return advised
