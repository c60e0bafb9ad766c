"""Dates and times that suit a column's name, which each function takes as its words."""

from collections.abc import Sequence
from datetime import date, timedelta

from .series import ROWS, Series

_EPOCH = date(1970, 1, 1)
_BIRTH = date(1990, 3, 5)
_PAST = date(2024, 3, 4)
_FUTURE = date(2036, 3, 3)  # What is planned is far enough ahead to stay so.
_SECONDS_IN_DAY = 86400
# A column that is named so has to be later than the one that it is paired with.
_END_WORDS = {
    *("end", "ended", "out", "checkout", "until", "to", "due", "expire", "expiry", "expiration", "deadline"),
    *("arrival", "return", "updated", "modified"),
}
# A column that is named so records an event.
_PAST_WORDS = {
    *("created", "updated", "modified", "joined", "placed", "opened"),
    *("order", "timestamp", "last", "hire", "sent", "paid"),
}


def date_candidates(name: Sequence[str]) -> list[Series]:
    return [tuple(map(str, days)) for days in _days(name)]


def timestamp_candidates(name: Sequence[str], fraction: str) -> list[Series]:
    return [tuple(f"{day} 10:00:00{fraction}" for day in days) for days in _days(name)]


def epoch_candidates(name: Sequence[str]) -> list[Series]:
    return [tuple((day - _EPOCH).days * _SECONDS_IN_DAY for day in days) for days in _days(name)]


def time_candidates(name: Sequence[str], seconds: str) -> list[Series]:
    """Return times of day that are an hour apart. `seconds` goes after the minutes."""
    first_hours = (10, 9) if _END_WORDS.intersection(name) else (9, 14)
    return [tuple(f"{hour + row:02}:00{seconds}" for row in range(ROWS)) for hour in first_hours]


def _days(name: Sequence[str]) -> list[list[date]]:
    """Return runs of days that are a week apart: the likeliest, a little later, and then the earliest and latest."""
    likeliest = _first_day(name)
    if _END_WORDS.intersection(name):
        likeliest += timedelta(days=2)
    starts = [likeliest, likeliest + timedelta(days=3), _PAST - timedelta(days=30), _FUTURE + timedelta(days=30)]
    return [[start + timedelta(weeks=row) for row in range(ROWS)] for start in starts]


def _first_day(name: Sequence[str]) -> date:
    if {"birth", "dob", "birthday"}.intersection(name):
        return _BIRTH
    is_past_tense = name[0].endswith("ed") and name[0] != "scheduled"
    if name[0] == "at" or is_past_tense or _PAST_WORDS.intersection(name):
        return _PAST
    return _FUTURE
