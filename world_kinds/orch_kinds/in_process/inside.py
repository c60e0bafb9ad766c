"""The side of an `in_process` world that lives in the agent's process."""

from __future__ import annotations

import base64
import collections
import hashlib
import os
import pickle
import traceback
from typing import Any

from .inside_links import Link, RowName, can_be_shared, links_of, put_at
from .inside_making import arguments, made, made_key, with_fields
from .inside_objects import as_json, assign, discard, fields, same
from .inside_root import Items, Root, items_of, shape_of

_root: Root
_told: dict[str, Any] = {}
"""Each collection's shape and digests, as the core has them."""
_sent: set[str] = set()
_known_as: dict[str, str] = {}
"""Equal rows may pickle differently, so a restored row goes by the digest that the core has for it."""
_marks: list[str] = []


def _digest(agent: Any, item: Any) -> tuple[str, bytes | None]:
    try:
        pickled = data = pickle.dumps(item, 4)
    except Exception:
        pickled, data = None, ascii(as_json(item, agent.plain)).encode()
    digest = hashlib.sha256(data).hexdigest()[:24]
    return _known_as.get(digest, digest), pickled


def _described(error: Exception) -> str:
    here = os.getcwd() + "/"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(here)]
    if not frames and type(error).__name__ in ("Unreachable", "TypeError"):
        return str(error)
    where = f"  ({frames[-1].filename[len(here) :]}:{frames[-1].lineno})" if frames else ""
    missing = isinstance(error, ModuleNotFoundError)
    advice = "\nName its dependencies in orch.yaml:  runtime: {install: requirements.txt}" if missing else ""
    return f"{type(error).__name__}: {error}{where}{advice}"


def _order(agent: Any) -> dict[str, Any]:
    return {
        name: [shape_of(value), [_digest(agent, item)[0] for item in items_of(name, value)]]
        for name, value in _root.members().items()
    }


def load(agent: Any, entry: str | dict[str, str], wanted: dict[str, Any] | None, marks: list[str]) -> list[str] | None:
    """Load the state. Return the digests of the rows that `restore` needs, or None if the state is as wanted."""
    global _root
    try:
        _root = Root(agent, entry)
    except Exception as error:
        raise RuntimeError(_described(error)) from None
    _marks[:] = marks
    if wanted is None:
        return None
    _told.update(wanted)
    _sent.update(digest for _, digests in wanted.values() for digest in digests)
    present = _order(agent)
    if present == wanted:
        return None
    lacking: list[str] = []
    for name, (_, digests) in wanted.items():
        lacking += collections.Counter(digests) - collections.Counter(present.get(name, ["", []])[1])
    return lacking


def _identity(item: Any) -> str:
    """Return what tells which row an item is, whatever else it holds: its key, or in a list its first field."""
    key, value = item
    return repr(next(iter((fields(value) or {}).items()), None) if key is None else key)


def _adopt(agent: Any, live: Any, saved: Any) -> Any:
    """Give a live row the saved one's contents. Indexes and other rows that refer to it stay right."""
    old, new = fields(live), fields(saved)
    if old is None or new is None or type(live) is not type(saved) or isinstance(live, tuple):
        return saved
    for name in old:
        if isinstance(live, dict) or name not in new:
            discard(live, name)
    for name, part in new.items():
        assign(live, name, old[name] if name in old and same(old[name], part, agent.plain) else part)
    return live


