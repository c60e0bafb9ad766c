"""Turn the bytes of users' files into text.

An encoding is never guessed: most code pages accept any bytes, so a wrong guess garbles names without a sign. A file
is Unicode unless it declares another encoding itself, or the user names one.

The name reaches a reader through `reading_as`, not through an argument. A step hands its files to a kind's
`Store.load(file)`, which may read further files, and this way every kind that uses `read_text` honours the name.
"""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from orchestrator.errors import InputError

from .input_files import open_input

EXAMPLE_ENCODING = "windows-1252"
_OTHER_CODE_PAGES = (
    "That one is for western Europe, and would garble other text. Central Europe has windows-1250, "
    "Cyrillic windows-1251, Turkish windows-1254 and Japanese shift_jis."
)
_MEGABYTE = 1 << 20
_GIGABYTE = 1 << 30
_MARKED_BY_BOM = ("utf-8-sig", "utf-16", "utf-32")
_CLIENT_ENCODING = re.compile(rb"^SET client_encoding (?:=|TO) '([\w-]+)'", re.MULTILINE | re.IGNORECASE)
_DUMP_HEAD = 8192  # bytes
# Python has these codecs, but they are escapes or host names rather than ways to save a file.
_NOT_FOR_FILES = ("idna", "punycode", "raw-unicode-escape", "unicode-escape")

_named_encoding: ContextVar[str | None] = ContextVar("named_encoding", default=None)


class NotText(InputError):
    """A file that holds binary data."""


class WrongEncoding(InputError):
    """A file whose bytes do not fit the encoding in which it is read."""

    def __init__(self, message: str, problem: str = "") -> None:
        """`problem` is the message without its advice. It is given if naming an encoding could help."""
        super().__init__(message)
        self.problem = problem

    def advice(self, named: str | None, where: str, line: str = "encoding: {}") -> str:
        """Return the message for a file whose encoding the user can name at `where`, by writing `line`."""
        if not self.problem:
            return str(self)
        if named:
            return f"{self.problem}. Correct the encoding {where}, or save the file as UTF-8 and remove it."
        example = line.replace("{}", EXAMPLE_ENCODING)
        way_out = f"Save it as UTF-8, or name the encoding that it has {where}, as in:  {example}"
        return f"{self.problem}. {way_out}\n{_OTHER_CODE_PAGES}"


def _is_known(encoding: str) -> bool:
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        return False
    return codecs.lookup(encoding).name not in _NOT_FOR_FILES


def checked_encoding(encoding: str) -> str:
    """Return the name of an encoding as it was given. Raises `ValueError` if there is no such encoding."""
    if not _is_known(encoding):
        raise ValueError(
            f"{encoding} is not an encoding that Python knows. Name one such as windows-1252, mac-roman or shift_jis."
        )
    return encoding


Encoding = Annotated[str, AfterValidator(checked_encoding)]
"""The name of a text encoding, in a user's file."""


@contextmanager
def reading_as(encoding: str | None) -> Iterator[None]:
    """Read files in the encoding that the user has named, within this block and this thread."""
    token = _named_encoding.set(encoding)
    try:
        yield
    finally:
        _named_encoding.reset(token)


def _declared_encoding(data: bytes) -> str | None:
    """Return the encoding that a file states itself, by a byte order mark or as a Postgres dump does."""
    unicode_form = json.detect_encoding(data)
    if unicode_form in _MARKED_BY_BOM:
        return unicode_form
    statement = _CLIENT_ENCODING.search(data, 0, _DUMP_HEAD)
    if not statement:
        return None
    # Postgres writes WIN1252 and KOI8R for Python's cp1252 and koi8-r. Its SQL_ASCII declares nothing.
    encoding = re.sub(r"^WIN(?=\d)", "cp", statement[1].decode().upper())
    encoding = re.sub(r"^KOI8(?=[RU])", "koi8-", encoding)
    return encoding if _is_known(encoding) else None


def _encoding_for(data: bytes) -> str:
    return _declared_encoding(data) or _named_encoding.get() or json.detect_encoding(data)


def encoding_of(data: bytes) -> str | None:
    """Return the encoding in which `read_text` would read these bytes, or None if they do not fit it."""
    encoding = _encoding_for(data)
    try:
        data.decode(encoding)
    except UnicodeError:
        return None
    return codecs.lookup(encoding).name


