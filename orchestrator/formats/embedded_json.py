"""Finds the JSON objects that stand among other text, as in a prompt or a model's answer."""

import json
import re
from collections.abc import Iterator
from typing import Any

_OBJECT_START = re.compile(r'\{\s*"')
_DECODER = json.JSONDecoder(strict=False)  # models put line breaks in their strings


def embedded_objects(text: str) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Yield the start, the end and the value of each outermost object that is not empty."""
    end = 0
    for opening in _OBJECT_START.finditer(text):
        if opening.start() < end:
            continue
        try:
            value, end = _DECODER.raw_decode(text, opening.start())
        except ValueError:
            continue
        except RecursionError:
            return
        yield opening.start(), end, value
