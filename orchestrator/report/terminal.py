"""What a person reads: each stage as it ends, and for whatever went wrong, the evidence and the way out."""

import time
from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import TextIO

from orchestrator.plugin import Probe, Report, Reporter, Trial
from orchestrator.records.results import ScenarioProof, Summary
from orchestrator.wording import count

from .causes import group_by_cause
from .figures import UNVERIFIED, rate_text, reliability_text, show_agent, show_comparison
from .masked import masked_summary
from .screen import BAD, DOUBT, GOOD, Screen, Styled
from .terminal_trial import show_trial
from .unstruck import unstruck_faults

_MOST_EXAMPLES = 3
_SECONDS_BETWEEN_LOG_LINES = 30  # so that a long run does not look hung in a log


def _nonzero_counts(counts: Counter[str], order: tuple[str, ...]) -> str:
    return ", ".join(f"{counts[name]:,} {name}" for name in order if counts[name])


def _group_key(probe: Probe) -> Hashable:
    """Return what the probes that are shown as one have in common."""
    if probe.tool and probe.status == "failed" and "\n" in probe.detail:
        # One cause, such as a module that does not import, is told once for all the tools that it stops.
        return probe.suite, probe.detail
    if probe.tool and probe.status == "warning" and probe.suite == "edge":
        # A repo that checks no types has such a warning for each argument, which would bury the failures.
        return probe.tool
    return probe.id


def _probe_groups(probes: list[Probe], status: str) -> list[list[Probe]]:
    groups = defaultdict(list)
    for probe in probes:
        if probe.status == status:
            groups[_group_key(probe)].append(probe)
    return list(groups.values())


def _subject(probe: Probe) -> str:
    """Return the probe's tool, or else what follows the suite in its id, such as a world."""
    after_suite = probe.id.partition(":")[2]
    return probe.tool or after_suite.partition(":")[0]


def _trials_mark(trials: list[Trial]) -> Styled:
    verdicts = {trial.verdict for trial in trials}
    if "failed" in verdicts:
        return BAD
    return GOOD if verdicts == {"passed"} else DOUBT


def _judged_checks(trials: list[Trial]) -> set[str]:
    names: set[str] = set()
    for trial in trials:
        names.update(check.name for check in trial.checks if check.judged)
    return names


