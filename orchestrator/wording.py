"""The wording that messages share."""

import difflib
import json
import re
from collections.abc import Iterable

from orchestrator.values import jsonable


def natural(name: object) -> list[int | str]:
    """A key by which 2.sql sorts before 10.sql."""
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(re.split(r"([0-9]+)", str(name)))]


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that gives the nearest valid name, or the valid ones if none is near."""
    by_case = {valid.lower(): valid for valid in known}
    nearest = difflib.get_close_matches(name.lower(), by_case, 1)
    if nearest:
        return f"Did you mean {by_case[nearest[0]]}?"
    names = sorted(by_case.values())
    if not names:
        return "There are none."
    if len(names) > 20:
        names = [*names[:20], "…"]
    return f"Known: {', '.join(names)}."


def show(value: object, width: int = 200) -> str:
    """A value on one line, cut to fit."""
    text = json.dumps(jsonable(value), ensure_ascii=False)
    return text if len(text) <= width else text[: width - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
