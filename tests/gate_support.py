"""Run parts of the gate alone, and probe the same tools only once in each test process.

A cold gate takes dozens of leases, and most tests run it on the library's unchanged tools on the way to something
else. orch's own cache cannot help them, as each test has a new repo with its own agents and scenarios.
"""

import json
from contextlib import ExitStack, contextmanager

from orch_probes.happy import Happy
from orchestrator.gate.bench import SandboxBench
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup
from orchestrator.sandbox.disk import file_digest, fingerprint

_passed_gates = {}


@contextmanager
def bench_of(repo):
    with ExitStack() as stack:
        yield SandboxBench(Workspace(repo.path, None).open(stack, ReporterGroup()), "happy")


def happy_probes(repo):
    """Run that suite alone. Gives its probes by `tool:case`."""
    with bench_of(repo) as bench:
        return {probe.id.removeprefix("happy:"): probe for probe in Happy().run(bench)}


def last_errors(repo, tool, calls):
    """Make calls in one of the gate's leases. Gives the engine's error in which each one ended, if any."""
    with bench_of(repo) as bench, bench.lease() as world:
        return [world.call(tool, **args).world_error.partition(" answered: ")[2] for args in calls]


def reuse_passed_gates(monkeypatch):
    """Answer the gate with the result of a real one that passed on the same tools, worlds and sandbox."""
    cached = SandboxTestbed.cached

    def cached_across_repos(testbed, name, inputs, compute, worth_keeping):
        if name != "gate":
            return cached(testbed, name, inputs, compute, worth_keeping)

        def probe_once():
            key = _what_is_probed(testbed, inputs)
            if key in _passed_gates:
                return json.loads(_passed_gates[key])
            probes = compute()
            if worth_keeping(probes):
                _passed_gates[key] = json.dumps(probes)
            return probes

        return cached(testbed, name, inputs, probe_once, worth_keeping)

    monkeypatch.setattr(SandboxTestbed, "cached", cached_across_repos)


def _what_is_probed(testbed, inputs):
    """Fingerprint everything but the scenarios and the agents that `Repo.agents` writes."""
    contract = testbed.contract
    files = {}
    for path in sorted(contract.repo.rglob("*")):
        name = path.relative_to(contract.repo)
        is_scenario = name.parts[0] == "scenarios" and name.suffix == ".yaml"
        if path.is_file() and name.parts[0] not in (".orch", "orch.yaml") and not is_scenario:
            files[str(name)] = file_digest(path)
    if "trying" not in repr(inputs):
        files.pop("trying.py", None)
    suites = list(contract.reading.registry.suites)
    return fingerprint(inputs, files, suites, testbed.sandbox.isolation, testbed.sandbox.identity)