class Terminal(Reporter):
    """Progress and results, for people."""

    id = "terminal"
    reads_passes = False

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._screen = Screen(stream)
        self._last_logged = time.monotonic()

    def progress(self, activity: str, done: int, total: int) -> None:
        text = f"{activity} {done:,}/{total:,}" if total else activity
        self._screen.working(text)
        if not self.stream.isatty() and time.monotonic() - self._last_logged > _SECONDS_BETWEEN_LOG_LINES:
            self._last_logged = time.monotonic()
            self._screen.line(f"  … {text}")

    def note(self, text: str) -> None:
        self._screen.line(DOUBT, " ", text)

    def _show_stage(self, mark: Styled, name: str, text: str) -> None:
        self._screen.line(mark, " ", (f"{name:<9}", "bold"), text)

    def gated(self, report: Report) -> None:
        sandbox_mark = DOUBT if "none" in report.isolation else GOOD
        isolation = report.isolation.replace("none", "no isolation")
        self._show_stage(sandbox_mark, "sandbox", f"{report.sandbox} ({isolation})")

        for name, world in report.worlds.items():
            kind = f"{world.kind} (a stand-in)" if world.stand_in else world.kind
            size = f"{count(len(world.tables), 'table')}, {count(sum(world.tables.values()), 'row')}"
            self._show_stage(GOOD, "world", f"{name}: {kind}, {size}")

        for waived in _probe_groups(report.probes, "waived"):
            self._show_stage(DOUBT, "waived", f"{waived[0].id}: {waived[0].waiver}")
        for warnings in _probe_groups(report.probes, "warning"):
            self._show_probes(DOUBT, warnings, with_evidence=report.command == "provision")
        for failures in _probe_groups(report.probes, "failed"):
            self._show_probes(BAD, failures, with_evidence=True)

        statuses = Counter[str](probe.status for probe in report.probes)
        tally = _nonzero_counts(statuses, ("passed", "failed", "waived"))
        if statuses["warning"]:
            tally += f", {count(statuses['warning'], 'warning')}"
        gate_mark = GOOD if report.gate == "passed" else BAD
        self._show_stage(gate_mark, "gate", f"{count(len(report.probes), 'probe')}: {tally or 'nothing to probe'}")

    def _show_probes(self, mark: Styled, alike: list[Probe], with_evidence: bool) -> None:
        example = alike[0]
        summary, _, evidence = example.detail.partition("\n")
        if example.status == "warning" and len(alike) > 1:
            summary += f" (and {len(alike) - 1} more)"
        subjects = dict.fromkeys(_subject(probe) for probe in alike)
        self._show_stage(mark, example.suite, f"{', '.join(subjects)}  {summary}")
        if with_evidence:
            self._screen.block(evidence, 4)
            self._screen.block(example.fix, 2, "cyan")

    def proved(self, report: Report) -> None:
        for scenario in report.scenarios:
            if scenario.proof != "proved":
                self._show_proof(BAD, scenario.proof, scenario)
            elif scenario.weak:
                self._show_proof(DOUBT, "weak", scenario)
        proofs = Counter[str](scenario.proof for scenario in report.scenarios)
        tally = _nonzero_counts(proofs, ("proved", "weak", "vacuous", "changed", "unsolvable", "not_ready", "broken"))
        mark = GOOD if set(proofs) <= {"proved"} else BAD
        self._show_stage(mark, "proof", f"{count(len(report.scenarios), 'scenario')}: {tally or 'nothing to do'}")

    def _show_proof(self, mark: Styled, label: str, scenario: ScenarioProof) -> None:
        summary, _, evidence = scenario.detail.partition("\n")
        self._screen.line(mark, f" {scenario.name}  ", (label, "bold"), f": {summary}")
        for text in [evidence, *scenario.weak]:
            self._screen.block(text, 4)

    def finish(self, report: Report) -> None:
        self._screen.idle()
        groups: defaultdict[tuple[str, str], list[Trial]] = defaultdict(list)
        for trial in report.trials:
            groups[trial.scenario, trial.agent].append(trial)
        if groups:
            self._screen.line()
        width = max((len(scenario) for scenario, _ in groups), default=0)
        for (scenario, agent), trials in groups.items():
            self._show_rate(f"{scenario:<{width}}  {agent}", trials, report.agents[agent].scenarios[scenario])
            for unstruck in unstruck_faults(trials):
                self._screen.block(unstruck.text, 4, "yellow")
            self._screen.block(masked_summary(trials), 4, "dim")
            self._show_examples(trials)

        if report.agents:
            self._screen.line()
        for agent, summary in report.agents.items():
            show_agent(self._screen, agent, summary, report.min_pass_rate)
        for comparison in report.comparisons:
            show_comparison(self._screen, comparison)
        if not report.state_verified:
            self.note(UNVERIFIED)
        if report.run:
            self._screen.line((f"  stored in .orch/runs/{report.run}", "dim"))

    def _show_rate(self, title: str, trials: list[Trial], summary: Summary) -> None:
        """Show the line for one agent's trials of one scenario."""
        remarks = []
        reliability = reliability_text(summary)
        if reliability:
            remarks.append(reliability)
        judged = _judged_checks(trials)
        if judged:
            remarks.append(f"({count(len(judged), 'check')} judged by a model)")

        mark = _trials_mark(trials)
        _, style = mark
        result = trials[0].verdict if len(trials) == 1 else rate_text(summary)
        self._screen.line(mark, f" {title}  ", (result, style), ("  " + "  ".join(remarks), "dim"))

    def _show_examples(self, trials: list[Trial]) -> None:
        """Show one trial for each way in which they went wrong."""
        for alike in group_by_cause(trials)[:_MOST_EXAMPLES]:
            example = alike[0]
            heading = f"    trial {example.number}: {example.verdict}"
            if example.overlay:
                self._screen.line((f"{heading}, under {example.overlay}", "bold"))
            elif len(trials) > 1:
                self._screen.line((heading, "bold"))
            show_trial(self._screen, example)
            self._screen.line()
