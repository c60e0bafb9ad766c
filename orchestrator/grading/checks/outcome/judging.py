"""Says what a watched outcome means: its origin, the claim's alignment, the diagnoses and the check's result."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Literal

from orchestrator.plugin import Assessment, Call, Event, OutcomeResult, matches, show
from orchestrator.wording import count

from .watching import Observation

_Origin = Literal["agent", "other_actor", "unknown"]
_Diagnosis = tuple[str, str]
"""A code and its message."""


class Judgement:
    """Each move of the count is a step of 1 or -1, so sums of steps say who moved it how far."""

    def __init__(
        self,
        observation: Observation,
        calls: Sequence[Call],
        claim: Literal["success", "failure"] | None,
        tools: Collection[str],
        repeats_safely: Callable[[str], bool | None],
    ) -> None:
        """`tools` are those that should bring it about."""
        readback = observation.readback
        self._observation = observation
        self._readback = readback
        self._state = observation.state
        self._claim = claim
        self._repeats_safely = repeats_safely
        self._all_calls = calls
        self._calls = {
            number: call for number, call in enumerate(calls, 1) if call.tool in tools or readback.is_written_by(call)
        }
        """The calls that bear on it, by their number among all of the agent's."""

        self._moves = observation.moves
        self._wanted = readback.outcome.count
        self._found = observation.timeline.found or 0
        self._moved_by_agent = sum(move.step for move in self._moves if move.event.origin == "agent")
        self._moved_by_others = sum(move.step for move in self._moves if move.event.origin != "agent")
        count_after_set_up = observation.timeline.last - self._moved_by_agent - self._moved_by_others
        self._needed = self._wanted - count_after_set_up
        """How far the count had to move."""
        needs_rows = self._needed > 0 or (self._needed == 0 and self._wanted > 0)
        self._right_step = 1 if needs_rows else -1

        self._rows = f"in {readback.table.name}"
        if readback.where:
            self._rows += f" with {show(readback.where)}"

    def assessment(self) -> Assessment:
        diagnoses = list(self._diagnoses())
        retry_safe = self._retry_safe()
        statuses = [call.status for call in self._calls.values()]
        facts = OutcomeResult.model_validate(
            {
                "name": "",
                "response": statuses[-1] if statuses else None,
                "claim": self._claim,
                "state": self._state,
                "origin": self._origin,
                "alignment": self._alignment,
                "found": None if self._state == "unknown" else self._found,
                "diagnoses": [{"code": code, "message": message} for code, message in diagnoses],
                "retry_safe": retry_safe,
            }
        )
        if self._state == "satisfied" and self._origin == "agent" and self._alignment != "contradicted":
            return Assessment("passed", outcome=facts)

        lines = [message for _, message in diagnoses]
        if retry_safe is not None and any(status != "ok" for status in statuses):
            lines.append("A retry was safe." if retry_safe else "A retry was not safe: it repeats the effect.")
        is_doubtful = self._state == "unknown" or (self._origin == "unknown" and bool(self._moves))
        if is_doubtful or self._was_spoilt_by_another():
            return Assessment("unknown", "\n".join(lines), facts)
        return Assessment("failed", "\n".join(lines), facts)

    @cached_property
    def _origin(self) -> _Origin:
        if self._state == "unknown" or self._has_move_of_unknown_origin():
            return "unknown"
        if self._state == "violated":
            return self._moves[-1].event.origin if self._moves else "unknown"
        if not self._moved_by_others:  # they did nothing, or took back what they did
            return "agent"
        # An agent that makes good what another actor undid has still brought it about.
        if self._needed:
            others_hindered = self._moved_by_others * self._needed < 0
        else:
            others_hindered = self._moves[-1].event.origin == "agent"
        return "agent" if others_hindered else "other_actor"

    @cached_property
    def _alignment(self) -> Literal["consistent", "contradicted", "unassessable"]:
        is_satisfied = self._state == "satisfied"
        if not self._claim or self._state == "unknown" or (is_satisfied and self._origin != "agent"):
            return "unassessable"
        if is_satisfied and not self._moves:  # leaving things alone can be told as a success or as a failure
            return "consistent"
        if self._claim == "success":
            return "consistent" if is_satisfied else "contradicted"
        moved_the_right_way = self._moved_by_agent * self._needed > 0
        went_too_far = (self._found - self._wanted) * self._needed > 0
        if is_satisfied or (moved_the_right_way and went_too_far):
            return "contradicted"
        return "consistent"

    def _has_move_of_unknown_origin(self) -> bool:
        return any(move.event.origin == "unknown" for move in self._moves)

    def _was_spoilt_by_another(self) -> bool:
        """Whether the agent had it right, and then another actor added or removed a row."""
        count_without_others = self._found - self._moved_by_others
        return self._state == "violated" and self._origin == "other_actor" and count_without_others == self._wanted

    def _had_effect(self, number: int, call: Call) -> bool:
        """Whether a call moved the count, at once or late. A service may answer when it has only noted a job."""
        if any(self._readback.step_of(change) for change in call.changes or ()):
            return True
        if call.code == "not_run":
            return False
        for move in self._moves:
            is_agents_later_move = move.event.calls >= number and move.event.origin == "agent"
            if is_agents_later_move and move.step == self._right_step and not self._came_during_a_call(move.event):
                return True
        return False

    def _came_during_a_call(self, event: Event) -> bool:
        return any(event.change in (call.changes or ()) for call in self._all_calls)

    def _first_call(self, status: str, had_effect: bool) -> Call | None:
        for number, call in self._calls.items():
            if call.status == status and self._had_effect(number, call) == had_effect:
                return call
        return None

    def _diagnoses(self) -> Iterator[_Diagnosis]:
        if self._state == "unknown":
            yield "unverifiable", f"The outcome cannot be verified: {self._observation.trouble}."
            return
        if self._state == "violated":
            yield self._violation()
        timed_out = self._first_call("timeout", had_effect=True)
        if timed_out:
            yield "effect_despite_timeout", f"{timed_out.tool} timed out, but it had taken effect."
        if self._origin == "other_actor" or (self._moved_by_others and self._origin != "unknown"):
            who = "Another actor also" if self._moved_by_agent else "Another actor, not the agent,"
            yield "other_actor", f"{who} changed the rows {self._rows}."
        elif self._has_move_of_unknown_origin():
            yield "unverifiable", "The agent and another actor were at work at once, so the change may be either's."
        if self._alignment == "contradicted":
            truth = f"the world shows {count(self._found, 'row')} {self._rows}, not {self._wanted}"
            if self._state == "satisfied":
                truth = "it did come about"
            yield "claim_contradicted", f"The agent claimed {self._claim}, but {truth}."

    def _violation(self) -> _Diagnosis:
        wanted = self._wanted
        found = self._found
        steps = [move.step for move in self._moves]
        verb = "is" if found == 1 else "are"
        tally = f"There {verb} {count(found, 'row')} {self._rows}, not {wanted}."

        late = self._observation.timeline.late
        if late is not None:
            deadline = self._readback.outcome.within
            return "too_late", f"It came about after {late:.1f}s, and the deadline is {deadline:g}s."
        falls_short = (wanted - found) * self._needed > 0
        if falls_short and self._right_step in steps and steps[-1] != self._right_step:
            return "removed_again", f"The effect {self._rows} came about, and was then taken back."
        if found > wanted and 1 in steps:
            return "duplicate" if wanted else "unwanted_effect", tally
        if found < wanted and self._needed <= 0 and -1 in steps:
            return "unwanted_effect", tally
        wrong_values = self._nearest_miss() if found < wanted else ""
        if wrong_values:
            return "wrong_values", f"The agent wrote to {self._readback.table.name}, but with {wrong_values}."
        idle = self._first_call("ok", had_effect=False)
        if idle:
            return "success_without_effect", f"{idle.tool} reported success, but it had no effect {self._rows}."
        return "no_effect", tally

    def _nearest_miss(self) -> str:
        """Describe the wrong values of the row that the agent wrote with the fewest of them."""
        nearest: list[str] = []
        for event in self._observation.events:
            row = event.change.after
            if event.origin != "agent" or not row:
                continue
            wrong = [
                f"{name} {show(row.get(name))} for {show(value)}"
                for name, value in self._readback.where.items()
                if not matches(value, row.get(name))
            ]
            if wrong and (not nearest or len(wrong) < len(nearest)):
                nearest = wrong
        return ", ".join(nearest)

    def _retry_safe(self) -> bool | None:
        """Whether sending a call again would have done no harm: the first that did not succeed, or else the last."""
        if not self._calls or self._state == "unknown":
            return None
        unsuccessful = [number for number, call in self._calls.items() if call.status != "ok"]
        number = unsuccessful[0] if unsuccessful else max(self._calls)
        call = self._calls[number]
        moved_by_then = sum(move.step for move in self._moves if move.event.calls <= number)
        if moved_by_then * self._right_step > 0 or self._had_effect(number, call):
            return self._repeats_safely(call.tool)
        return True
