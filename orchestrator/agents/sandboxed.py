"""What the drivers of agents in the sandbox share: the time limit, and how the agent is ended."""

from abc import abstractmethod
from functools import cached_property

from orchestrator.lease.processes import Limit
from orchestrator.records.data import Ending

from .driver import Driver


class SandboxDriver(Driver):
    @abstractmethod
    def launch(self) -> None:
        """Load the agent, or start its server."""

    def log(self) -> str:
        """Return the end of what the agent printed, unless it runs in the worker."""
        return ""

    def start(self) -> None:
        home = self.agent.world
        recorder = self.lease.recorder
        recorder.blind = bool(home and self.lease.world[home].tables())
        was_recording = recorder.recording
        recorder.recording = False  # it may use a tool to fill its store
        self.launch()
        if self.lease.programs.running:
            self.lease.end_agents_start_up()
        recorder.recording = was_recording

    def stop(self, unfinished: Ending, spare_services: bool) -> str:
        recorder = self.lease.recorder
        if unfinished.status != "timeout":  # an agent that passed a limit is stopped at once
            self.lease.await_background(spare_services)
        log = self.log()
        recorder.ending_agent = True
        self.lease.kill(spare_services)
        recorder.abandon(unfinished)
        recorder.blind = False
        return log or self.lease.programs.log

    def outage(self) -> str:
        return self.lease.programs.egress.outage()

    @cached_property
    def limit(self) -> Limit:
        """All the limits of a conversation. `limits.time` counts from the first message, which first reads this."""
        recorder = self.lease.recorder
        model = self.lease.programs.model
        seconds = self.lease.limits.time

        def own_time() -> float:
            waited_for_model = model.waited if model else 0
            return recorder.agents_time() - waited_for_model

        end = own_time() + seconds

        def passed() -> str:
            found = recorder.exceeded()
            if not found and model:
                found = model.exceeded()
            if not found and own_time() > end:
                found = f"it ran for more than {seconds:g}s (limits.time)"
            return found

        return passed
