"""A model that plays a scenario's solution, so that the agent's real loop and its wiring run with no key.

Each request gets the next step of the current turn. That is not quite enough for real frameworks, which also ask models
on the side: an input guardrail runs beside the agent and may ask before or after it, and an output guardrail asks after
the reply. The script tells those requests from the agent's main loop by the tools and the format that they ask for.
"""

import json
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.contract.reading import Written
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import Step
from orchestrator.errors import InputError
from orchestrator.lease.lease import Lease
from orchestrator.plugin.models import ModelAnswer, ModelPrompt, ModelToolCall
from orchestrator.values import jsonable, parsed
from orchestrator.wording import show, suggest

from .exchange import Json, Reply, RoutedRequest, Unanswerable, estimate_answer_tokens, estimate_tokens
from .fitting import fit_arguments, history_error, is_withheld, offered_name, output_tool, results_in

_DEFAULT_REPLY = "Done."  # for a solution with no reply, because frameworks ask again after an empty one
_GUARDRAIL_WAIT = 2.0  # seconds for which the main loop's request waits for a guardrail's


@dataclass
class _Turn:
    """The solution's steps for one message of the user's."""

    steps: list[Written[Step]]
    played: int = 0

    @property
    def reply(self) -> Written[Step] | None:
        for step in self.steps:
            if step.preview.reply is not None:
                return step
        return None

    def is_past_input_guardrails(self) -> bool:
        """Return True unless the next step is one of the `model_says` steps with which the turn opens."""
        if self.played >= len(self.steps):
            return True
        return any(step.preview.model_says is None for step in self.steps[: self.played + 1])

    def put_reply_before_output_guardrails(self) -> None:
        """Play the reply next, if only mappings for guardrails stand before it.

        A guardrail on the reply is asked after it, but is written before it, because a reply ends its turn.
        """
        remaining = self.steps[self.played :]
        if not remaining or remaining[-1] is not self.reply:
            return
        if all(isinstance(step.preview.model_says, dict) for step in remaining[:-1]):
            self.steps.insert(self.played, self.steps.pop())

    def take_step(self) -> Written[Step] | None:
        """Return the next step. An agent that asks again after the last one hears the reply again."""
        self.played += 1
        if self.played <= len(self.steps):
            return self.steps[self.played - 1]
        return self.reply


@dataclass(frozen=True)
class _PendingCall:
    """A call that the script has asked for, and whose result the next request should bring."""

    step: Step
    id: str
    calls_before: int
    """How many calls the recorder had when the script asked for this one."""


@dataclass(frozen=True)
class _LastAnswer:
    turn: int
    request_body: Json
    answer: ModelAnswer


def _split_into_turns(solution: Sequence[Written[Step]]) -> dict[int, _Turn]:
    turns: dict[int, _Turn] = {}
    number = 1
    for step in solution:
        turns.setdefault(number, _Turn([])).steps.append(step)
        if step.preview.reply is not None:
            number += 1
    return turns


