"""The gate, as a stage of a command."""

import re
from functools import cache

from orchestrator.gate import run_gate
from orchestrator.lease.lab import Lab
from orchestrator.plugin.errors import Exit
from orchestrator.plugin.results import Probe, Report, WorldSummary
from orchestrator.plugin.text import suggest

from .staging import Stage


def gate(lab: Stage, report: Report) -> None:
    report.now = lab.contract.reading.scope.now
    if not isinstance(lab, Lab):  # nothing was probed, so the gate neither passed nor failed
        report.state_verified = False
        return
    report.sandbox, report.isolation = lab.sandbox.name, lab.sandbox.isolation
    for name, world in lab.contract.file.worlds.items():
        tables = dict(lab.worlds.counts[name])
        report.worlds[name] = WorldSummary(
            kind=world.kind.id, tables=tables, stand_in=world.kind.stands_in(world.options)
        )
        for entry in world.keys.ignore:
            if {entry.lower(), entry.lower().rpartition(".")[0]}.isdisjoint(map(str.lower, tables)):
                lab.reporter.note(f"{name} ignores {entry}, which is not in its baseline. {suggest(entry, tables)}")
    report.probes = _with_blame(run_gate(lab), lab)
    if changed := lab.toolbox.import_changes:
        lab.reporter.note(
            f"Importing the tools changes {', '.join(changed)}, and that counts as the agent's doing. "
            "If it only fills an empty store, make it a `build` step; otherwise list the tables under `ignore`."
        )
    report.gate = "failed" if any(probe.status == "failed" for probe in report.probes) else "passed"
    report.exit_status = Exit.NOT_PROVED if report.gate == "failed" else Exit.PASSED
    lab.reporter.gated(report)


def _with_blame(probes: list[Probe], lab: Lab) -> list[Probe]:
    """A tool that cannot be imported, or that fails on an import of its own, is not mended by other arguments."""

    @cache
    def fault(error: str) -> str:
        from .blame import whose_fault

        return whose_fault(error, lab.contract)

    def explained(probe: Probe) -> Probe:
        on_import = probe.id.endswith(":reach") or re.search(
            r"(?m)^(ModuleNotFound|Import|Syntax)Error: ", probe.detail
        )
        fix = fault(probe.detail.partition("\n")[2]) if probe.status == "failed" and on_import else ""
        return probe.model_copy(update={"fix": fix or probe.fix})

    return [explained(probe) for probe in probes]
