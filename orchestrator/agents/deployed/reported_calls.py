"""Puts calls together from the pieces in which an agent reports them, and counts each once."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.lease.endings import served_ending
from orchestrator.records.data import Call, CallCode, Ending
from orchestrator.values import frozen, parsed
from orchestrator.wording import show

_NO_RESULT = "no result was reported"
_NO_ARGS = "no arguments were reported"


@dataclass(eq=False)
class ReportedCall:
    """What is known so far of one call."""

    id: str = ""
    tool: str = ""
    raw_args: Any = None
    """A mapping, or JSON text that may still be growing. It is None if no arguments were reported."""
    ending: Ending | None = None
    is_new: bool = False
    """Whether it came after this turn's message in a history, and so cannot be an echo."""
    needs_approval: bool = False
    """If so, it has not been made until it has an ending."""

    @property
    def args(self) -> dict[str, Any]:
        value = parsed(self.raw_args)
        if isinstance(value, Mapping):
            return dict(value)
        if value in (None, ""):
            return {}
        return {"input": value}

    @property
    def has_whole_args(self) -> bool:
        return isinstance(parsed(self.raw_args), Mapping)

    @property
    def was_made(self) -> bool:
        return bool(self.tool) and (self.ending is not None or not self.needs_approval)

    @property
    def identity(self) -> Hashable:
        """What an echo of this call has in common with it. Without an id, the result counts too."""
        result = None
        if self.ending and not self.id:
            result = frozen(self.ending.result)
        return self.id, self.tool, frozen(self.args), result

    def is_retold_by(self, report: "ReportedCall") -> bool:
        """Return whether a report with the same id is about this call. Some models give every call the same id."""
        if self.tool not in ("", report.tool):
            return False
        is_finished = self.ending is not None or (bool(self.args) and self.has_whole_args)
        return not is_finished or not report.args or self.args == report.args

    def as_call(self, turn: int, started: float, refusals: Callable[[str], Sequence[str]], seconds: float) -> Call:
        """Return the record of this call. `seconds` is the time that matching the tool's `refusals` may take."""
        if self.ending:
            ending = served_ending(self.ending, refusals(self.tool), seconds)
        else:
            ending = Ending("ok", None, _NO_RESULT)
        detail = ending.detail
        if self.raw_args is None:
            detail = f"{detail}\n{_NO_ARGS}".lstrip()
        return Call(
            self.tool, self.args, ending.status, ending.result, detail, turn=turn, started=started, code=self._code
        )

    @property
    def _code(self) -> CallCode:
        if self.raw_args is None:
            return "no_arguments" if self.ending else "name_only"
        return "made" if self.ending else "no_result"


class CallCollector:
    """The calls in one answer."""

    def __init__(self) -> None:
        self._calls: list[ReportedCall] = []
        self._by_id: dict[str, list[ReportedCall]] = {}
        self._by_slot: dict[str, ReportedCall] = {}

    def _add(self, call: ReportedCall) -> ReportedCall:
        self._calls.append(call)
        if call.id:
            self._by_id.setdefault(call.id, []).append(call)
        return call

    def add_call(self, report: ReportedCall) -> ReportedCall:
        """Take the report of a whole call, and return the call it is about. A stream may tell of one several times."""
        for call in reversed(self._by_id.get(report.id, [])):
            if call.is_retold_by(report):
                call.tool = report.tool
                if report.args or call.raw_args is None:
                    call.raw_args = report.raw_args
                return call
        return self._add(report)

    def add_piece(self, slot: object, call_id: str, tool: str, text: Any) -> None:
        """Take a piece of a streamed call. Only the first need have its id and name. The others share its `slot`."""
        call = self._by_slot.get(str(slot))
        if call is None or _starts_another(call, call_id, tool):
            if not (call_id or tool):
                return
            call = self._add(ReportedCall(call_id))
            self._by_slot[str(slot)] = call
        call.tool = call.tool or tool
        if isinstance(text, str) and isinstance(call.raw_args, str):
            call.raw_args += text
        elif text or call.raw_args is None:
            call.raw_args = text

    def await_approval(self, call_id: str) -> None:
        for call in self._by_id.get(call_id, []):
            call.needs_approval = True

    def add_result(self, call_id: str, tool: str, value: Any, failed: bool) -> None:
        """Give a result to the first call that it fits and that has none."""
        candidates = self._by_id.get(call_id) or self._open_calls_like(call_id, tool)
        if not candidates and tool:  # its result alone shows that it was called
            candidates = [self._add(ReportedCall(call_id, tool))]
        for call in candidates:
            if not call.ending:
                call.ending = ending_of(value, failed)
                return

    def _open_calls_like(self, call_id: str, tool: str) -> list[ReportedCall]:
        """Return the calls without a result that neither another id nor another name rules out."""
        calls = []
        for call in self._calls:
            has_other_id = bool(call_id and call.id)
            if not call.ending and not has_other_id and tool in ("", call.tool):
                calls.append(call)
        return calls

    def new_calls(self, earlier: Sequence[ReportedCall]) -> list[ReportedCall]:
        """Return the calls that were made, and that are no echo of those of earlier turns."""
        made = [call for call in self._calls if call.was_made]
        echoes = _echoes_without_ids(made, earlier)
        earlier_with_ids = {call.identity for call in earlier if call.id}
        new = []
        for call in made:
            is_echo = call in echoes or call.identity in earlier_with_ids
            if call.is_new or not is_echo:
                new.append(call)
        return new


def _starts_another(call: ReportedCall, call_id: str, tool: str) -> bool:
    """Return whether a piece in this call's slot is the start of another call."""
    if call_id and call_id != call.id:
        return True
    return bool(tool) and (call.ending is not None or call.has_whole_args)


def _echoes_without_ids(calls: Sequence[ReportedCall], earlier: Sequence[ReportedCall]) -> set[ReportedCall]:
    """Without ids, calls are an echo only if they are all the earlier ones again, in order."""
    expected = [call.identity for call in earlier if not call.id]
    candidates = [call for call in calls if not call.id and not call.is_new]
    opening = candidates[: len(expected)]
    if [call.identity for call in opening] == expected:
        return set(opening)
    return set()


def _is_text_block(value: Any) -> bool:
    return isinstance(value, Mapping) and value.get("type") == "text"


def ending_of(value: Any, failed: bool) -> Ending:
    """Return the ending for a reported result. Blocks of text are joined, and JSON text is decoded."""
    if isinstance(value, list) and value and all(_is_text_block(block) for block in value):
        value = "".join(str(block.get("text", "")) for block in value)
    value = parsed(value)
    if failed:
        return Ending("refused", value, show(value))
    return Ending("ok", value)
