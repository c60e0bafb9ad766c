"""Puts calls together from the pieces in which an agent reports them, and counts each once."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.lease.endings import served_ending
from orchestrator.records.data import Call, CallCode, Ending
from orchestrator.values import frozen, parsed
from orchestrator.wording import show

_NO_RESULT, _NO_ARGS = "no result was reported", "no arguments were reported"


@dataclass(eq=False)
class Entry:
    id: str = ""
    tool: str = ""
    given: Any = None
    """Its arguments: a mapping, or JSON text that may still be growing."""
    ending: Ending | None = None
    is_new: bool = False
    """Whether it came after this turn's message in a history, and so cannot be an echo."""
    needs_approval: bool = False
    """If so, it has not been made until it has an ending."""

    @property
    def args(self) -> dict[str, Any]:
        value = parsed(self.given)
        return dict(value) if isinstance(value, Mapping) else {} if value in (None, "") else {"input": value}

    @property
    def identity(self) -> Hashable:
        return self.id, self.tool, frozen(self.args), None if self.id else self.ending and frozen(self.ending.result)

    def call(self, turn: int, at: float, refusals: Callable[[str], Sequence[str]], seconds: float) -> Call:
        patterns = refusals(self.tool)
        ending = served_ending(self.ending, patterns, seconds) if self.ending else Ending("ok", None, _NO_RESULT)
        detail = ending.detail if self.given is not None else f"{ending.detail}\n{_NO_ARGS}".lstrip()
        return Call(self.tool, self.args, ending.status, ending.result, detail, turn=turn, started=at, code=self._code)

    @property
    def _code(self) -> CallCode:
        if self.given is None:
            return "no_arguments" if self.ending else "name_only"
        return "made" if self.ending else "no_result"


class Ledger:
    """The calls in one answer."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._by_id: dict[str, list[Entry]] = {}
        self._slots: dict[str, Entry] = {}

    def _add(self, entry: Entry) -> Entry:
        self.entries.append(entry)
        if entry.id:
            self._by_id.setdefault(entry.id, []).append(entry)
        return entry

    def whole(self, told: Entry) -> Entry:
        """A stream may tell of one call several times. Some models also give every call the same id."""
        for entry in reversed(self._by_id.get(told.id, [])):
            unfinished = not entry.ending and not (entry.args and isinstance(parsed(entry.given), Mapping))
            if entry.tool in ("", told.tool) and (unfinished or not told.args or entry.args == told.args):
                entry.tool = told.tool
                entry.given = told.given if told.args or entry.given is None else entry.given
                return entry
        return self._add(told)

    def piece(self, slot: object, call_id: str, tool: str, text: Any) -> None:
        """Only a call's first piece need have its id and name. The others have its `slot`."""
        entry = self._slots.get(str(slot))
        is_whole = entry and (entry.ending or isinstance(parsed(entry.given), Mapping))
        if not entry or (call_id and call_id != entry.id) or (tool and is_whole):
            if not (call_id or tool):
                return
            entry = self._slots[str(slot)] = self._add(Entry(call_id))
        entry.tool = entry.tool or tool
        if text or entry.given is None:
            entry.given = entry.given + text if isinstance(text, str) and isinstance(entry.given, str) else text

    def await_approval(self, call_id: str) -> None:
        for entry in self._by_id.get(call_id, []):
            entry.needs_approval = True

    def result(self, call_id: str, tool: str, value: Any, failed: bool) -> None:
        known = self._by_id.get(call_id) or [
            one for one in self.entries if not (call_id and one.id) and not one.ending and tool in ("", one.tool)
        ]
        entry = next((one for one in known if not one.ending), None)
        if not known and tool:  # its result alone shows that it was called
            entry = self._add(Entry(call_id, tool))
        if entry:
            entry.ending = ending_of(value, failed)

    def since(self, earlier: Sequence[Entry]) -> list[Entry]:
        """Those that are no echo of earlier turns. Without ids, an echo is all the earlier calls again, in order."""
        named = [one for one in self.entries if one.tool and (one.ending or not one.needs_approval)]
        seen = {one.identity for one in earlier if one.id}
        before = [one.identity for one in earlier if not one.id]
        again = [one for one in named if not (one.id or one.is_new)][: len(before)]
        echoes = {*again} if [one.identity for one in again] == before else set()
        return [one for one in named if one.is_new or not (one in echoes or one.identity in seen)]


def ending_of(value: Any, failed: bool) -> Ending:
    blocks = value if isinstance(value, list) else []
    if blocks and all(isinstance(one, Mapping) and one.get("type") == "text" for one in blocks):
        value = "".join(str(one.get("text", "")) for one in blocks)
    value = parsed(value)
    return Ending("refused", value, show(value)) if failed else Ending("ok", value)
