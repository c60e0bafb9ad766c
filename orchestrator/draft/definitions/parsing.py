"""A definition as it was pasted or saved, as data. No message quotes the text, as any line may hold a key."""

import json
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.contract.document import parse_yaml
from orchestrator.errors import InputError
from orchestrator.formats.documents import TOO_DEEP
from orchestrator.formats.text import decode, read_text

from .literals import python_literals

MOST_BYTES = 5 << 20
STDIN = "standard input"
_FENCE = re.compile(r"[ \t]*(?:```+|~~~+)[ \t]*([\w+-]*)[^`]*")
_LANGUAGES = ("", "json", "jsonc", "json5", "jsonl", "yaml", "yml", "python", "py", "text")
_COMMENT = re.compile(r"(?m)^[ \t]*+(?://|#).*")
_SEPARATOR = re.compile(r"[\s,]*")
_STATEMENT = re.compile(r"(?m)^(?:[\w.]++ ?(?::[^=\n]{1,80}+)?=|import |from \S+ import )")


def read_source(source: str) -> str:
    if source != "-":
        if re.match(r"\w+://", source):
            raise InputError("--from takes a file, and a URL is never fetched. Save the export, and give its path.")
        if source.lstrip()[:1] in ("{", "[") and not Path(source[:200]).exists():
            raise InputError("--from takes a file's path, not its text. Pipe the text in, with --from -.")
        return read_text(Path(source), MOST_BYTES)
    data = sys.stdin.buffer.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise InputError(f"{STDIN}: larger than the limit of {MOST_BYTES >> 20} MB. Give only the tools.")
    return decode(STDIN, data)


def documents(name: str, text: str) -> list[Any]:
    try:
        try:
            return _parsed(name, text)
        except InputError:
            if not (blocks := _fenced(text)):
                raise
            return [one for before, block in blocks for one in _parsed(name, "\n" * before + block)]
    except MemoryError:  # Python's parser also raises it for depth
        raise InputError(f"{name}: too many values, or {TOO_DEEP}. Give only the tools.") from None
    except RecursionError:
        raise InputError(f"{name}: {TOO_DEEP}. Give only the tools.") from None


def _fenced(text: str) -> list[tuple[int, str]]:
    """Each block of data in Markdown, with the number of lines before it."""
    lines, blocks, opening = [*text.split("\n"), "```"], [], None
    for number, line in enumerate(lines):
        if (fence := _FENCE.fullmatch(line)) and opening is None:
            opening = number + 1, fence[1].lower()
        elif fence and opening:
            if opening[1] in _LANGUAGES and ":" in (block := "\n".join(lines[opening[0] : number])):
                blocks.append((opening[0], block))
            opening = None
    return blocks


def _json(text: str) -> list[Any]:
    """Several values may follow each other, as in JSON Lines or in a list copied without its brackets."""
    decoder, found, at = json.JSONDecoder(strict=False, parse_int=_integer), [], 0
    while (gap := _SEPARATOR.match(text, at)) and gap.end() < len(text):
        value, at = decoder.raw_decode(text, gap.end())
        found.append(value)
    return found


def _integer(text: str) -> int | None:
    return int(text) if len(text) < 100 else None


def _parsed(name: str, text: str) -> list[Any]:
    if (bare := _COMMENT.sub("", text)).lstrip()[:1] in ("{", "["):
        return _bracketed(name, bare)
    try:
        if literals := python_literals(text):
            return literals
    except SyntaxError as error:
        if _STATEMENT.search(text):
            raise InputError(
                f"{name}:{error.lineno or 1}: not valid Python. Close each bracket and quote, or save it as JSON."
            ) from None
    found = _yaml(name, text)
    if isinstance(found, str):
        raise InputError(f"{name}: it holds plain text. Give the definition as JSON, YAML or a Python literal.")
    return [found]


def _bracketed(name: str, text: str) -> list[Any]:
    try:
        return _json(text)
    except json.JSONDecodeError as error:
        problem = error
    # Python would take a missing comma for two strings to join.
    if "delimiter" not in problem.msg:
        with suppress(SyntaxError):
            if found := python_literals(text, computed=False):
                return found
    rest = text[problem.pos : problem.pos + 40]
    if re.match(r"[A-Za-z_]\w*: ", rest):
        with suppress(InputError):
            return [_yaml(name, text)]
    if rest.startswith(("//", "/*")):
        fix = "Remove the comment."
    elif rest.startswith(("“", "”", "\u00a0")):
        fix = "A word processor has changed its quotes or spaces. Export it again."
    elif not rest.strip() or "Unterminated" in problem.msg:
        fix = "It seems to be cut short. Copy all of it."
    else:
        fix = "Check the commas, quotes and brackets there, or export it again."
    raise InputError(f"{name}:{problem.lineno}: not valid JSON at column {problem.colno} ({problem.msg}). {fix}")


def _yaml(name: str, text: str) -> Any:
    try:
        return parse_yaml(Path("definition"), text)
    except InputError as error:
        line = re.match(r"definition:(\d+)", str(error))
        limit = re.match(r"\S+ (nested more than \d+ levels deep|more than [\d,]+ (?:values|MB))", str(error))
    invalid = "not valid JSON, YAML or Python. Check indentation, quotes and repeated keys, or save it as JSON"
    cause = f"{limit[1]}. Give only the tools" if limit else invalid
    raise InputError(f"{name}:{line[1] if line else 1}: {cause}.")
