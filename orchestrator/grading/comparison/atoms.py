"""Takes a value apart, so that a time stamp or an id in it says nothing about the rest.

JSON, also in base64, and pickles open into *leaves*, and a leaf that is text splits into *tokens*. A time stamp, a
UUID, a number and a word are one token each, and so is every other character.
"""

import base64
import json
import pickletools
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from orchestrator.values import exact, jsonable, moment, parsed

STAMP = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+|,\d{3}\b)?)?(?:Z|[-+]\d\d(?::?\d\d)?\b)?"
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_TOKEN = re.compile(rf"{STAMP}|\d{{4}}-\d\d-\d\d|{_UUID}|\d+\.\d+(?![^\W_])|[^\W_]+|.", re.DOTALL)
_RANDOM_UUID = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}", re.IGNORECASE)
_BYTES = re.compile(r"\\x(?:[0-9a-f]{2})+")
_JSON_IN_BASE64 = re.compile(r"(?:ey|W[1-3y])[A-Za-z0-9+/_-]{14,}={0,2}")  # as `{"` and `[` come out
_NUMBERED = re.compile(r"(\D*)([0-9]{1,18})(\D*)")

# A byte that is no text becomes a character of a private plane, which no escape that is spelt out can be taken for.
_STRAY_BYTES = {0xDC00 + byte: 0x10FF00 + byte - 0x80 for byte in range(0x80, 0x100)}
_LONGEST_WHOLE_BYTES = 16
_SHORTEST_ID = 8
_PICKLED_DATETIME_SIZE = 10
_UNIX_SCALES = (1, 1e3, 1e6, 1e9)
_JULIAN_DAY_OF_1970 = 2_440_587.5


def opened(value: Any) -> Any:
    """Return what a leaf holds in encoded form, such as the object in JSON text. `value` is as `jsonable` gives it."""
    if isinstance(value, str) and _BYTES.fullmatch(value):
        data = bytes.fromhex(value[2:])
        if len(data) <= _LONGEST_WHOLE_BYTES:
            return value
        return _pickled_values(data) or parsed(data.decode("utf-8", "surrogateescape").translate(_STRAY_BYTES))
    if isinstance(value, str) and _JSON_IN_BASE64.fullmatch(value):
        with suppress(ValueError):
            return {"base64": json.loads(base64.urlsafe_b64decode(value + "=="))}
    return parsed(value)


def has_stray_bytes(text: str) -> bool:
    """Whether `opened` made this of bytes that are no text."""
    return not set(map(ord, text)).isdisjoint(_STRAY_BYTES.values())


def _pickled_values(data: bytes) -> list[Any]:
    """List what a pickle would build, without loading it. The list is empty for any other bytes."""
    if not data.startswith(b"\x80"):
        return []
    values: list[Any] = []
    memo: dict[Any, Any] = {}
    try:
        for opcode, argument, _ in pickletools.genops(data):
            # A pickle refers back to a value only if it was the very same object, which says nothing of the data.
            if opcode.name == "MEMOIZE" or opcode.name.endswith("PUT"):
                memo[len(memo) if argument is None else argument] = values[-1]
            elif opcode.name.endswith("GET"):
                values.append(memo[argument])
            elif opcode.name != "FRAME":
                values.append(opcode.name if argument is None else _unpickled(argument))
    except (ValueError, LookupError):
        return []
    return values


def _unpickled(argument: Any) -> Any:
    if isinstance(argument, bytes) and len(argument) == _PICKLED_DATETIME_SIZE:
        with suppress(TypeError, ValueError):
            return datetime(argument).isoformat()  # type: ignore[call-arg,arg-type]
    return jsonable(argument)


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


def leaves(value: Any) -> Iterator[Any]:
    value = opened(value)
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def atoms(value: Any) -> Iterator[Any]:
    """Yield each leaf of any value, and the tokens of those that are text."""
    for leaf in leaves(jsonable(value)):
        yield leaf
        if isinstance(leaf, str):
            yield from (token for token in tokens(leaf) if token != leaf)


def outline(value: Any, see: Callable[[Any], Hashable]) -> Hashable:
    """Return a hashable form of a value, with each token and each other leaf as `see` has it."""
    value = opened(value)
    if isinstance(value, Mapping):
        return frozenset((see(name), outline(item, see)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(outline(item, see) for item in value)
    if isinstance(value, str):
        return tuple(see(token) for token in tokens(value))
    return see(value)


def blurred(atom: Any) -> Hashable:
    """Return one and the same for all that looks like a time or an id. It guides the search, and excuses nothing."""
    return None if looks_like_an_id(atom) or instant(atom) else exact(atom)


def looks_like_an_id(atom: Any) -> bool:
    """Whether a value is too long to be equal to another by accident."""
    text = str(atom)
    return len(text) >= _SHORTEST_ID and any(map(str.isdigit, text)) and not moment(text)


def is_random_uuid(atom: Any) -> bool:
    """Whether a value is a UUID of version 4, which is made of chance alone."""
    return isinstance(atom, str) and bool(_RANDOM_UUID.fullmatch(atom.removeprefix("\\x")))


def instant(atom: Any) -> float | None:
    """Return the Unix time that a value would be, if it is a time of day: an ISO stamp, Unix time or a Julian day."""
    if isinstance(atom, str):
        if re.fullmatch(STAMP, atom):
            found = moment(atom)
            return found.timestamp() if found else None
        if not re.fullmatch(r"[0-9]{7,19}(\.[0-9]+)?", atom):
            return None
        atom = float(atom)
    if not isinstance(atom, int | float) or not 0 < atom < 1e20:
        return None
    for scale in _UNIX_SCALES:
        if 1e8 <= atom / scale < 1e10:
            return atom / scale
    if isinstance(atom, float) and 0 < atom - _JULIAN_DAY_OF_1970 < 1e5:
        return (atom - _JULIAN_DAY_OF_1970) * 86400
    return None


def number_in(value: Any) -> tuple[tuple[str, str], int | None]:
    """Return the text around the one number in a value such as `T-0042`, and that number."""
    found = _NUMBERED.fullmatch(str(value)) if isinstance(value, int | str) else None
    if not found:
        return ("", ""), None
    return (found[1], found[3]), int(found[2])
