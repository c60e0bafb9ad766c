"""Finds the tools whose results have changed since a recording was made, and says what to do about one.

A recording that is stale for this reason may have caught a bug, and recording it again would hide that. So a recording
keeps its trial's calls, and a digest of what the scenario's snapshot then said of each tool. If the snapshot says
something else now, somebody has accepted a change in that tool.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from orchestrator.plugin.models import ModelPrompt
from orchestrator.records.data import Call
from orchestrator.values import jsonable

from .drift import Drift
from .fitting import results_in


class RecordedCall(BaseModel, defer_build=True):
    tool: str
    args: Any
    status: str = "ok"
    result: Any = None
    fault: str | None = None
    wrote: bool = Field(default=False, exclude=True)

    @classmethod
    def of(cls, call: Call) -> "RecordedCall":
        result = call.result
        if result is None and call.status != "ok":
            result = call.detail.partition("\n")[0]  # a traceback follows, which moves with every edit
        return cls(
            tool=call.tool,
            args=jsonable(call.args),
            status=call.status,
            result=jsonable(result),
            fault=call.fault,
            wrote=call.changes != (),
        )


@dataclass(frozen=True)
class Pinned:
    """What a scenario's snapshot says of its tools."""

    path: str = ""
    """Empty if the contract has turned snapshots off."""
    digests: Mapping[str, str] | None = None
    """Of each tool's calls and results. None if there is no snapshot."""

    def has_accepted(self, tool: str, then: Mapping[str, str] | None) -> bool:
        """`then` holds the digests from the time of the recording."""
        if then is None or self.digests is None or tool not in self.digests:
            return False
        return self.digests[tool] != then.get(tool)

    def advice(self, tool: str, then: Mapping[str, str] | None) -> str:
        """Return what to do about a change that has not been accepted."""
        if not self.path:
            return (
                "Mend the tool or, if the change is meant, delete the recording. "
                "A snapshot would put such a change up for review, but orch.yaml has  snapshots: false"
            )
        if then is None or self.digests is None:
            return (
                f"No snapshot from the time of the recording shows that this is meant. Review {tool} in the snapshot "
                f"{self.path}, and mend the tool or, if the change is meant, delete the recording."
            )
        return (
            f"The snapshot {self.path} has accepted no change in {tool}. Mend the tool or, if the change is meant, "
            "have the solution make this call, and accept it with:  orch prove --update-snapshots"
        )


@dataclass(frozen=True)
class ChangedResult:
    tool: str
    difference: str


def changed_calls(
    recorded: Sequence[RecordedCall], present: Sequence[RecordedCall], drift: Drift, skipped: Container[int]
) -> Iterator[ChangedResult]:
    """Compare the results of the same calls, until the trial makes a write that the recorded one did not.

    `skipped` numbers the present calls that are known to have given the model what they gave it before.
    """
    unpaired = list(recorded)
    for number, call in enumerate(present):
        same_tool = (old for old in unpaired if old.tool == call.tool)
        twin = next((old for old in same_tool if drift.matches(old.args, call.args)), None)
        if twin is None:
            if call.wrote:
                return
            continue
        unpaired.remove(twin)
        old, new = (own.model_dump(include={"status", "result"}) for own in (twin, call))
        if number not in skipped and not twin.fault and not call.fault and not drift.matches(old, new):
            yield ChangedResult(call.tool, drift.difference(old, new))


def called_as_recorded(recorded: Sequence[RecordedCall], present: Sequence[RecordedCall], drift: Drift) -> set[str]:
    """Return the tools that have been called, and only with recorded arguments, so that `changed_calls` judges them."""
    tools = {call.tool for call in present}
    for call in present:
        if not any(old.tool == call.tool and drift.matches(old.args, call.args) for old in recorded):
            tools.discard(call.tool)
    return tools


def changed_messages(
    recorded: ModelPrompt, present: ModelPrompt, tools_by_call: Mapping[str, str], drift: Drift
) -> Iterator[ChangedResult]:
    """Compare the results as the model is given them, which the agent may have reworded."""
    old_results = results_in(recorded)
    for call_id, text in results_in(present).items():
        if call_id in old_results and call_id in tools_by_call and not drift.matches(old_results[call_id], text):
            difference = drift.difference({"result": old_results[call_id]}, {"result": text})
            yield ChangedResult(tools_by_call[call_id], difference)
