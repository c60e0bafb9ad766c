"""Find a secret that a program has encoded on its way: in a URL, a `repr`, JSON, HTML, hex or base64.

Encoders differ in which characters they leave alone, and messages nest them, so no list of a secret's encodings could
be whole. Instead, each character of the secret gets a pattern that matches it in any form.
"""

import base64
import html
import json
import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from html.entities import codepoint2name
from urllib.parse import quote, quote_plus

SHORTEST = 6  # A shorter value, such as "eu" or "1", is no secret, and hiding it would garble the rest.
_SLASHES = r"\\{1,8}"  # Each nested `repr` or JSON string doubles a backslash.
_SHORT_ESCAPES = {" ": r"\+|%2B", "\n": f"{_SLASHES}n", "\r": f"{_SLASHES}r", "\t": f"{_SLASHES}t", "'": "&apos;"}
_ELLIPSIS = "…"
# What lies between the last whole character of a shortened text and its ellipsis: nothing, or part of an escape.
_CUT = re.compile(rf"(?:[\\%&][\\%&#\w]{{0,48}})?(?={_ELLIPSIS})")


def _escapes_of(char: str) -> list[str]:
    """Return a pattern for each way to escape a character."""
    code = ord(char)
    utf8_bytes = os.fsencode(char)
    utf16_units = char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escapes = [
        "".join(f"%(?:25)?{byte:02x}" for byte in utf8_bytes),
        "".join(f"{_SLASHES}x{byte:02x}" for byte in utf8_bytes),
        "".join(f"{_SLASHES}u{unit}" for unit in utf16_units),
        f"{_SLASHES}(?:U{code:08x}|x{code:02x})",
        f"&(?:#0?{code}|#x{code:x}|{codepoint2name.get(code, '#')});",
    ]
    if char in _SHORT_ESCAPES:
        escapes.append(_SHORT_ESCAPES[char])
    return escapes


def _pattern_for(char: str) -> str:
    """Return a pattern that matches a character as itself or in any escaped form."""
    if char.isascii() and char.isalnum():
        return char
    if char == "\\":
        itself = _SLASHES
    elif char in "'\"/":
        itself = r"\\{0,7}" + re.escape(char)
    else:
        itself = re.escape(char)
    escaped = "|".join(_escapes_of(char))
    return f"(?:(?i:{escaped})|{itself})"


def _base64_forms(secret: str) -> Iterator[str]:
    """Yield the base64 characters that the secret alone decides, at each of the three offsets that it can have.

    The offset is unknown, since basic authentication, for example, puts a user name before the secret.
    """
    for offset in range(3):
        data = bytes(offset) + os.fsencode(secret)
        start = (offset * 4 + 2) // 3
        end = len(data) * 4 // 3
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(data).decode()[start:end]


def spellings(secret: str) -> dict[str, str]:
    """Return the usual encodings of a secret, each by a name from which it can be made again."""
    data = os.fsencode(secret)
    escaped = {
        "url": quote(data, safe=""),
        "path": quote(data),
        "form": quote_plus(data),
        "json": json.dumps(secret)[1:-1],
        "unicode": json.dumps(secret, ensure_ascii=False)[1:-1],
        "repr": repr(secret)[1:-1],
        "html": html.escape(secret),
    }
    return {"": secret} | escaped | _recoded(secret)


def _recoded(secret: str) -> dict[str, str]:
    """Return the encodings that change every character."""
    recoded = {f"base64-{number}": form for number, form in enumerate(_base64_forms(secret))}
    return {"hex": os.fsencode(secret).hex(), **recoded}


def forms_of(secret: str) -> list["Form"]:
    return [Form(text) for text in dict.fromkeys([secret, *_recoded(secret).values()])]


class Form:
    """One form of a secret, such as its hex. Its patterns are costly, and most are never needed."""

    def __init__(self, text: str) -> None:
        self.text = text
        # Letters and digits are never escaped, so a text without this run of them cannot hold the form.
        self._whole_clue = _longest_plain_run(text)
        self._opening_clue = _longest_plain_run(text[:SHORTEST])

    @cached_property
    def _characters(self) -> list[re.Pattern[str]]:
        compiled = {char: re.compile(_pattern_for(char)) for char in set(self.text)}
        return [compiled[char] for char in self.text]

    @cached_property
    def _whole(self) -> re.Pattern[str]:
        return re.compile("".join(map(_pattern_for, self.text)))

    @cached_property
    def _opening(self) -> re.Pattern[str]:
        return re.compile("".join(map(_pattern_for, self.text[:SHORTEST])))

    def replace(self, text: str, label: Callable[[str], str]) -> str:
        """Replace the form wherever it stands. `label` is given what was found."""
        if self._whole_clue in text:
            text = self._whole.sub(lambda found: label(found[0]), text)
        if _ELLIPSIS in text and self._opening_clue in text:
            text = self._replace_shortened(text, label)
        if _ELLIPSIS in text and self.text[-SHORTEST:] in text:
            first, *others = text.split(_ELLIPSIS)
            text = _ELLIPSIS.join([first, *(self._replace_ending(part, label) for part in others)])
        return text

    def _replace_ending(self, text: str, label: Callable[[str], str]) -> str:
        """Replace the end of the secret at the start of a text, as when only the last of a log was kept."""
        for start in range(1, len(self.text) - SHORTEST + 1):
            ending = self.text[start:]
            if text.startswith(ending):
                return label(ending) + text.removeprefix(ending)
        return text

    def _replace_shortened(self, text: str, label: Callable[[str], str]) -> str:
        """Replace the start of the secret wherever a message was cut off in the middle of it."""
        position = 0
        while opening := self._opening.search(text, position):
            ellipsis = self._ellipsis_after(text, opening.end())
            if ellipsis is None:
                position = opening.start() + 1
            else:
                replacement = label(text[opening.start() : ellipsis])
                text = text[: opening.start()] + replacement + text[ellipsis:]
                position = opening.start() + len(replacement)
        return text

    def _ellipsis_after(self, text: str, position: int) -> int | None:
        """Follow the secret on from its opening. If an ellipsis cuts it off, return where that stands."""
        previous = position
        for character in self._characters[SHORTEST:]:
            match = character.match(text, position)
            if not match:
                break
            previous = position
            position = match.end()
        # The last match may have taken the start of an escape, such as & or %, for the character itself.
        cut = _CUT.match(text, position) or _CUT.match(text, previous)
        return cut.end() if cut else None


def _longest_plain_run(text: str) -> str:
    return max(re.findall("[A-Za-z0-9]+", text), key=len, default="")
