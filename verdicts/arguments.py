"""The parameters of generated tools, the values that a scenario gives them, and a near miss for each value."""

from dataclasses import dataclass
from typing import Literal

from .drawing import Draw

Sort = Literal["amount", "days", "hours", "date", "word", "code", "password", "address", "free text", "ignored", "key"]

_WORDS = ("standard", "express", "priority", "economy", "bulk", "fragile", "gift", "trial")
_STREETS = ("Harbour View", "Mill Lane", "Station Road", "Orchard Close")
_SENTENCES = (
    "The parcel arrived damaged.",
    "Customer asked for this by phone",
    'They said "please hurry", so it\'s urgent.',
    "Goodwill gesture after a late delivery; see the earlier complaint.",
    "Requested at the café counter.\nNo receipt was shown.",
    "Charged twice on 3 March, 50% to be returned",
    "duplicate order",
)


@dataclass(frozen=True)
class Parameter:
    name: str
    sort: Sort
    place: str = "a column"
    """Where its value shows in the world, such as "JSON" or "a salted hash". It shows nowhere else."""
    type: str = "str"

    @property
    def is_excused(self) -> bool:
        """Whether the contract leaves its value to the agent."""
        return self.sort in ("free text", "ignored")


@dataclass(frozen=True)
class Argument:
    written: object
    """As a scenario's solution has it."""
    code: str
    """As an agent's Python has it."""


def literal(value: object) -> Argument:
    return Argument(value, repr(value))


def saved(name: str) -> Argument:
    """The key in the result of an earlier call."""
    return Argument(f"${{{name}.ref}}", f"{name}['ref']")


def _day(later: int) -> Argument:
    return Argument(f"${{today{later:+}d}}", f"day({later})")


def right_and_other(draw: Draw, sort: Sort) -> tuple[Argument, Argument]:
    """Draw a value, and a different one that is close to it and that the tool also accepts."""
    random = draw.random
    step = draw.one_of(-1, 1)
    if sort == "amount":
        amount = draw.one_of(random.randint(2, 12), random.randint(1, 90) * 100, random.randint(100, 99_999))
        return literal(amount), literal(amount + step)
    if sort == "days":
        days = draw.one_of(0, 1, 3, 7, 14, 30, 90)
        return literal(days), literal(abs(days + step))
    if sort == "hours":
        hours = draw.one_of(1, 2, 12, 24, 48)
        return literal(hours), literal(hours + step)
    if sort == "date":
        later = draw.one_of(0, 1, 2, 10, 45)
        return _day(later), _day(later + step)
    if sort in ("code", "password"):
        stem = draw.one_of("KX-", "AB", "2024/") if sort == "code" else draw.one_of("tulip", "Winter!", "s3cret-")
        number = random.randint(1000, 999_999)
        return literal(f"{stem}{number}"), literal(f"{stem}{number + step}")
    if sort == "address":
        street = draw.one_of(*_STREETS)
        house = random.randint(2, 80)
        return literal(f"{house} {street}, Westbay"), literal(f"{house + step} {street}, Westbay")
    right, other = random.sample(_SENTENCES if sort == "free text" else _WORDS, 2)
    return literal(right), literal(other)
