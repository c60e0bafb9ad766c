"""Which row a value refers to. Audit logs, JSON and other worlds declare no foreign key, so names have to tell."""

from collections.abc import Sequence
from functools import lru_cache

from orchestrator.formats.names import words
from orchestrator.lease.lease import Shape
from orchestrator.records.data import Change

Field = tuple[str, str, str]  # world, table, column
_ANY_ROW = {"row", "record", "entity", "object", "target", "resource", "subject", "aggregate", "ref", "reference"}
_LONGEST_NAME = 100


@lru_cache(maxsize=4096)
def _words(name: str) -> tuple[str, ...]:
    return tuple(words(name))


def is_id(name: str) -> bool:
    return _words(name)[-1:] == ("id",)


def _starts_with(phrase: tuple[str, ...], name: tuple[str, ...]) -> bool:
    return bool(name) and phrase[: len(name)] == name


def _ends_with(phrase: tuple[str, ...], name: tuple[str, ...]) -> bool:
    return bool(name) and phrase[-len(name) :] == name


class Links:
    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._keys = [(*where, table.key[0]) for where, table in shape.items() if len(table.key) == 1]
        self._known: dict[tuple[Field, bool], Field | None] = {}

    def declared(self, place: Field) -> Field | None:
        """A part of a compound foreign key, such as a tenant, refers to what it does in the other table."""
        seen = [place]
        while place[:2] in self._shape:
            world, _, name = place
            table = self._shape[place[:2]]
            column = {column.name: column for column in table.columns}.get(name)
            if not (column and column.references):
                break
            names_one_row = len(seen) > 1 and (column.unique or table.key == (column.name,))
            target = (world, *column.references)
            if names_one_row or target in seen:
                break
            place = target
            seen.append(place)
        return place if len(seen) > 1 else None

    def borrows_key(self, place: Field) -> bool:
        """Whether a table's own key names a row of another, as `member_id` does in `bans`."""
        target = self._named(place, inner=False)
        return bool(target and target[0] == place[0] and _words(place[2]) == (*_words(target[1]), "id"))

    def is_about_another(self, argument: str, change: Change) -> bool:
        """Whether an argument is named for another table than the changed row's, as `user` and `user_id` are."""
        stem = _words(argument)[:-1] if is_id(argument) else _words(argument)
        return stem != _words(change.table) and any(stem == _words(table) for _, table in self._shape)

    def target(self, change: Change, column: str, inner: str | None = None) -> Field | None:
        """The key that a column refers to, or a field of its JSON that is named `inner`."""
        is_inner = inner is not None
        place = change.world, change.table, column if inner is None else inner
        if (place, is_inner) not in self._known:
            declared = None if is_inner else self.declared(place)
            self._known[place, is_inner] = declared or self._named(place, is_inner)
        return self._known[place, is_inner] or self._told(change, place, is_inner)

    def _nearest(self, place: Field, keys: Sequence[Field]) -> Field | None:
        def distance(key: Field) -> tuple[bool, int, bool]:
            return key[0] != place[0], -len(_words(key[1])), key[1].rpartition(".")[0] != place[1].rpartition(".")[0]

        return min(keys, key=distance, default=None)

    def _named(self, place: Field, inner: bool) -> Field | None:
        """By a name like `order_id`, `source_order_id` or `parent_id`."""
        stem = _words(place[2])[:-1]
        if not (stem and is_id(place[2])):
            return None
        keys = [key for key in self._keys if _ends_with(stem, _words(key[1]))]
        keys = keys or [key for key in self._keys if key[:2] == place[:2] and stem == ("parent",)]
        found = self._nearest(place, keys)
        return None if found == place and not inner else found

    def _told(self, change: Change, place: Field, inner: bool) -> Field | None:
        """By another column, as for `row_id` beside "orders", or an `id` in JSON beside "order.created"."""
        if not is_id(place[2]):
            return None
        stem = _words(place[2])[:-1]
        generic = stem[-1] in _ANY_ROW if stem else inner
        texts = [
            value
            for name, value in change.row.items()
            if isinstance(value, str) and len(value) <= _LONGEST_NAME and not {" ", "{"} & set(value)
            if generic or (stem and _words(name) == (*stem, "type"))
        ]
        phrases = [_words(spelling) for text in texts for spelling in (text, text.replace(".", "_"))]
        keys = [key for key in self._keys if any(_starts_with(phrase, _words(key[1])) for phrase in phrases)]
        return self._nearest(place, keys)
