"""The gate: every installed probe suite, with the contract's waivers applied."""

from typing import Any

from orchestrator.contract.named_files import digests, probe_files
from orchestrator.errors import OrchError
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.records.results import Probe
from orchestrator.registry import Registry

from .bench import SandboxBench, covers


def run_gate(testbed: SandboxTestbed) -> list[Probe]:
    """Only a pass is cached, so that a failure which was bad luck is never repeated from memory."""
    _require_canaries(testbed.contract.reading.registry)
    inputs = {key: value for key, value in testbed.contract.raw.items() if key not in ("agents", "goals")}
    inputs["agents"] = testbed.contract.agents_worlds
    inputs["files"] = digests(testbed.contract, probe_files(testbed.contract))
    stored = testbed.cached("gate", inputs, lambda: _probe(testbed), worth_keeping=_none_failed)
    probes = [Probe.model_validate(probe) for probe in stored]
    for pattern in testbed.contract.file.probes.waive:
        if not any(covers(pattern, probe.id) for probe in probes):
            testbed.reporter.note(f"The waiver {pattern} matches no probe. Check its spelling, or remove it.")
    return probes


def _require_canaries(registry: Registry) -> None:
    """Every other result rests on the canaries, so a gate of other suites alone would prove nothing."""
    if "canary" not in registry.suites:
        advice = "The canary probes could not be loaded, so the gate cannot run. Install orch-sandbox again."
        raise OrchError("\n".join([advice, *registry.problems]))


def _none_failed(probes: list[dict[str, Any]]) -> bool:
    return all(probe["status"] != "failed" for probe in probes)


def _probe(testbed: SandboxTestbed) -> list[dict[str, Any]]:
    """Run every suite, and return the probes as the cache holds them."""
    registry = testbed.contract.reading.registry
    waivers = testbed.contract.file.probes.waive
    probes = []
    for suite in registry.suites.values():
        testbed.reporter.progress(f"{suite.id} probes", 0, 0)
        try:
            results = list(suite().run(SandboxBench(testbed, suite.id)))
        except OrchError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise OrchError(f"the probe suite {suite.id} ({registry.providers[suite]}) broke: {cause}") from error
        probes += [_with_waiver(probe, waivers, suite.waivable) for probe in results]
    return [probe.model_dump(mode="json") for probe in probes]


def _with_waiver(probe: Probe, waivers: dict[str, str], waivable: bool) -> Probe:
    """Waive a probe that did not pass, or else add to its fix whether it can be waived."""
    if probe.status == "passed":
        return probe
    reasons = [reason for pattern, reason in waivers.items() if covers(pattern, probe.id)]
    if reasons and waivable:
        return probe.model_copy(update={"status": "waived", "waiver": reasons[0]})
    if reasons:
        return _with_advice(probe, f"A {probe.suite} probe cannot be waived.")
    if waivable and probe.status != "warning":
        return _with_advice(probe, _how_to_waive(probe))
    return probe


def _how_to_waive(probe: Probe) -> str:
    quoted = probe.id.replace("\\", "\\\\").replace('"', '\\"')
    line = f'probes: {{waive: {{"{quoted}": "your reason"}}}}'
    return f"To accept it as it is, add to orch.yaml:\n  {line}"


def fix_without_waiver(probe: Probe) -> str:
    """Return the fix that a probe's suite gave, without the gate's advice on how to waive the probe."""
    return probe.fix.partition(_how_to_waive(probe))[0].strip()


def _with_advice(probe: Probe, advice: str) -> Probe:
    return probe.model_copy(update={"fix": f"{probe.fix}\n{advice}".strip()})
