"""A model that plays a scenario's solution, so that the agent's real loop and its wiring run with no key."""

import json
import re
import threading
from collections.abc import Mapping
from typing import Any

from orchestrator.contract.cases import CellInteger, CellReal
from orchestrator.contract.reading import Written
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import Step
from orchestrator.lease.lease import Lease
from orchestrator.plugin.errors import InputError
from orchestrator.plugin.text import show, suggest
from orchestrator.plugin.values import jsonable, parsed

from .dialects import Answer, Prompt, ToolCall
from .exchange import Ask, Reply, Unanswerable, estimated_tokens

_UNSAID = "Done."  # for a solution with no reply; frameworks ask again after an empty one


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def offered_as(name: str, prompt: Prompt) -> str | None:
    """Frameworks change a name's case and punctuation, and put a server's name before it."""
    alike = [one for one in prompt.tools if _plain(one) == _plain(name)]
    prefixed = [one for one in prompt.tools if re.fullmatch(rf".+[_.-]{re.escape(name)}", one)]
    return name if name in prompt.tools else next((found[0] for found in (alike, prefixed) if len(found) == 1), None)


def _as_declared(args: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """A strict schema requires even the optional arguments, and a model then sends their defaults."""
    known, sent = schema.get("properties") or {}, dict(args)
    for name, field in known.items():
        field = field if isinstance(field, dict) else {}
        if name not in sent and name in (schema.get("required") or ()):
            nullable = "null" in json.dumps([field.get("type"), field.get("anyOf")])
            sent |= {name: field.get("default")} if nullable or "default" in field else {}
        elif isinstance(sent.get(name), CellInteger | CellReal) and field.get("type") == "string":
            sent[name] = str(sent[name])
    return sent


class Script:
    def __init__(self, scenario: Scenario, lease: Lease, proved: Mapping[str, Any]) -> None:
        """`proved` are the results that the solution saved, for those that the agent does not bring."""
        self._lease, self._saved = lease, dict(proved)
        self._turns: list[list[Written[Step]]] = [[]]
        for step in scenario.file.solution:
            self._turns[-1].append(step)
            self._turns += [[]] * (step.preview.reply is not None)
        self._played: dict[int, int] = {}
        self._waiting: tuple[Step, int] | None = None
        self._last: tuple[Any, Answer] | None = None
        self._number = 0
        self._lock = threading.Lock()

    def reply(self, ask: Ask) -> Reply:
        if not ask.dialect:
            return self._aside(ask)
        with self._lock:
            if unanswered := [one for one in ask.prompt.asked if one not in ask.prompt.results]:
                return Reply.error(400, f"the tool call {unanswered[0]} must be followed by its result")
            # A request that has not moved on gets the same answer, as it would from a model.
            if not self._last or self._last[0] != (self._lease.recorder.turn, ask.body):
                self._number += 1
                self._collect()
                self._last = (self._lease.recorder.turn, ask.body), self._next(ask)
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

    def _collect(self) -> None:
        if self._waiting and (step := self._waiting[0]).save:
            made = [call for call in self._lease.recorder.calls[self._waiting[1] :] if call.tool == step.call]
            if made and made[-1].status == step.expect:
                self._saved[step.save] = made[-1].result
        self._waiting = None

    def _next(self, ask: Ask) -> Answer:
        turn = self._lease.recorder.turn
        steps, played = [*self._turns, *[[]] * turn][turn - 1], self._played.get(turn, 0)
        self._played[turn] = played + 1
        # An agent that asks again after the reply hears it again.
        written = steps[played] if played < len(steps) else steps[-1] if steps and steps[-1].preview.reply else None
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
            args = jsonable(_as_declared(step.args, prompt.tools[offered]))
            call = ToolCall(f"call_orch{self._number}", offered, json.dumps(args, ensure_ascii=False))
            self._waiting = step, len(self._lease.recorder.calls)
            return "", [call]
        said = step.reply if step.model_says is None else step.model_says
        if said is None:
            raise Unanswerable(f"a model cannot take a `{step.action}` step. Write it as a call of a tool.")
        text = said if isinstance(said, str) else json.dumps(jsonable(said), ensure_ascii=False)
        if prompt.must_call:
            tools = ", ".join(prompt.tools)
            raise Unanswerable(f"the agent demands a call of one of {tools}, not {show(text, 60)}. Add a `model_call`.")
        if prompt.wants_json and parsed(text) is text:
            raise Unanswerable(f"the agent demands JSON, not {show(text, 60)}. Add a step:  - model_says: {{…}}")
        return text, []