def restore(agent: Any, bodies: dict[str, Any]) -> None:
    members = _root.members()
    uses = collections.Counter(id(value) for name in members for _, value in items_of(name, members[name]))
    for name in members.keys() - _told.keys():
        _root.remove(name)
    restored = []
    rows: dict[RowName, Any] = {}
    for name, (shape, digests) in _told.items():
        live = items_of(name, members[name]) if name in members else []
        spare = collections.defaultdict(list)
        for item in reversed(live):
            spare[_digest(agent, item)[0]].append(item)
        kept = [spare[digest].pop() if spare[digest] else None for digest in digests]
        stale = {_identity(item): item[1] for found in spare.values() for item in found if uses[id(item[1])] == 1}
        items: Items = []
        for digest, found in zip(digests, kept):
            if found is None:
                (key, value), links = _thawed(name, bodies[digest], live)
                same_rows = [rows[other] for path, other in links if not path and other in rows]
                if same_rows:
                    found = key, same_rows[0]
                else:
                    found = key, _adopt(agent, stale.pop(_identity((key, value)), None), value)
                restored.append((digest, found, links))
            rows.setdefault((name, digest), found[1])
            items.append(found)
        if name not in members or shape != shape_of(members[name]) or list(map(id, items)) != list(map(id, live)):
            _root.fill(name, shape, items)
    for _, (_, row), links in restored:
        for path, other in links:
            if path and other in rows:
                put_at(row, path, rows[other])
    _known_as.update({_digest(agent, item)[0]: digest for digest, item, _ in restored})


def _thawed(name: str, body: Any, siblings: Items) -> tuple[tuple[Any, Any], list[Link]]:
    saved, item = body
    if saved:
        pickled, links = pickle.loads(base64.b64decode(saved))
        return pickle.loads(pickled), links
    return _made(name, item, siblings), []


def _made(name: str, item: Any, siblings: Items) -> tuple[Any, Any]:
    like, (key_hint, hint) = siblings[0] if siblings else (None, None), arguments(_root.hint(name))
    return made_key(item[0], like[0], key_hint), made(item[1], like[1], hint)


def _read(agent: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    order = {}
    everything = []
    for name, value in _root.members().items():
        digests = []
        for item in items_of(name, value):
            digest, pickled = _digest(agent, item)
            digests.append(digest)
            everything.append(((name, digest), item, pickled))
        order[name] = [shape_of(value), digests]
    return order, _new_bodies(agent, everything)


def _new_bodies(agent: Any, everything: list[tuple[RowName, Any, bytes | None]]) -> dict[str, Any]:
    """Return the body of each item that the core does not have."""
    if all(digest in _sent for (_, digest), _, _ in everything):
        return {}
    rows = {id(item[1]): name for name, item, _ in reversed(everything) if can_be_shared(item[1])}
    bodies = {}
    for (name, digest), item, pickled in everything:
        if digest not in _sent:
            saved = None
            if pickled:
                links = links_of(item[1], (name, digest), rows)
                saved = base64.b64encode(pickle.dumps((pickled, links), 4)).decode()
            bodies[digest] = [saved, as_json(item, agent.plain)]
    return bodies


def look(agent: Any, afresh: bool) -> dict[str, Any]:
    """Return the parts of the state that the core does not have yet; see `State.take`."""
    if afresh:
        _told.clear()
        _sent.clear()
    for attempts_left in reversed(range(5)):
        try:
            order, bodies = _read(agent)
            break
        except RuntimeError:  # one of the agent's threads changed a collection just then
            if not attempts_left:
                raise
    news = {name: None if _told.get(name) == found else found for name, found in order.items()}
    _told.clear()
    _told.update(order)
    _sent.update(bodies)
    return {"order": news, "bodies": bodies}


_examples: dict[str, Items] = {}
"""A row of each collection that has been written to. It still tells the rows' types once they are all gone."""


def write(agent: Any, name: str, removed: list[int], patched: Any, replaced: Any, added: Any) -> None:
    collection = _root.members()[name]
    items, shape = items_of(name, collection), shape_of(collection)
    if removed and shape == "single":
        raise ValueError(f"{name} is one value, not a collection. Set it with change().")
    _examples[name] = items[:1] or _examples.get(name, [])
    try:
        new = [_made(name, item, _examples[name]) for item in added]
        for index, values in patched:
            items[index] = items[index][0], with_fields(items[index][1], values)
        for index, value in replaced:
            items[index] = items[index][0], made(value, items[index][1])
    except Exception as error:
        raise ValueError(f"{name} does not take this row: {error}") from None
    gone = set(removed)
    _root.fill(name, shape, [item for index, item in enumerate(items) if index not in gone] + new)


def mark(agent: Any, tokens: list[str]) -> list[str]:
    """Marks share the state's process, and so its fate, but are no part of what a tool is given."""
    _marks.extend(tokens)
    return _marks
