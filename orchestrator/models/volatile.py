"""Recognises the text that differs from run to run, such as times and ids, and checks a time against the clock."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from orchestrator.values import moment

WORD_START = r"(?:(?<![0-9A-Za-z])|(?<=\\[nt]))"  # a tool's result is often JSON, with its line breaks escaped

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DATES = (
    r"\d{4}[-/]\d\d[-/]\d\d",
    r"\d\d?[/.]\d\d?[/.]\d{4}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
    rf"\d\d? {_MONTH},? \d{{4}}",
)
_IDS = (
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",  # a UUID
    r"0x[0-9a-f]{8,}",  # an address in a repr
    r"(?=[0-9A-Za-z]*\d)(?=[0-9A-Za-z]*[A-Za-z])[0-9A-Za-z]{16,}",  # letters mixed with digits
    r"[0-9a-f]{6,15}",
    r"[0-9A-F]{6,15}",
)
_EPOCH = r"\b[1-7]\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b"
_KINDS = {
    "instant": r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?",
    "python_repr": r"datetime\.date(?:time)?\(\d{4}(?:, \d+){2,6}",
    "date": rf"\b(?:{'|'.join(_DATES)})\b",
    "weekday": rf"\b(?:{'|'.join(_WEEKDAYS)})\b",
    "time": r"\b\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?\b",
    "id": rf"{WORD_START}(?:{'|'.join(_IDS)})(?![0-9A-Za-z]|\.\d)",
    "epoch": _EPOCH,
    "location": r"(?<=127\.0\.0\.1:)\d+|(?<=/orch-)[\w-]+",  # a port or a folder that orch chose
}
VOLATILE = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items())
"""A pattern for any volatile value. A match's `lastgroup` is the kind of the value."""

_DATE_FORMATS = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%m/%d/%Y",
    "%d/%m/%Y",
    "%d.%m.%Y",
    "%B %d %Y",
    "%b %d %Y",
    "%d %B %Y",
    "%d %b %Y",
)
_DAY = timedelta(days=1)
# On real time, `${now}` stands still from the run's start and a baseline from its build, so neither is exact.
_INSTANT_TOLERANCE = _DAY + timedelta(hours=1)
_TIME_TOLERANCE = timedelta(minutes=15)  # a model took its time during the recording, and takes none in the replay
_EPOCH_HORIZON = timedelta(days=3650)  # a number that is further from the recording's time is more likely an account's


@dataclass(frozen=True)
class ClockShift:
    """How the clock has moved since a recording was made."""

    recorded: datetime
    now: datetime
    is_set: bool = False
    """Whether the clock has been set to the time of the recording."""
    slack: Callable[[], timedelta] | None = None
    """Returns how far this trial's clock can by now be from the recorded one's, if that is known."""

    @property
    def _tolerance(self) -> timedelta:
        return self.slack() if self.slack else _TIME_TOLERANCE

    @property
    def _elapsed(self) -> timedelta:
        return self.now - self.recorded

    @property
    def _calendar_days(self) -> int:
        return (self.now.date() - self.recorded.date()).days

    def explains(self, kind: str, old: str, new: str) -> bool:
        """Return True if a value of this kind may have gone from `old` to `new` with nobody editing it."""
        match kind:
            case "id" if old.isdigit() and new.isdigit():
                # A plain number is an amount, unless it is a time.
                return bool(re.fullmatch(_EPOCH, old)) and self._explains_instant("epoch", old, new)
            case "id" | "location":
                return True
            case "date":
                return self._explains_date(old, new)
            case "weekday":
                return (_WEEKDAYS.index(old) + self._calendar_days) % 7 == _WEEKDAYS.index(new)
            case "time":
                error = (_time_of_day(new) - _time_of_day(old) - self._elapsed) % _DAY
                return min(error, _DAY - error) < self._tolerance
            case _:
                return self._explains_instant(kind, old, new)

    def _explains_date(self, old: str, new: str) -> bool:
        for date_format in _DATE_FORMATS:
            try:
                moved = _parse_date(new, date_format) - _parse_date(old, date_format)
            except ValueError:
                continue
            if moved.days in (self._calendar_days, round(self._elapsed / _DAY)):
                return True
        return False

    def _explains_instant(self, kind: str, old: str, new: str) -> bool:
        before = _parse_instant(kind, old)
        after = _parse_instant(kind, new)
        if before is None or after is None:
            return False
        if kind == "epoch" and abs(before - self.recorded) > _EPOCH_HORIZON:
            return False
        if self.is_set:
            return abs(after - before) < self._tolerance
        return abs(after - before - self._elapsed) < _INSTANT_TOLERANCE


def _parse_date(text: str, date_format: str) -> datetime:
    without_punctuation = re.sub(r",|\.(?= )", "", text)
    return datetime.strptime(without_punctuation, date_format)


def _parse_instant(kind: str, text: str) -> datetime | None:
    try:
        if kind == "python_repr":
            year, month, day, *time = map(int, re.findall(r"\d+", text))
            hour, minute, *_ = [*time, 0, 0]
            return datetime(year, month, day, tzinfo=UTC) + timedelta(hours=hour, minutes=minute)
        if kind == "epoch":
            return datetime.fromtimestamp(int(text[:10]), UTC)
    except (ValueError, OverflowError):
        return None
    return moment(text)


def _time_of_day(text: str) -> timedelta:
    hours, minutes = map(int, re.findall(r"\d+", text)[:2])
    if text.endswith("AM"):
        hours %= 12
    elif text.endswith("PM"):
        hours = hours % 12 + 12
    return timedelta(hours=hours, minutes=minutes)
