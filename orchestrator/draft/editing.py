"""Edits to a contract's text, and the text of new files. Neither is handed back until it reads as what was meant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.contract.document import parse_yaml
from orchestrator.contract.model import ContractFile
from orchestrator.errors import InputError
from orchestrator.wording import show

from .spelling import Style, comment, inline, means, same
from .splicing import Splicer

_FILE = Path("orch.yaml")
_SHORT_FORMS = {"tools": "entry", "agents": "entry", "rules": "says"}
_NAMED = ("worlds", "tools", "agents", "goals", "rules")


@dataclass(frozen=True)
class Append:
    """Adds to a list, or starts one."""

    items: Sequence[Any]


@dataclass(frozen=True)
class Whole:
    """Replaces without merging, so that a None within it is a null."""

    value: Any


def _patched(old: Any, patch: Any, path: tuple[str, ...] = ()) -> Any:
    if isinstance(patch, Whole):
        return patch.value
    if isinstance(patch, Append):
        if isinstance(old, Mapping):
            raise InputError(f"{_FILE}: {'.'.join(path)} is not a list, so nothing can be added to it")
        # Where the contract takes a list of names, it takes one name too.
        return [*(old if isinstance(old, list) else [] if old is None else [old]), *patch.items]
    if not isinstance(patch, Mapping):
        return patch
    short = isinstance(old, str) and len(path) == 2 and path[0] in _SHORT_FORMS
    start = {_SHORT_FORMS[path[0]]: old} if short else old if isinstance(old, Mapping) else {}
    new = dict(start)
    for key, value in patch.items():
        if value is None:
            new.pop(key, None)
        else:
            new[key] = _patched(new.get(key), value, (*path, str(key)))
    return old if short and same(new, start) else new


def edited(text: str, patch: Mapping[str, Any], note: str = "") -> str:
    """`text` with a JSON merge patch laid on it, and `note` as a comment on each entry that is new or changed."""
    old = parse_yaml(_FILE, text)
    if old is not None and not isinstance(old, Mapping):
        raise InputError(f"{_FILE} must hold keys and their values, as in  version: 1")
    new = _patched(old, patch)
    if same(new, old or {}):
        return text
    order = list(ContractFile.model_fields)
    ended = text if not text or text.endswith("\n") else f"{text}\n"
    # That line end would become part of a `|` block at the end, which then has to be put right.
    start: Any = old if ended == text else parse_yaml(_FILE, ended)
    for literals in (True, False):  # a `|` block would swallow a comment that is indented below it
        if old is None:
            result = ended + as_yaml({key: new[key] for key in (*order, *new) if key in new}, note)
        else:
            result = Splicer(ended, note, literals, order, _NAMED).spliced(start, new)
        if not new and means(result, None):
            result += "{}\n"
        if means(result, new):
            return result
    changed = [key for key in {**(old or {}), **new} if not same((old or {}).get(key), new.get(key))]
    raise InputError(
        f"{_FILE}: {', '.join(map(str, changed))} cannot be edited so that the file means just what is intended. "
        f"Make the change by hand: {show({key: new.get(key) for key in changed}, 2000)}"
    )


def as_yaml(data: Any, header: str = "") -> str:
    style = Style()
    if isinstance(data, Mapping) and data:
        lines = [line for key, value in data.items() for line in style.entry(key, value, 0)]
    elif isinstance(data, list | tuple) and data:
        lines = [line for item in data for line in style.item(item, 0)]
    else:
        lines = [inline(data)]
    text = "".join(f"{line}\n" for line in (*map(comment, header.splitlines()), *lines))
    if not means(text, data):
        raise InputError(f"this cannot be written as YAML that reads back the same: {show(data)}")
    return text
