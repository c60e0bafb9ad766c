"""What a person reads: each stage as it ends, and for whatever went wrong, the evidence and the way out."""

import time
from collections import Counter, defaultdict
from typing import TextIO

from orchestrator.plugin import Call, Probe, Report, Reporter, Trial, show
from orchestrator.records.results import ScenarioProof, Summary
from orchestrator.wording import count

from .figures import UNVERIFIED, rate_text, reliability_text, show_agent, show_comparison
from .screen import BAD, DOUBT, GOOD, Part, Screen

_MOST_CALLS = 12
_MOST_EXAMPLES = 3
_QUIET = 30  # seconds between progress lines in a log, so that a long run does not look hung


def _tally(counts: Counter[str], order: tuple[str, ...]) -> str:
    return ", ".join(f"{counts[name]:,} {name}" for name in order if counts[name])


def show_call(screen: Screen, call: Call, indent: int) -> None:
    outcome = (
        show(call.result, 100) if call.status == "ok" else f"{call.status}: {call.detail.partition(chr(10))[0][:200]}"
    )
    fault = f"  [fault: {call.fault}]" * bool(call.fault), "magenta"
    screen.line(" " * indent, str(call), (f" → {outcome}", "dim" if call.status == "ok" else "yellow"), fault)


class Terminal(Reporter):
    """Progress and results, for people."""

    id = "terminal"
    reads_passes = False

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._screen = Screen(stream)
        self._spoke = time.monotonic()

    def progress(self, activity: str, done: int, total: int) -> None:
        text = f"{activity} {done:,}/{total:,}" if total else activity
        self._screen.working(text)
        if not self.stream.isatty() and time.monotonic() - self._spoke > _QUIET:
            self._spoke = time.monotonic()
            self._screen.line(f"  … {text}")

    def note(self, text: str) -> None:
        self._screen.line(DOUBT, " ", text)

    def _stage(self, mark: Part, name: str, text: str) -> None:
        self._screen.line(mark, " ", (f"{name:<9}", "bold"), text)

    def gated(self, report: Report) -> None:
        confined = "none" not in report.isolation
        self._stage(
            GOOD if confined else DOUBT,
            "sandbox",
            f"{report.sandbox} ({report.isolation.replace('none', 'no isolation')})",
        )
        for name, world in report.worlds.items():
            size = f"{count(len(world.tables), 'table')}, {count(sum(world.tables.values()), 'row')}"
            self._stage(GOOD, "world", f"{name}: {world.kind}{' (a stand-in)' * world.stand_in}, {size}")
        for status in ("waived", "warning", "failed"):
            # One cause, such as a module that does not import, is told once for all the tools that it stops.
            alike: defaultdict[tuple[str, str], list[Probe]] = defaultdict(list)
            for probe in report.probes:
                if probe.status == status:
                    shared = status == "failed" and probe.tool and "\n" in probe.detail
                    # A repo that checks no types has such a warning for each argument, which would bury the failures.
                    by_tool = status == "warning" and probe.suite == "edge" and probe.tool
                    cause = (probe.suite, probe.detail) if shared else (by_tool or probe.id, "")
                    alike[cause].append(probe)
            for probes in alike.values():
                self._probe(probes, brief=report.command != "provision")
        counts = Counter[str](probe.status for probe in report.probes)
        tally = _tally(counts, ("passed", "failed", "waived"))
        tally += f", {count(counts['warning'], 'warning')}" * bool(counts["warning"])
        self._stage(
            GOOD if report.gate == "passed" else BAD,
            "gate",
            f"{count(len(report.probes), 'probe')}: {tally or 'nothing to probe'}",
        )

    def _probe(self, alike: list[Probe], brief: bool) -> None:
        probe = alike[0]
        summary, _, evidence = probe.detail.partition("\n")
        if probe.status == "waived":
            self._screen.line(DOUBT, " ", ("waived   ", "bold"), f"{probe.id}: {probe.waiver}")
            return
        subject = ", ".join(dict.fromkeys(one.tool or "".join(one.id.split(":")[1:2]) for one in alike))
        summary += f" (and {len(alike) - 1} more)" * (probe.status == "warning" and len(alike) > 1)
        self._stage(BAD if probe.status == "failed" else DOUBT, probe.suite, f"{subject}  {summary}")
        if probe.status == "failed" or not brief:
            self._screen.block(evidence, 4)
            self._screen.block(probe.fix, 2, "cyan")

    def proved(self, report: Report) -> None:
        for scenario in report.scenarios:
            if scenario.proof != "proved" or scenario.weak:
                self._proof(scenario)
        counts = Counter[str](scenario.proof for scenario in report.scenarios)
        tally = _tally(counts, ("proved", "weak", "vacuous", "unsolvable", "not_ready", "broken"))
        self._stage(
            GOOD if set(counts) <= {"proved"} else BAD,
            "proof",
            f"{count(len(report.scenarios), 'scenario')}: {tally or 'nothing to do'}",
        )

    def _proof(self, scenario: ScenarioProof) -> None:
        summary, _, evidence = scenario.detail.partition("\n")
        label = "weak" if scenario.proof == "proved" else scenario.proof
        self._screen.line(
            DOUBT if scenario.proof == "proved" else BAD, f" {scenario.name}  ", (label, "bold"), f": {summary}"
        )
        self._screen.block("\n".join(filter(None, [evidence, *scenario.weak])), 4)

    def finish(self, report: Report) -> None:
        self._screen.idle()
        groups: defaultdict[tuple[str, str], list[Trial]] = defaultdict(list)
        for trial in report.trials:
            groups[trial.scenario, trial.agent].append(trial)
        if groups:
            self._screen.line()
        width = max((len(scenario) for scenario, _ in groups), default=0)
        for (scenario, name), trials in groups.items():
            self._group(f"{scenario:<{width}}  {name}", trials, report.agents[name].scenarios[scenario])
        if report.agents:
            self._screen.line()
        for name, agent in report.agents.items():
            show_agent(self._screen, name, agent, report.min_pass_rate)
        for comparison in report.comparisons:
            show_comparison(self._screen, comparison)
        if not report.state_verified:
            self.note(UNVERIFIED)
        if report.run:
            self._screen.line((f"  stored in .orch/runs/{report.run}", "dim"))

    def _group(self, title: str, trials: list[Trial], summary: Summary) -> None:
        counts = Counter[str](trial.verdict for trial in trials)
        mark = BAD if counts["failed"] else GOOD if set(counts) == {"passed"} else DOUBT
        tally = trials[0].verdict if len(trials) == 1 else rate_text(summary)
        judged = {check.name for trial in trials for check in trial.checks if check.judged}
        notes = reliability_text(summary), f"({count(len(judged), 'check')} judged by a model)" * bool(judged)
        self._screen.line(mark, f" {title}  ", (tally, mark[1]), (f"  {'  '.join(filter(None, notes))}", "dim"))
        # One example of each way in which it went wrong.
        ways: dict[tuple[object, ...], Trial] = {}
        for trial in trials:
            if trial.verdict != "passed":
                failing = [check.name for check in trial.checks if check.status != "passed"]
                codes = [one.code for outcome in trial.outcomes for one in outcome.diagnoses]
                ways.setdefault((trial.verdict, trial.overlay, trial.reason.partition(":")[0], *failing, *codes), trial)
        for trial in list(ways.values())[:_MOST_EXAMPLES]:
            if len(trials) > 1 or trial.overlay:
                under = f", under {trial.overlay}" * bool(trial.overlay)
                self._screen.line((f"    trial {trial.number}: {trial.verdict}{under}", "bold"))
            self._trial(trial)
            self._screen.line()

    def _trial(self, trial: Trial) -> None:
        screen = self._screen
        for turn, message in enumerate(trial.messages[: len(trial.replies) + 1], 1):
            screen.line(("    user   ", "dim"), show(message, 300))
            calls = [call for call in trial.calls if call.turn == turn]
            for call in calls[:_MOST_CALLS]:
                show_call(screen, call, 11)
            if len(calls) > _MOST_CALLS:
                screen.block(f"… and {count(len(calls) - _MOST_CALLS, 'more call')}", 11, "dim")
            if turn <= len(trial.replies):
                screen.line(("    agent  ", "dim"), show(trial.replies[turn - 1], 300))
        for change in trial.others[:_MOST_EXAMPLES]:
            screen.line(("    other  ", "dim"), str(change))
        failing = [check for check in trial.checks if check.status != "passed"]
        if not any(trial.reason.endswith(f"{check.name}: {check.detail}") for check in failing):
            screen.block(trial.reason, 4, "red")
            screen.block("\n".join(trial.log.splitlines()[-6:]), 6, "dim")
        seen: set[str] = set()
        for check in failing:
            mark = DOUBT if check.status == "unknown" else BAD
            name = f" {check.name}" + " (judged)" * check.judged
            screen.line("    ", mark, name, f" is {check.status}" * (check.status != "failed"))
            for one in trial.outcomes:
                if one.name == check.name:
                    facts = f"tool: {one.response or 'not called'} · agent: {one.claim or 'no claim'}"
                    screen.block(f"{facts} · world: {one.state} · origin: {one.origin}", 8, "dim")
            lines = [line for line in check.detail.split("\n") if line.removeprefix("unexpected  ") not in seen]
            screen.block("\n".join(lines), 8)
            seen |= {line.removeprefix("unexpected  ") for line in lines if line.startswith("unexpected")}
