"""A list of secrets, and the one way in which they are kept out of whatever orch prints or stores.

`hide` is for what is only read: it puts `<NAME>` in a secret's place. What orch will compute with again, such as a
trial's rows or a recording, must give the same result as the real values would. So `conceal` also says in which
encoding the secret stood, as in `<NAME:url>`, and `reveal` undoes it exactly. All three take any record or JSON value.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import lru_cache, partial
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestrator.errors import OrchError

from .secret_forms import SHORTEST, forms_of, spellings

__all__ = ["SHORTEST", "Secret", "Secrets", "hider"]

T = TypeVar("T")

_ALTERED = "altered"  # an encoding that cannot be made again
_LITERAL = ":literal"  # marks text that only looks like a label
_BYTES_AS_JSON = re.compile(r"\\x(?:[0-9a-f]{2})+")
# Logic reads these fields of records. They hold orch's own words and the contract's names, which a weak password, such
# as "orders", must not garble.
_NEVER_SECRET = frozenset(
    [
        "scenario",
        "agent",
        "verdict",
        "code",
        "status",
        "stopped",
        "claim",
        "op",
        "table",
        "world",
        "tool",
        "by",
        "suite",
        "proof",
        "kind",
        "digest",
        "task",
        "fault",
    ]
)


@dataclass(frozen=True)
class Secret:
    name: str
    value: str
    """Empty if it is not known here, so that what an earlier run concealed cannot be revealed."""
    is_from_environment: bool = False
    """True if it comes from the user's own variables, which an agent does not get in a replay."""

    def __repr__(self) -> str:
        return f"Secret({self.name})"


class Secrets:
    def __init__(self, secrets: Sequence[Secret] = ()) -> None:
        self._by_name = {secret.name: secret for secret in secrets}
        long_enough = [secret for secret in secrets if len(secret.value) >= SHORTEST]
        self._forms = [(form, secret) for secret in long_enough for form in forms_of(secret.value)]
        self._forms.sort(key=lambda pair: len(pair[0].text), reverse=True)  # as one secret may contain another
        names = "|".join(map(re.escape, self._by_name)) or "(?!)"
        self._label = re.compile(rf"<({names})((?::[\w-]+)*)>")

    def hide(self, value: T) -> T:
        """Return a copy with `<NAME>` in place of each secret. Hiding it again changes nothing."""
        return self.replace(value, lambda secret, _: f"<{secret.name}>")

    def replace(self, value: T, label: Callable[[Secret, str], str]) -> T:
        """Return a copy with each secret replaced. `label` is given the secret, and the text in which it was found."""

        def replace_in(text: str) -> str:
            for form, secret in self._forms:
                text = form.replace(text, partial(label, secret))
            return text

        return _mapped(replace_in, value) if self._forms else value

    def conceal(self, value: T) -> T:
        """As `hide`, but so that `reveal` gives the value back."""
        if not self._forms:
            return value
        marked = _mapped(lambda text: self._label.sub(rf"<\1{_LITERAL}\2>", text), value)
        return self.replace(marked, _exact_label)

    def reveal(self, value: T) -> T:
        """Undo `conceal` with the secrets' present values, as far as that can be done. See `can_reveal`."""
        return _mapped(self._reveal_in, value) if self._by_name else value

    def can_reveal(self, value: object) -> bool:
        """False if a secret is not set now, or stood in the value cut short or in an unusual encoding."""
        return all(self._spelling(*label) is not None for label in self._labels_in(value))

    def names_in(self, value: object) -> list[str]:
        """Return the names of the secrets that are hidden or concealed in a value."""
        return sorted({name for name, encoding in self._labels_in(value) if not encoding.startswith(_LITERAL)})

    @contextmanager
    def hidden_from_errors(self) -> Iterator[None]:
        """Hide the secrets in the message of an error that leaves this block."""
        try:
            yield
        except OrchError as error:
            error.args = self.hide(error.args)
            raise

    def _labels_in(self, value: object) -> list[tuple[str, str]]:
        labels = []

        def note(text: str) -> str:
            labels.extend(self._label.findall(_as_text(text)))
            return text

        if self._by_name:
            _mapped(note, value)
        return labels

    def _spelling(self, name: str, encoding: str) -> str | None:
        if encoding.startswith(_LITERAL):
            return f"<{name}{encoding.removeprefix(_LITERAL)}>"
        value = self._by_name[name].value
        return spellings(value).get(encoding.removeprefix(":")) if value else None

    def _reveal_in(self, text: str) -> str:
        def revealed(label: re.Match[str]) -> str:
            return self._spelling(label[1], label[2]) or self._by_name[label[1]].value or label[0]

        if _BYTES_AS_JSON.fullmatch(text):
            return "\\x" + self._label.sub(revealed, _as_text(text)).encode(errors="surrogateescape").hex()
        return self._label.sub(revealed, text)


def _as_text(text: str) -> str:
    """Bytes are stored as their hex, in which a label would go unseen."""
    return bytes.fromhex(text[2:]).decode(errors="surrogateescape") if _BYTES_AS_JSON.fullmatch(text) else text


def _exact_label(secret: Secret, found: str) -> str:
    encoding = next((name for name, text in spellings(secret.value).items() if text == found), _ALTERED)
    return f"<{secret.name}:{encoding}>" if encoding else f"<{secret.name}>"


def _mapped(change: Callable[[str], str], value: T) -> T:
    """Return a copy of a record or a JSON value, with `change` applied to each text in it, keys included."""
    result: Any = value
    if isinstance(value, str):
        result = change(value)
    elif isinstance(value, bytes):
        result = change(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    elif isinstance(value, dict):
        result = {_mapped(change, key): _mapped(change, item) for key, item in value.items()}
    elif isinstance(value, list):
        result = [_mapped(change, item) for item in value]
    elif isinstance(value, tuple):
        result = tuple(_mapped(change, item) for item in value)
    elif isinstance(value, BaseModel):
        result = value.model_copy(update=_mapped_fields(change, value, list(type(value).model_fields)))
    elif is_dataclass(value) and not isinstance(value, type):
        result = replace(value, **_mapped_fields(change, value, [field.name for field in fields(value) if field.init]))
    mapped: T = result
    return mapped


def _mapped_fields(change: Callable[[str], str], record: object, names: Sequence[str]) -> dict[str, Any]:
    return {name: _mapped(change, getattr(record, name)) for name in names if name not in _NEVER_SECRET}


@lru_cache(maxsize=8)
def hider(*secrets: tuple[str, str]) -> Callable[[str], str]:
    """Return a function that replaces some values in a text. Each argument is a value and what stands for it."""
    listed = Secrets([Secret(label, value) for value, label in secrets])
    return lambda text: listed.replace(text, lambda secret, _: secret.name)
