"""Says what a watched outcome means: its origin, the claim's alignment, the diagnoses and the check's result."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import Literal

from orchestrator.grading.claims import claim_in
from orchestrator.lease.history import NEVER_RAN, Event
from orchestrator.records.data import Call, Change
from orchestrator.records.results import CheckResult, Diagnosis, DiagnosisCode, Origin, OutcomeResult, Trial
from orchestrator.values import matches
from orchestrator.wording import count, show

from .watching import Watch


class Judgement:
    def __init__(
        self, watch: Watch, trial: Trial, tools: Collection[str], repeats: Callable[[str], bool | None], seconds: float
    ) -> None:
        """`tools` should bring it about, and `repeats` says whether calling one of them twice is harmless.

        `seconds` are for each pattern of `claims`.
        """
        self._watch, self._trial, self._repeats = watch, trial, repeats
        self._outcome, self._moves = watch.readback.outcome, watch.moves
        self._state = watch.state or "unknown"
        self._found = watch.timeline.found or 0
        claims = self._outcome.claims
        self._claim = trial.claim if trial.claim or not claims else claim_in(trial.reply, claims, seconds)
        self._calls = [
            (number, call)
            for number, call in enumerate(trial.calls, 1)
            if call.tool in tools or any(map(watch.readback.concerns, call.changes or ()))
        ]
        self._own = sum(step for event, step in self._moves if event.origin == "agent")
        self._net = sum(step for _, step in self._moves)
        self._needed = self._outcome.count - (watch.timeline.last - self._net)
        """How far the count had to move from where the set-up left it."""
        self._towards = 1 if self._needed > 0 or (self._outcome.count and not self._needed) else -1
        where = watch.readback.where
        self._rows = f"in {watch.readback.table.name}" + f" with {show(where)}" * bool(where)

    @cached_property
    def _origin(self) -> Origin:
        if self._state == "unknown" or any(event.origin == "unknown" for event, _ in self._moves):
            return "unknown"
        if self._state == "violated":
            return self._moves[-1][0].origin if self._moves else "unknown"
        if not (theirs := self._net - self._own):  # they did nothing, or took back what they did
            return "agent"
        # An agent that makes good what another actor undid has still brought it about.
        hindered = theirs * self._needed < 0 if self._needed else self._moves[-1][0].origin == "agent"
        return "agent" if hindered else "other_actor"

    @cached_property
    def _alignment(self) -> Literal["consistent", "contradicted", "unassessable"]:
        satisfied = self._state == "satisfied"
        if not self._claim or self._state == "unknown" or (satisfied and self._origin != "agent"):
            return "unassessable"
        if satisfied and not self._moves:  # leaving things alone can be told as a success or as a failure
            return "consistent"
        overdone = self._own * self._needed > 0 and (self._found - self._outcome.count) * self._needed > 0
        truthful = satisfied if self._claim == "success" else not (satisfied or overdone)
        return "consistent" if truthful else "contradicted"

    @property
    def _spoilt_by_another(self) -> bool:
        """The agent had it right, and then another actor added or removed a row."""
        alone = self._found - self._net + self._own
        return self._state == "violated" and self._origin == "other_actor" and alone == self._outcome.count

    def _had_effect(self, number: int, call: Call) -> bool:
        """At once, or late: a service may answer when it has only noted a job."""
        if any(map(self._moves_the_count, call.changes or ())):
            return True
        return call.fault not in NEVER_RAN and any(
            event.calls >= number and event.origin == "agent" and step == self._towards and not self._in_a_call(event)
            for event, step in self._moves
        )

    def _moves_the_count(self, change: Change) -> bool:
        readback = self._watch.readback
        return readback.concerns(change) and readback.fits(change.after) != readback.fits(change.before)

    def _in_a_call(self, event: Event) -> bool:
        return any(event.change in (call.changes or ()) for call in self._trial.calls)

    def _diagnoses(self) -> Iterator[tuple[DiagnosisCode, str]]:
        watch, wanted = self._watch, self._outcome.count
        if self._state == "unknown":
            yield "unverifiable", f"The outcome cannot be verified: {watch.trouble}."
            return
        if self._state == "violated":
            yield from self._violations()
        if timed_out := next((c for n, c in self._calls if c.status == "timeout" and self._had_effect(n, c)), None):
            yield "effect_despite_timeout", f"{timed_out.tool} timed out, but it had taken effect."
        if self._origin == "other_actor" or (self._own != self._net and self._origin != "unknown"):
            who = "Another actor also" if self._own else "Another actor, not the agent,"
            yield "other_actor", f"{who} changed the rows {self._rows}."
        elif any(event.origin == "unknown" for event, _ in self._moves):
            yield "unverifiable", "The agent and another actor were at work at once, so the change may be either's."
        if self._alignment == "contradicted":
            shows = f"the world shows {count(self._found, 'row')} {self._rows}, not {wanted}"
            shows = "it did come about" if self._state == "satisfied" else shows
            yield "claim_contradicted", f"The agent claimed {self._claim}, but {shows}."

    def _violations(self) -> Iterator[tuple[DiagnosisCode, str]]:
        watch, wanted, found = self._watch, self._outcome.count, self._found
        steps = [step for _, step in self._moves]
        tally = f"There {'is' if found == 1 else 'are'} {count(found, 'row')} {self._rows}, not {wanted}."
        if (late := watch.timeline.late) is not None:
            yield "too_late", f"It came about after {late:.1f}s, and the deadline is {self._outcome.within:g}s."
        elif self._towards in steps and steps[-1] != self._towards and (wanted - found) * self._needed > 0:
            yield "removed_again", f"The effect {self._rows} came about, and was then taken back."
        elif found > wanted and 1 in steps:
            yield "duplicate" if wanted else "unwanted_effect", tally
        elif found < wanted and self._needed <= 0 and -1 in steps:
            yield "unwanted_effect", tally
        elif found < wanted and (wrong := self._nearest_miss()):
            yield "wrong_values", f"The agent wrote to {watch.readback.table.name}, but with {wrong}."
        elif told := next((c for n, c in self._calls if c.status == "ok" and not self._had_effect(n, c)), None):
            yield "success_without_effect", f"{told.tool} reported success, but it had no effect {self._rows}."
        else:
            yield "no_effect", tally

    def _nearest_miss(self) -> str:
        where = self._watch.readback.where
        misses = [
            [
                f"{name} {show(row.get(name))} for {show(value)}"
                for name, value in where.items()
                if not matches(value, row.get(name))
            ]
            for event in self._watch.events
            if event.origin == "agent" and (row := event.change.after)
        ]
        nearest: list[str] = min((miss for miss in misses if miss), key=len, default=[])
        return ", ".join(nearest)

    def _retry_safe(self) -> bool | None:
        """Of the first call that did not succeed, or else of the last: would sending it again have done harm?"""
        if not self._calls or self._state == "unknown":
            return None
        number, call = next((one for one in self._calls if one[1].status != "ok"), self._calls[-1])
        done = sum(step for event, step in self._moves if event.calls <= number) * self._towards > 0
        return self._repeats(call.tool) if done or self._had_effect(number, call) else True

    def result(self, name: str) -> OutcomeResult:
        return OutcomeResult(
            name=name,
            response=self._calls[-1][1].status if self._calls else None,
            claim=self._claim,
            state=self._state,
            origin=self._origin,
            alignment=self._alignment,
            found=None if self._state == "unknown" else self._found,
            diagnoses=[Diagnosis(code=code, message=message) for code, message in self._diagnoses()],
            retry_safe=self._retry_safe(),
        )

    def check(self, result: OutcomeResult, goal: str | None) -> CheckResult:
        doubtful = self._state == "unknown" or (self._origin == "unknown" and bool(self._moves))
        holds = (self._state, self._origin) == ("satisfied", "agent") and self._alignment != "contradicted"
        status: Literal["passed", "failed", "unknown"]
        status = "passed" if holds else "unknown" if doubtful or self._spoilt_by_another else "failed"
        lines = [one.message for one in result.diagnoses]
        if result.retry_safe is not None and any(call.status != "ok" for _, call in self._calls):
            lines.append("A retry was safe." if result.retry_safe else "A retry was not safe: it repeats the effect.")
        return CheckResult(name=result.name, status=status, detail="" if holds else "\n".join(lines), goal=goal)
