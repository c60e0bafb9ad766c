"""A model that plays a scenario's solution, so that the agent's real loop and its wiring run with no key."""

import json
import threading
from collections.abc import Mapping
from typing import Any

from orchestrator.contract.reading import Written
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import Step
from orchestrator.errors import InputError
from orchestrator.lease.lease import Lease
from orchestrator.values import jsonable, parsed
from orchestrator.wording import show, suggest

from .exchange import Ask, Reply, Unanswerable, estimated_tokens
from .fitting import as_declared, is_withheld, offered_as, output_tool, unpaired
from .protocols import Answer, Prompt, ToolCall

_UNSAID = "Done."  # for a solution with no reply; frameworks ask again after an empty one
_PATIENCE = 2.0  # seconds for which a request waits for one that was sent beside it


class Script:
    def __init__(self, scenario: Scenario, lease: Lease, proved: Mapping[str, Any]) -> None:
        """`proved` are the results that the solution saved, for those that the agent does not bring."""
        self._lease, self._saved = lease, dict(proved)
        self._turns: list[list[Written[Step]]] = [[]]
        for step in scenario.file.solution:
            self._turns[-1].append(step)
            self._turns += [[]] * (step.preview.reply is not None)
        self._played: dict[int, int] = {}
        self._waiting: tuple[Step, int, str] | None = None
        self._last: tuple[Any, Answer] | None = None
        self._number = 0
        self._lock = threading.Condition()

    def reply(self, ask: Ask) -> Reply:
        if not ask.dialect:
            return self._aside(ask)
        with self._lock:
            if complaint := unpaired(ask.prompt) or self._collect(ask.prompt):
                return Reply.error(400, complaint)
            # A request that has not moved on gets the same answer, as it would from a model.
            if not self._last or self._last[0] != (self._lease.recorder.turn, ask.body):
                self._give_way(ask.prompt)
                self._number += 1
                self._last = (self._lease.recorder.turn, ask.body), self._next(ask)
                self._lock.notify_all()
            return Reply(200, ask.dialect.body(self._last[1], ask.body))

    def take_back(self) -> None:
        """The last call was garbled on its way, so it is made again."""
        with self._lock:
            self._played[self._lease.recorder.turn] -= 1
            self._waiting = self._last = None

    @staticmethod
    def _aside(ask: Ask) -> Reply:
        path = ask.path.partition("?")[0]
        if path.endswith(("/count_tokens", "/input_tokens")):
            return Reply(200, {"input_tokens": estimated_tokens(ask.body)})
        if ask.method == "GET" and path.endswith("/models"):
            return Reply(200, {"object": "list", "data": [{"id": "scripted", "object": "model"}], "has_more": False})
        raise Unanswerable(f"a script cannot answer {ask.method} {path}. Use --model record, and then replay.")

    def _collect(self, prompt: Prompt) -> str:
        """Save the last call's result, or say why a model could not know it."""
        if self._waiting and (step := self._waiting[0]).save:
            _, since, key = self._waiting
            made = [call for call in self._lease.recorder.calls[since:] if call.tool == step.call]
            if made and made[-1].status == step.expect:
                if key in prompt.results and not made[-1].fault and is_withheld(made[-1].result, prompt.results[key]):
                    told = show(prompt.results[key], 60)
                    return f"the model needs the result of {step.call}, and the agent gave it only {told}"
                self._saved[step.save] = made[-1].result
        return ""

    def _position(self, turn: int) -> tuple[list[Written[Step]], int]:
        return [*self._turns, *[[]] * turn][turn - 1], self._played.get(turn, 0)

    def _is_main_loop(self, prompt: Prompt) -> bool:
        steps = (step.preview.model_call for turn in self._turns for step in turn)
        if any(offered_as(name, prompt) for name in (*self._lease.contract.file.tools, *steps) if name):
            return True
        return bool(prompt.tools) and not (prompt.wants_json or prompt.must_call)

    def _give_way(self, prompt: Prompt) -> None:
        """A guardrail starts beside its agent, and either may ask first. The one's step must not go to the other."""

        def is_past_guardrails() -> bool:
            steps, played = self._position(self._lease.recorder.turn)
            return played >= len(steps) or any(one.preview.model_says is None for one in steps[: played + 1])

        if self._is_main_loop(prompt):
            self._lock.wait_for(is_past_guardrails, _PATIENCE)

    def _next(self, ask: Ask) -> Answer:
        self._waiting, turn, prompt = None, self._lease.recorder.turn, ask.prompt
        steps, played = self._position(turn)
        self._played[turn] = played + 1
        reply = next((one for one in steps if one.preview.reply is not None), None)
        # A check on the reply is asked after it, but written before it, as a reply ends its turn.
        checks = all(isinstance(one.preview.model_says, dict) for one in steps[played:-1])
        wants_words = self._is_main_loop(prompt) and not (prompt.wants_json or prompt.must_call)
        if reply and steps[-1] is reply and played < len(steps) and checks and wants_words:
            steps.insert(played, steps.pop())
        # An agent that asks again after the reply hears it again.
        written = steps[played] if played < len(steps) else reply
        try:
            step = written.resolve(self._lease.scope.plus(self._saved)) if written else Step(reply=_UNSAID)
            text, calls = self._play(step, ask.prompt)
        except (Unanswerable, InputError) as problem:
            where = f"{written.place}: " if written and isinstance(problem, Unanswerable) else ""
            raise Unanswerable(f"the script cannot be played: {where}{problem}") from None
        used = estimated_tokens([text, [call.arguments for call in calls]])
        return Answer(f"orch{self._number}", text, calls, estimated_tokens(ask.body), used)

    def _play(self, step: Step, prompt: Prompt) -> tuple[str, list[ToolCall]]:
        if name := step.call or step.model_call:
            if not (offered := offered_as(name, prompt)):
                raise Unanswerable(
                    f"the agent does not offer its model the tool {name}. {suggest(name, prompt.tools)}\n"
                    "If it first needs a handoff or another answer, add a `model_call` or `model_says` step."
                )
            # A step that is to be refused may have the wrong arguments on purpose.
            args = step.args if step.expect == "refused" else as_declared(name, step.args, prompt.tools[offered])
            call = self._call(offered, args)
            self._waiting = step, len(self._lease.recorder.calls), call.id
            return "", [call]
        said = step.reply if step.model_says is None else step.model_says
        if said is None:
            raise Unanswerable(f"a model cannot take a `{step.action}` step. Write it as a call of a tool.")
        text = said if isinstance(said, str) else json.dumps(jsonable(said), ensure_ascii=False)
        if prompt.must_call:
            if taker := output_tool(parsed(text), prompt, self._lease.contract.file.tools):
                return "", [self._call(taker, parsed(text))]
            tools = ", ".join(prompt.tools)
            raise Unanswerable(f"the agent demands a call of one of {tools}, not {show(text, 60)}. Add a `model_call`.")
        if prompt.wants_json and parsed(text) is text:
            raise Unanswerable(f"the agent demands JSON, not {show(text, 60)}. Add a step:  - model_says: {{…}}")
        return text, []

    def _call(self, tool: str, args: Mapping[str, Any]) -> ToolCall:
        return ToolCall(f"call_orch{self._number}", tool, json.dumps(jsonable(args), ensure_ascii=False))
