"""Names a time by its distance from now, as in `<now+30m>`, and reads such a name again."""

import math
import re
from dataclasses import dataclass
from typing import Any

from orchestrator.grading.comparison.atoms import instant
from orchestrator.grading.comparison.sides import Window

NAME = re.compile(r"<now(?:([-+])((?:\d+[dhms])+))?(?: as ([a-zA-Z ]+))?>")
_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_SCALES = {"seconds": 1e10, "milliseconds": 1e13, "microseconds": 1e16, "nanoseconds": math.inf}
_LEAST_UNIX_TIME = 1e8


@dataclass(frozen=True)
class Offset:
    seconds: float
    form: str
    """The unit of a time that is a number. It is empty for an ISO stamp."""

    def __str__(self) -> str:
        distance = ""
        rest = abs(round(self.seconds))
        for unit, length in _UNITS.items():
            amount, rest = divmod(rest, length)
            if amount:
                distance += f"{amount}{unit}"
        if distance:
            distance = ("+" if self.seconds > 0 else "-") + distance
        form = f" as {self.form}" if self.form else ""
        return f"<now{distance}{form}>"


def form_of(atom: Any) -> str:
    try:
        number = float(atom)
    except ValueError:
        return ""
    if number < _LEAST_UNIX_TIME:
        return "Julian day"
    return next(unit for unit, limit in _SCALES.items() if number < limit)


def roundest_offset(atom: Any, call: Window, play: Window) -> Offset:
    """Return how far a time is from the moment at which it was made, which is only known to be within a window.

    Of the distances that fit, the roundest is the likeliest, and is the same on a slower machine.
    """
    time = instant(atom)
    assert time
    for (start, end), step in ((call, 60), (play, 60), (call, 5), (call, 1)):
        seconds = math.floor((time - start + 1) / step) * step  # a stamp may have been cut to whole seconds
        if seconds >= time - end - 0.5:
            break
    return Offset(seconds, form_of(atom))


def named_offset(text: str) -> Offset | None:
    found = NAME.fullmatch(text)
    if not found:
        return None
    seconds = sum(int(amount) * _UNITS[unit] for amount, unit in re.findall(r"(\d+)(\w)", found[2] or ""))
    return Offset(-seconds if found[1] == "-" else seconds, found[3] or "")
