"""An agent that is a Python function or object, which the worker imports and calls."""

from collections.abc import Sequence
from typing import Any

from orchestrator.lease.endings import allow_hosts_line, describe_exception
from orchestrator.lease.processes import Failed, NotItsFault, TooMuchOutput, deadline
from orchestrator.lease.programs import IMPORT_TIME
from orchestrator.values import jsonable
from orchestrator.worker.values import MAX_SIZE, is_too_large

from .sandboxed import SandboxDriver


class EntryDriver(SandboxDriver):
    @property
    def _entry(self) -> str | None:
        return self.agent.entry or self.agent.from_

    def launch(self) -> None:
        lease = self.lease
        late = deadline(max(IMPORT_TIME, lease.limits.time), "importing it")
        spec = self.agent.spec(lease.scope)
        reply = lease.programs.ask(lambda: late() or lease.recorder.exceeded(), "load_agent", spec=spec)
        if "unreachable" in reply:
            raise NotItsFault(f"the agent's entry {self._entry} cannot be reached: {reply['unreachable']}")
        if "missing" in reply:
            raise NotItsFault(
                f"the agent's environment is incomplete: {describe_exception(reply)}\n"
                "Name its dependencies in orch.yaml:  runtime: {install: requirements.txt}"
            )
        if "raised" in reply:
            raise Failed(f"importing it raised {describe_exception(reply)}")
        untaken_keys = reply["result"]
        if untaken_keys:
            key = untaken_keys[0]
            place = self.agent.inject_place(key)
            raise NotItsFault(f"{place}: inject: neither {self._entry} nor a factory takes {key}")

    def ask(self, messages: Sequence[str], replies: Sequence[str]) -> Any:
        args = jsonable(self.agent.args.resolve(self.lease.scope)) if self.agent.args else {}
        reply = self.lease.programs.ask(self.limit, "turn", message=messages[-1], args=args)
        if "result" in reply:
            return _answer_in(reply)
        if "unreachable" in reply:
            raise NotItsFault(f"the agent {self._entry} cannot be used: {reply['unreachable']}")
        raised = reply["raised"]
        if raised["refusal"] and not raised["where"]:  # the agent's own code was never entered
            raise NotItsFault(f"{self._entry} cannot be called with the message and its `args`: {raised['text']}")
        raise Failed(describe_exception(reply))


def _answer_in(reply: dict[str, Any]) -> Any:
    answer = reply["result"]
    if is_too_large(answer):
        raise TooMuchOutput(f"its reply has more than {MAX_SIZE:,} characters")
    if isinstance(answer, dict) and answer.get("error") and reply["hosts"]:
        host = reply["hosts"][0]
        return {"error": f"{answer['error']}\nThe sandbox blocks {host}. To open it:  {allow_hosts_line(host)}"}
    return answer
