"""Reads dates as spreadsheets and people spell them, but only where the spelling has a single meaning."""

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


def is_non_iso_date(text: str) -> bool:
    """Return whether text looks like a date in another spelling than YYYY-MM-DD."""
    return not is_iso(text) and _match_date(text) is not None


def _match_date(text: str) -> re.Match[str] | None:
    return _IN_DIGITS.fullmatch(text) or _IN_WORDS.fullmatch(text)


def day_comes_first(column: Iterable[object]) -> bool | None:
    """Return whether a column's dates put the day before the month, or None if they do not settle it.

    03/04/2026 could be either, but one date like 25/04/2026 decides for the whole column.
    """
    day_first = False
    month_first = False
    for cell in column:
        if not isinstance(cell, str):
            continue
        date = _IN_DIGITS.fullmatch(cell.strip())
        if not date:
            continue
        first, separator, middle = date.group(1, 2, 3)
        if len(first) > 2:  # the year comes first
            continue
        if int(first) > 12 or separator == ".":
            day_first = True
        if int(middle) > 12:
            month_first = True
    if day_first == month_first:
        return None
    return day_first


def _day_in_digits(date: re.Match[str], day_first: bool | None) -> datetime | None:
    first, middle, last = date.group(1, 3, 4)
    if len(first) == 4:
        return datetime(year=int(first), month=int(middle), day=int(last))
    if len(last) < 4:  # the century is not given
        return None
    if day_first is None and int(first) != int(middle):
        return None
    if day_first:
        return datetime(year=int(last), month=int(middle), day=int(first))
    return datetime(year=int(last), month=int(first), day=int(middle))


def _day_in_words(date: re.Match[str]) -> datetime | None:
    for form in ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"):
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"\W+", " ", date[1]), form)
    return None


def _day(date: re.Match[str], day_first: bool | None) -> datetime | None:
    if date.re is _IN_DIGITS:
        return _day_in_digits(date, day_first)
    return _day_in_words(date)


def _with_time(day: datetime, date: re.Match[str]) -> str:
    """Return the day in ISO form, with the time of day if the match has one."""
    hour, minute, second, am_or_pm = date.groups()[-4:]
    if not hour:
        return day.date().isoformat()
    hours = int(hour)
    if am_or_pm:
        hours %= 12
        if am_or_pm.upper() == "PM":
            hours += 12
    return day.replace(hour=hours, minute=int(minute), second=int(second or 0)).isoformat(" ")


def as_iso(text: str, day_first: bool | None) -> str | None:
    """Return a date in ISO form, or None if the text is no date or could be either of two."""
    date = _match_date(text)
    if not date:
        return None
    with suppress(ValueError):  # there is no such day or hour
        day = _day(date, day_first)
        if day:
            return _with_time(day, date)
    return None
