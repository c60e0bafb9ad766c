"""An agent that is a command. It runs once for each turn, reads the message and prints the reply."""

from collections.abc import Sequence
from typing import Any

from orchestrator.formats.shortening import end_of
from orchestrator.lease.processes import Died, NotItsFault, OverLimit, run_command
from orchestrator.sandbox.channel import Ended
from orchestrator.values import parsed

from .sandboxed import SandboxDriver

_SHELL_CANNOT_RUN_IT = (126, 127)


class CommandDriver(SandboxDriver):
    _log = ""

    def launch(self) -> None:
        """There is nothing to start before the first message."""

    def log(self) -> str:
        return self._log

    def ask(self, messages: Sequence[str], replies: Sequence[str]) -> Any:
        assert self.agent.command
        link = self.lease.slot.link
        command = self.agent.command.resolve(self.lease.scope)
        channel = self.lease.programs.spawn("command", ["/bin/sh", "-c", command])
        try:
            output, ended = run_command(link, channel, messages[-1], self.limit)
        except OverLimit:
            self._log = link.log(channel)
            raise
        self._log = ended.log
        if _could_not_run(ended):
            raise NotItsFault(f"the agent's command cannot be run: {end_of(ended.log.strip(), 300)}")
        if ended.code:
            raise Died(ended)
        answer = parsed(output)
        if isinstance(answer, dict) and answer and answer.keys() <= {"reply", "claim", "error"}:
            return answer
        return output.strip()


def _could_not_run(ended: Ended) -> bool:
    python_lacks_the_script = ended.code == 2 and "can't open file" in ended.log
    return ended.code in _SHELL_CANNOT_RUN_IT or python_lacks_the_script
