"""Finds a secret that a program has encoded on its way: in a URL, a `repr`, JSON, HTML, hex or base64.

Encoders differ in which characters they leave alone, and messages nest them, so each character may be in any form.
"""

import base64
import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from html.entities import codepoint2name

SHORTEST = 6  # a shorter value, such as "eu" or "1", is no secret, and hiding it would garble the rest
_SLASHES = r"\\{1,8}"
_SPECIAL = {" ": r"\+|%2B", "\n": f"{_SLASHES}n", "\r": f"{_SLASHES}r", "\t": f"{_SLASHES}t", "'": "&apos;"}
_CUT = re.compile(r"(?:[\\%&][\\%&#\w]{0,48})?(?=…)")  # perhaps in the middle of an escape


def _character(char: str) -> str:
    if char.isascii() and char.isalnum():
        return char
    data, units = os.fsencode(char), char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escapes = [
        "".join(f"%(?:25)?{byte:02x}" for byte in data),
        "".join(f"{_SLASHES}x{byte:02x}" for byte in data),
        "".join(f"{_SLASHES}u{unit}" for unit in units),
        f"{_SLASHES}(?:U{ord(char):08x}|x{ord(char):02x})",
        f"&(?:#0?{ord(char)}|#x{ord(char):x}|{codepoint2name.get(ord(char), '#')});",
        *([_SPECIAL[char]] if char in _SPECIAL else []),
    ]
    plain = _SLASHES if char == "\\" else r"\\{0,7}" * (char in "'\"/") + re.escape(char)
    return f"(?:(?i:{'|'.join(escapes)})|{plain})"


def _in_base64(secret: str) -> Iterator[str]:
    """The characters that it alone decides, at each offset: basic authentication puts a name before it."""
    for offset in range(3):
        data = bytes(offset) + os.fsencode(secret)
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(data).decode()[(offset * 4 + 2) // 3 : len(data) * 4 // 3]


def _hiding(secret: str, label: str) -> Callable[[str], str]:
    patterns = {char: re.compile(_character(char)) for char in {*secret}}
    parts = [patterns[char].pattern for char in secret]
    whole, start = re.compile("".join(parts)), re.compile("".join(parts[:SHORTEST]))

    def hide(text: str) -> str:
        text, at = whole.sub(lambda _: label, text), 0
        while "…" in text and (found := start.search(text, at)):
            before, end, at = found.end(), found.end(), found.start() + 1
            for char in secret[SHORTEST:]:
                if not (step := patterns[char].match(text, end)):
                    break
                before, end = end, step.end()
            # The last step may have taken the start of an escape, such as & or %, for the character itself.
            if cut := _CUT.match(text, end) or _CUT.match(text, before):
                text, at = text[: found.start()] + label + text[cut.end() :], found.start() + len(label)
        return text

    return hide


@lru_cache(maxsize=8)
def hider(*secrets: tuple[str, str]) -> Callable[[str], str]:
    """Given each secret with its label, gives a function that puts the labels in their place."""
    forms = {form: label for text, label in secrets for form in (text, os.fsencode(text).hex(), *_in_base64(text))}
    steps = [_hiding(form, forms[form]) for form in sorted(forms, key=len, reverse=True)]

    def hide(text: str) -> str:
        for step in steps:
            text = step(text)
        return text

    return hide
