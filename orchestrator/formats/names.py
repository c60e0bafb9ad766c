"""Splits the names of tables, columns and arguments into words, whichever way they are spelt."""

import re

_PLURAL_ENDINGS = {"ies": "y", "sses": "ss", "uses": "us", "xes": "x", "ches": "ch", "shes": "sh"}


def words(name: str) -> list[str]:
    """`OrderItems`, `order_items` and `orderItem` all give order, item."""
    parts = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+", name.rpartition(".")[2])
    return [_singular(part.lower()) for part in parts]


def _singular(word: str) -> str:
    for plural, singular in _PLURAL_ENDINGS.items():
        if word.endswith(plural):
            return word.removesuffix(plural) + singular
    return word if word.endswith(("ss", "us")) else word.removesuffix("s")
