"""The gate, as a stage of a command."""

import re
from functools import cache

from orchestrator.errors import Exit
from orchestrator.gate import run_gate
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.records.results import Probe, Report, WorldSummary
from orchestrator.wording import suggest

from .staging import Stage


def gate(testbed: Stage, report: Report) -> None:
    report.now = testbed.contract.reading.scope.now
    if not isinstance(testbed, SandboxTestbed):  # nothing was probed, so the gate neither passed nor failed
        report.state_verified = False
        return
    report.sandbox, report.isolation = testbed.sandbox.name, testbed.sandbox.isolation
    for name, world in testbed.contract.file.worlds.items():
        tables = dict(testbed.worlds.counts[name])
        report.worlds[name] = WorldSummary(
            kind=world.kind.id, tables=tables, stand_in=world.kind.stands_in(world.options)
        )
        for entry in world.keys.ignore:
            if {entry.lower(), entry.lower().rpartition(".")[0]}.isdisjoint(map(str.lower, tables)):
                testbed.reporter.note(f"{name} ignores {entry}, which is not in its baseline. {suggest(entry, tables)}")
    report.probes = _with_blame(run_gate(testbed), testbed)
    if changed := testbed.toolbox.import_changes:
        testbed.reporter.note(
            f"Importing the tools changes {', '.join(changed)}, and that counts as the agent's doing. "
            "If it only fills an empty store, make it a `build` step; otherwise list the tables under `ignore`."
        )
    report.gate = "failed" if any(probe.status == "failed" for probe in report.probes) else "passed"
    report.exit_status = Exit.NOT_PROVED if report.gate == "failed" else Exit.PASSED
    testbed.reporter.gated(report)


def _with_blame(probes: list[Probe], testbed: SandboxTestbed) -> list[Probe]:
    """A tool that cannot be imported, or that fails on an import of its own, is not mended by other arguments."""

    @cache
    def fault(error: str) -> str:
        from .build_failures import whose_fault

        return whose_fault(error, testbed.contract)

    def explained(probe: Probe) -> Probe:
        on_import = probe.id.endswith(":reach") or re.search(
            r"(?m)^(ModuleNotFound|Import|Syntax)Error: ", probe.detail
        )
        fix = fault(probe.detail.partition("\n")[2]) if probe.status == "failed" and on_import else ""
        return probe.model_copy(update={"fix": fix or probe.fix})

    return [explained(probe) for probe in probes]