def _refuse_if_converted(name: object, data: bytes) -> None:
    """Stop at a dump that was converted to UTF-8 and still declares its old code page, which would garble it.

    A dump of text that was garbled already has the same bytes. Only the user can tell, by naming the code page too.
    """
    declared = _declared_encoding(data)
    if declared is None or data.isascii():
        return
    codec = codecs.lookup(declared).name
    named = _named_encoding.get()
    if codec.startswith("utf") or (named and codecs.lookup(named).name == codec):
        return
    try:
        data.decode("utf-8")
    except UnicodeDecodeError:
        return
    raise WrongEncoding(
        f"{name}: its SET client_encoding names {declared.upper()}, but its bytes are also valid UTF-8. If it was "
        f"converted, change that statement to 'UTF8'. If not, add this to its step:  encoding: {declared.lower()}"
    )


def decode_exactly(name: object, data: bytes) -> str:
    """Return the text in a file's bytes, with its line ends as they are. `name` is for error messages."""
    _refuse_if_converted(name, data)
    encoding = _encoding_for(data)
    not_text = NotText(f"{name}: not a text file. Save it as UTF-8 text; in a spreadsheet, as CSV UTF-8.")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if b"\0" in data:
            raise not_text from None
        line = len(error.object[: error.start + 1].splitlines())
        problem = f"{name}:{line}: not {encoding.upper().removesuffix('-SIG')} text"
        if _declared_encoding(data):
            raise WrongEncoding(f"{problem}, though it declares that it is. Mend it, or export it again.") from None
        raise WrongEncoding(f"{problem}. Save it as UTF-8; in a spreadsheet, as CSV UTF-8.", problem) from None
    if "\0" in text:
        raise not_text
    return text


def line_end_of(text: str) -> str:
    """Return what ends the lines of a text. Where some end in a plain line feed, a carriage return is data."""
    if "\r" not in text or text.count("\n") != text.count("\r\n"):
        return "\n"
    return "\r\n" if "\n" in text else "\r"


def _with_plain_line_ends(text: str) -> str:
    if line_end_of(text) == "\n":
        return text
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode(name: object, data: bytes) -> str:
    """Return the text in a file's bytes, with plain line ends. `name` is for error messages."""
    return _with_plain_line_ends(decode_exactly(name, data))


def encode_like(original: bytes, text: str) -> bytes:
    """Return text in the encoding of `original`, with the same byte order mark. Raises `UnicodeEncodeError`."""
    encoding = _encoding_for(original)
    if encoding not in ("utf-16", "utf-32"):
        return text.encode(encoding)
    # Under these two names Python writes the machine's byte order, whichever the file had.
    is_big_endian = original.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    byte_order = "be" if is_big_endian else "le"
    return f"\ufeff{text}".encode(f"{encoding}-{byte_order}")


def _too_large(path: Path, limit: int) -> InputError:
    return InputError(f"{path}: larger than the limit of {limit >> 20} MB. Split it into several files.")


def _chunks(path: Path, limit: int) -> Iterator[bytes]:
    size = 0
    with open_input(path) as stored:
        file = gzip.GzipFile(fileobj=stored) if path.suffix.lower() == ".gz" else stored
        while chunk := file.read(_MEGABYTE):
            size += len(chunk)
            if size > limit:
                raise _too_large(path, limit)
            yield chunk


def _read_bytes(path: Path, limit: int) -> bytes:
    try:
        # A file is measured before any of it is kept. A pipe can be read only once.
        if path.is_file():
            if path.stat().st_size > limit:
                raise _too_large(path, limit)
            for _ in _chunks(path, limit):
                pass
        return b"".join(_chunks(path, limit))
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read ({cause})") from None


def read_text(path: Path, limit: int = _GIGABYTE) -> str:
    """Return the text of a user's file, which may be gzipped and have any line ends. Raises `InputError`.

    The file is Unicode, unless it declares another encoding or the running step names one.
    """
    try:
        return decode(path, _read_bytes(path, limit))
    except MemoryError:
        raise InputError(f"{path}: too large for the memory that is left. Split it into several files.") from None


def skim_text(path: Path, limit: int = _GIGABYTE) -> str:
    """Return a file's text with U+FFFD for each byte that does not fit, for a caller that only looks for keywords."""
    data = _read_bytes(path, limit)
    return _with_plain_line_ends(data.decode(_encoding_for(data), "replace"))
