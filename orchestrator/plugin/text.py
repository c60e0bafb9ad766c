"""Text in and out: reading users' files, and the wording that messages share."""

import difflib
import gzip
import json
import zlib
from collections.abc import Iterable
from functools import partial
from itertools import islice
from pathlib import Path

from .errors import InputError
from .values import jsonable


def read_text(path: Path, limit: int = 1 << 30) -> str:
    """A text file as people save it: UTF-8 or UTF-16, with or without a BOM, with any line ends."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            data = b"".join(islice(iter(partial(file.read, 1 << 20), b""), (limit >> 20) + 1))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read ({getattr(error, 'strerror', None) or error})") from None
    if len(data) > limit:
        raise InputError(f"{path}: larger than the limit of {limit >> 20} MB. Split it into several files.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text. Save it as UTF-8; in a spreadsheet, as CSV UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path}: not a text file. Save it as UTF-8 text.")
    # In a file with plain line ends, a carriage return is data.
    return text.replace("\r\n", "\n").replace("\r", "\n") if text.count("\n") == text.count("\r\n") else text


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that gives the nearest valid name, or the valid ones if none is near."""
    by_case = {one.lower(): one for one in known}
    if nearest := difflib.get_close_matches(name.lower(), by_case, 1):
        return f"Did you mean {by_case[nearest[0]]}?"
    names = sorted(by_case.values())
    return f"Known: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}." if names else "There are none."


def show(value: object, width: int = 200) -> str:
    """A value on one line, cut to fit."""
    text = json.dumps(jsonable(value), ensure_ascii=False)
    return text if len(text) <= width else text[: width - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
