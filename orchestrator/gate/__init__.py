"""The gate: every installed probe suite, with the contract's waivers applied."""

from fnmatch import fnmatchcase
from typing import Any

from orchestrator.lease.lab import Lab
from orchestrator.plugin.errors import OrchError
from orchestrator.plugin.results import Probe

from .bench import LabBench


def run_gate(lab: Lab) -> list[Probe]:
    """Only a pass is cached, so that a failure which was bad luck is never repeated from memory."""
    inputs = {key: value for key, value in lab.contract.raw.items() if key not in ("agents", "goals")}
    inputs["agents"] = lab.contract.agents_worlds
    stored = lab.cached(
        "gate", inputs, lambda: _probe(lab), lambda probes: all(p["status"] != "failed" for p in probes)
    )
    probes = [Probe.model_validate(probe) for probe in stored]
    for pattern in lab.contract.file.probes.waive:
        if not any(_covers(pattern, probe) for probe in probes):
            lab.reporter.note(f"The waiver {pattern} matches no probe. Check its spelling, or remove it.")
    return probes


def _covers(pattern: str, probe: Probe) -> bool:
    return pattern == probe.id or fnmatchcase(probe.id, pattern)


def _probe(lab: Lab) -> list[dict[str, Any]]:
    if not lab.contract.reading.registry.suites:
        raise OrchError("no probe suite could be loaded, so the gate cannot run. Install orch-sandbox again.")
    probes = []
    for suite in lab.contract.reading.registry.suites.values():
        lab.reporter.progress(f"{suite.id} probes", 0, 0)
        try:
            results = list(suite().run(LabBench(lab, suite.id)))
        except OrchError:
            raise
        except Exception as error:
            provider = lab.contract.reading.registry.providers[suite]
            raise OrchError(
                f"the probe suite {suite.id} ({provider}) broke: {type(error).__name__}: {error}"
            ) from error
        probes += [_waived(probe, lab.contract.file.probes.waive, suite.waivable) for probe in results]
    return [probe.model_dump(mode="json") for probe in probes]


def _waived(probe: Probe, waivers: dict[str, str], waivable: bool) -> Probe:
    reason = next((reason for pattern, reason in waivers.items() if _covers(pattern, probe)), None)
    if probe.status == "passed" or (not waivable and reason is None):
        return probe
    if not waivable:
        return probe.model_copy(update={"fix": f"{probe.fix}\nA {probe.suite} probe cannot be waived.".strip()})
    if reason is not None:
        return probe.model_copy(update={"status": "waived", "waiver": reason})
    if probe.status == "warning":
        return probe
    quoted = probe.id.replace("\\", "\\\\").replace('"', '\\"')
    how = f'To accept it as it is, add to orch.yaml:\n  probes: {{waive: {{"{quoted}": "your reason"}}}}'
    return probe.model_copy(update={"fix": f"{probe.fix}\n{how}".strip()})
