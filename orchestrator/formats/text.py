"""Reads users' text files."""

import gzip
import json
import logging
import re
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from orchestrator.errors import InputError

_DUMP_ENCODING = re.compile(rb"^SET client_encoding = '(?!SQL_ASCII)(\w+)'", re.MULTILINE)


def encoding_of(data: bytes) -> str | None:
    """A form of Unicode, else what a Postgres dump declares, else Windows-1252. None if it is none of these."""
    unicode = json.detect_encoding(data)
    with suppress(UnicodeError):
        data.decode(unicode)
        return unicode
    if unicode != "utf-8":
        return None
    if declared := _DUMP_ENCODING.search(data, 0, 8192):
        name = declared[1].decode().replace("WIN", "cp").replace("KOI8", "koi8-")
        with suppress(UnicodeError, LookupError):
            data.decode(name)
            return name
        return None
    from charset_normalizer import from_bytes

    # Left to choose among all code pages, it takes most short western files for some other.
    return "cp1252" if from_bytes(data, cp_isolation=["cp1252"]) else None


@cache
def _say_once(warning: str) -> None:
    logging.getLogger("orch").warning(warning)


def _first_guess(text: str) -> str:
    """Other code pages can pass for this one, and only a person can tell."""
    start = next((index for index, char in enumerate(text) if not char.isascii()), 0)
    return repr(text[max(text.rfind("\n", 0, start) + 1, start - 12) : start + 12].splitlines()[0])


def decode(name: object, data: bytes) -> str:
    if not (encoding := encoding_of(data)) and b"\0" not in data:
        line = data.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError(
            f"{name}:{line}: not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8; in a spreadsheet, as CSV UTF-8."
        )
    if not encoding or "\0" in (text := data.decode(encoding)):
        raise InputError(f"{name}: not a text file. Save it as UTF-8 text; in a spreadsheet, as CSV UTF-8.")
    if encoding == "cp1252":
        _say_once(
            f"! {name} is not Unicode, so it was read as Windows-1252, as in {_first_guess(text)}. "
            "If that looks wrong, save it as UTF-8."
        )
    # In a file with plain line ends, a carriage return is data.
    return text.replace("\r\n", "\n").replace("\r", "\n") if text.count("\n") == text.count("\r\n") else text


def _megabytes(path: Path, limit: int) -> Iterator[bytes]:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        for number, part in enumerate(iter(partial(file.read, 1 << 20), b"")):
            if (number << 20) + len(part) > limit:
                raise InputError(f"{path}: larger than the limit of {limit >> 20} MB. Split it into several files.")
            yield part


def read_text(path: Path, limit: int = 1 << 30) -> str:
    """A text file as people save it: UTF-8, UTF-16 or Windows-1252, with any line ends, and perhaps gzipped."""
    try:
        if path.is_file():  # measured before any of it is kept, which a pipe does not allow
            deque(_megabytes(path, limit), maxlen=0)
        return decode(path, b"".join(_megabytes(path, limit)))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read ({getattr(error, 'strerror', None) or error})") from None
    except MemoryError:
        raise InputError(f"{path}: too large for the memory that is left. Split it into several files.") from None