class Script:
    def __init__(self, scenario: Scenario, lease: Lease, proved: Mapping[str, Any]) -> None:
        """`proved` holds the results that the solution saved. They stand in for any that the agent does not bring."""
        self._lease = lease
        self._saved = dict(proved)
        self._turns = _split_into_turns(scenario.file.solution)
        self._model_calls = [step.preview.model_call for step in scenario.file.solution if step.preview.model_call]
        self._pending: _PendingCall | None = None
        self._last: _LastAnswer | None = None
        self._answers_given = 0
        self._exchanges: list[tuple[RoutedRequest, Json]] = []
        self._condition = threading.Condition()

    def reply(self, request: RoutedRequest) -> Reply:
        with self._condition:
            if request.is_completion:
                error = history_error(request.prompt) or self._save_pending_result(request.prompt)
                if error:
                    return request.error(400, error)
                body = request.protocol.write_answer(self._answer(request), request)
            else:
                body = _auxiliary_answer(request, self._exchanges)
            self._exchanges.append((request, body))
            return Reply(200, body)

    def repeat_last_step(self) -> None:
        """Play the last step once more, because its call was garbled on the way to the agent."""
        with self._condition:
            self._turn.played -= 1
            self._pending = None
            self._last = None

    @property
    def _turn(self) -> _Turn:
        return self._turns.setdefault(self._lease.recorder.turn, _Turn([]))

    def _save_pending_result(self, prompt: ModelPrompt) -> str:
        """Save the result of the last call if its step says to. Return the reason if a model could not know it."""
        pending = self._pending
        if pending is None or not pending.step.save:
            return ""
        step = pending.step
        calls = [call for call in self._lease.recorder.calls[pending.calls_before :] if call.tool == step.call]
        if not calls or calls[-1].status != step.expect:
            return ""
        call = calls[-1]
        passed_on = results_in(prompt).get(pending.id)
        if passed_on is not None and not call.fault and is_withheld(call.result, passed_on):
            return f"the model needs the result of {step.call}, and the agent gave it only {show(passed_on, 60)}"
        self._saved[pending.step.save] = call.result
        return ""

    def _answer(self, request: RoutedRequest) -> ModelAnswer:
        # A request that has not moved on gets the same answer, as it would from a model.
        last = self._last
        if last and last.turn == self._lease.recorder.turn and last.request_body == request.body:
            return last.answer

        prompt = request.prompt
        if self._is_main_loop(prompt):
            # A guardrail starts beside its agent, and either may ask first. Its step must not go to the agent.
            self._condition.wait_for(lambda: self._turn.is_past_input_guardrails(), _GUARDRAIL_WAIT)
            if not prompt.wants_json and not prompt.must_call:
                self._turn.put_reply_before_output_guardrails()

        self._answers_given += 1
        self._pending = None
        played = self._play_next_step(prompt)
        answer = ModelAnswer(
            id=f"orch{self._answers_given}",
            text=played.text,
            calls=played.calls,
            input_tokens=estimate_tokens(request.body),
            output_tokens=estimate_answer_tokens(played.text, played.calls),
        )
        self._last = _LastAnswer(self._lease.recorder.turn, request.body, answer)
        self._condition.notify_all()
        return answer

    def _is_main_loop(self, prompt: ModelPrompt) -> bool:
        known_tools = [*self._lease.contract.file.tools, *self._model_calls]
        if any(offered_name(name, prompt) for name in known_tools):
            return True
        return bool(prompt.tools) and not prompt.wants_json and not prompt.must_call

    def _play_next_step(self, prompt: ModelPrompt) -> ModelAnswer:
        written = self._turn.take_step()
        try:
            if written is None:
                return self._play(Step(reply=_DEFAULT_REPLY), prompt)
            return self._play(written.resolve(self._lease.scope.plus(self._saved)), prompt)
        except InputError as problem:  # its message has the place already
            raise Unanswerable(f"the script cannot be played: {problem}") from None
        except Unanswerable as problem:
            place = f"{written.place}: " if written else ""
            raise Unanswerable(f"the script cannot be played: {place}{problem}") from None

    def _play(self, step: Step, prompt: ModelPrompt) -> ModelAnswer:
        tool = step.call or step.model_call
        if tool:
            return self._play_call(tool, step, prompt)
        if step.model_says is not None:
            return self._play_words(step.model_says, prompt)
        if step.reply is not None:
            return self._play_words(step.reply, prompt)
        raise Unanswerable(f"a model cannot take a `{step.action}` step. Write it as a call of a tool.")

    def _play_call(self, tool: str, step: Step, prompt: ModelPrompt) -> ModelAnswer:
        offered = offered_name(tool, prompt)
        if not offered:
            raise Unanswerable(
                f"the agent does not offer its model the tool {tool}. {suggest(tool, prompt.tools)}\n"
                "If it first needs a handoff or another answer, add a `model_call` or `model_says` step."
            )
        args = step.args
        if step.expect != "refused":  # a step that is to be refused may have the wrong arguments on purpose
            args = fit_arguments(tool, args, prompt.tools[offered])
        call = self._make_call(offered, args)
        self._pending = _PendingCall(step, call.id, len(self._lease.recorder.calls))
        return ModelAnswer(calls=[call])

    def _play_words(self, words: Any, prompt: ModelPrompt) -> ModelAnswer:
        text = words if isinstance(words, str) else _to_json(words)
        value = parsed(text)
        if prompt.must_call:
            tool = output_tool(value, prompt, self._lease.contract.file.tools)
            if tool:
                return ModelAnswer(calls=[self._make_call(tool, value)])
            tools = ", ".join(prompt.tools)
            raise Unanswerable(f"the agent demands a call of one of {tools}, not {show(text, 60)}. Add a `model_call`.")
        if prompt.wants_json and isinstance(value, str):
            raise Unanswerable(f"the agent demands JSON, not {show(text, 60)}. Add a step:  - model_says: {{…}}")
        return ModelAnswer(text=text)

    def _make_call(self, tool: str, args: Mapping[str, Any]) -> ModelToolCall:
        return ModelToolCall(f"call_orch{self._answers_given}", tool, _to_json(args))


def _auxiliary_answer(request: RoutedRequest, earlier: Sequence[tuple[RoutedRequest, Json]]) -> Json:
    body = request.protocol.write_auxiliary(request, estimate_tokens(request.body))
    if body is None:
        body = request.protocol.write_held(request, earlier)
    if body is None:
        raise Unanswerable(
            f"a script cannot answer {request.method} {request.endpoint}. Use --model record, and then replay."
        )
    return body


def _to_json(value: Any) -> str:
    return json.dumps(jsonable(value), ensure_ascii=False)
