"""Find a secret that a program has encoded on its way: in a URL, a `repr`, JSON, HTML, hex or base64.

Encoders differ in which characters they leave alone, and messages nest them, so no list of a secret's encodings could
be whole. Instead, each character of the secret gets a pattern that matches it in any form.
"""

import base64
import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from html.entities import codepoint2name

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


class _Form:
    """One form of a secret, such as its hex, with the label that replaces it."""

    def __init__(self, text: str, label: str) -> None:
        self._label = label
        compiled = {char: re.compile(_pattern_for(char)) for char in set(text)}
        self._characters = [compiled[char] for char in text]
        patterns = [character.pattern for character in self._characters]
        self._whole = re.compile("".join(patterns))
        self._opening = re.compile("".join(patterns[:SHORTEST]))

    def hide(self, text: str) -> str:
        text = self._whole.sub(lambda _: self._label, text)
        if _ELLIPSIS in text:
            text = self._hide_shortened(text)
        return text

    def _hide_shortened(self, text: str) -> str:
        """Hide the start of the secret wherever a message was cut off in the middle of it."""
        position = 0
        while opening := self._opening.search(text, position):
            ellipsis = self._ellipsis_after(text, opening.end())
            if ellipsis is None:
                position = opening.start() + 1
            else:
                text = text[: opening.start()] + self._label + text[ellipsis:]
                position = opening.start() + len(self._label)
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


@lru_cache(maxsize=8)
def hider(*secrets: tuple[str, str]) -> Callable[[str], str]:
    """Return a function that replaces secrets in a text. Each argument is a secret and its label."""
    labels = {}
    for secret, label in secrets:
        for form in (secret, os.fsencode(secret).hex(), *_base64_forms(secret)):
            labels[form] = label
    # The longest go first, as one secret may contain another.
    forms = [_Form(form, labels[form]) for form in sorted(labels, key=len, reverse=True)]

    def hide(text: str) -> str:
        for form in forms:
            text = form.hide(text)
        return text

    return hide
