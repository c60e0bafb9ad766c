"""Dates as spreadsheets and people spell them, read only where there is one way to."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

_TIME = r"(?:,?[ T](\d\d?):(\d\d)(?::(\d\d))?\s?([AP]M)?)?"
_IN_DIGITS = re.compile(rf"(\d{{1,4}})([./-]) ?(\d\d?)\2 ?(\d{{4}}|\d\d?){_TIME}", re.IGNORECASE)
_IN_WORDS = re.compile(rf"((?:\d\d?\W+[a-z]{{3,9}}|[a-z]{{3,9}}\W+\d\d?)\W+(?:\d{{4}}|\d\d)){_TIME}", re.IGNORECASE)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?![ T](\d:|.*[AP]M))", re.IGNORECASE)


def is_iso(text: str) -> bool:
    return bool(_ISO.match(text))


def is_spelt_otherwise(text: str) -> bool:
    return not is_iso(text) and bool(_IN_DIGITS.fullmatch(text) or _IN_WORDS.fullmatch(text))


def day_comes_first(column: Iterable[object]) -> bool | None:
    """What the column as a whole says of 03/04/2026: one date like 25/04/2026 settles it."""
    found = (_IN_DIGITS.fullmatch(cell.strip()) for cell in column if isinstance(cell, str))
    dates = [date for date in found if date and len(date[1]) < 3]
    day_first = any(int(date[1]) > 12 or date[2] == "." for date in dates)
    month_first = any(int(date[3]) > 12 for date in dates)
    return day_first if day_first != month_first else None


def _day_in_digits(date: re.Match[str], day_first: bool | None) -> datetime | None:
    first, middle, last = int(date[1]), int(date[3]), int(date[4])
    if len(date[1]) == 4:
        return datetime(first, middle, last)
    if len(date[4]) < 4 or (day_first is None and first != middle):
        return None
    return datetime(last, middle, first) if day_first else datetime(last, first, middle)


def _day_in_words(date: re.Match[str]) -> datetime | None:
    for form in ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"):
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"\W+", " ", date[1]), form)
    return None


def as_iso(text: str, day_first: bool | None) -> str | None:
    """None if it is no date, or could be two."""
    if not (date := _IN_DIGITS.fullmatch(text) or _IN_WORDS.fullmatch(text)):
        return None
    hour, minute, second, half = date.groups()[-4:]
    with suppress(ValueError):  # no such day or hour
        day = _day_in_digits(date, day_first) if date.re is _IN_DIGITS else _day_in_words(date)
        if day and hour:
            hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
            return day.replace(hour=hours, minute=int(minute), second=int(second or 0)).isoformat(" ")
        if day:
            return day.date().isoformat()
    return None
