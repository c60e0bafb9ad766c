"""Finds a phrase in a reply without cutting a number in two, so that 50 is not found in 500, 50.5 or 1,050."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

_THIN_MARKS = "'\u2019\u00a0\u202f\u2009"
# Each spelling has a `whole` part with any marks between its groups, and a `fraction`. The first that fits is taken.
_SPELLINGS = (
    r"(?P<whole>[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(?P<fraction>\d+))?(?!,?\d)",  # 1,050.5
    r"(?P<whole>[1-9]\d{0,2}(?:\.\d{3})+),(?P<fraction>\d+)",  # 1.050,5
    rf"(?P<whole>[1-9]\d{{0,2}}(?:[{_THIN_MARKS}]\d{{3}}| 0\d\d)+)(?:[.,](?P<fraction>\d+))?(?!\d)",  # 1 050
    r"(?<!\d,)(?P<whole>\d+),(?P<fraction>\d\d?)(?![.,]?\d)",  # 50,5 but not the list 10,11,12
    r"(?<!\d\.)(?P<whole>\d+)\.(?P<fraction>\d+)(?!\.?\d)",  # 50.5 but not the date 05.03.2031
    r"(?<![\w.)])(?P<whole>)\.(?P<fraction>\d+)",  # .5
    r"(?P<whole>\d+)(?P<fraction>)",
)
_PATTERNS = [re.compile(spelling) for spelling in _SPELLINGS]
_START = re.compile(r"\.?\d")
# A hyphen after a word or a number is no sign, as in INV-50 and 40-50.
_MINUS = re.compile(r"(?<![\w-])[-\u2212][$€£¥₹]?\Z")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?")
# A unit may follow a number, but digits that take turns with letters are an id, such as 3f50ab.
_ID_BEFORE = re.compile(r"\d[A-Za-z]{1,8}\Z")
_ID_AFTER = re.compile(r"[A-Za-z]{1,8}\d")
_LOOK_BACK = 10


@dataclass(frozen=True)
class _Number:
    start: int
    end: int
    value: Decimal
    is_part_of_an_id: bool


def contains(text: str, phrase: str) -> bool:
    """A phrase that is a number is found by its value. Any other is found as it is written."""
    numbers = list(_numbers_in(text)) if any(character.isdigit() for character in phrase) else []
    if _PLAIN_NUMBER.fullmatch(phrase):
        wanted = Decimal(phrase.replace(",", ""))
        return any(number.value == wanted and not number.is_part_of_an_id for number in numbers)
    start = text.find(phrase)
    while start >= 0:
        if not any(_cuts(text, number, start, start + len(phrase)) for number in numbers):
            return True
        start = text.find(phrase, start + 1)
    return False


def _cuts(text: str, number: _Number, start: int, end: int) -> bool:
    """Whether this stretch of the text has only a part of the number. Zeros that end a fraction may be left out."""
    if number.start < start < number.end:
        return True
    if not number.start < end < number.end:
        return False
    kept = text[number.start : end]
    left_out = text[end : number.end]
    if re.fullmatch(r"\.0+|,00?", left_out):
        return False
    return not ("." in kept and set(left_out) == {"0"})


def _numbers_in(text: str) -> Iterator[_Number]:
    position = 0
    while found := _START.search(text, position):
        spellings = (pattern.match(text, found.start()) for pattern in _PATTERNS)
        match = next(filter(None, spellings), None)
        if match is None:  # a full stop between a word and a number
            position = found.start() + 1
            continue
        position = match.end()
        whole = re.sub(r"\D", "", match["whole"])
        value = Decimal(f"{whole or 0}.{match['fraction'] or 0}")
        nearby = max(0, match.start() - _LOOK_BACK)
        if _MINUS.search(text, nearby, match.start()):
            value = value.copy_negate()
        is_in_id = _ID_BEFORE.search(text, nearby, match.start()) or _ID_AFTER.match(text, match.end())
        yield _Number(match.start(), match.end(), value, bool(is_in_id))
