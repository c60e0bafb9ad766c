"""Edit a contract's text, and write the text of new files. No text is returned unless it reads back as intended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.contract.document import parse_yaml
from orchestrator.contract.model import ContractFile
from orchestrator.errors import InputError
from orchestrator.wording import show

from .yaml_editor import YamlEditor
from .yaml_writer import BlockWriter, comment, inline, reads_as, same

_FILE = Path("orch.yaml")
# In these sections an entry may be plain text, which is short for a mapping with this one key.
_SHORT_FORMS = {"tools": "entry", "agents": "entry", "rules": "says"}
_SECTIONS_OF_NAMES = ("worlds", "tools", "agents", "goals", "rules")


@dataclass(frozen=True)
class Append:
    """In a patch, adds to a list or starts one."""

    items: Sequence[Any]


@dataclass(frozen=True)
class Whole:
    """In a patch, replaces a value without merging, so that a None within it is written as null."""

    value: Any


def edited(text: str, patch: Mapping[str, Any], note: str = "") -> str:
    """Return a contract's text with a JSON merge patch applied, and `note` as a comment on each entry that changed."""
    old = parse_yaml(_FILE, text)
    if old is not None and not isinstance(old, Mapping):
        raise InputError(f"{_FILE} must hold keys and their values, as in  version: 1")
    new = _patched(old, patch)
    if same(new, old or {}):
        return text

    # A `|` block would swallow a comment that is indented below it, so the second attempt does without such blocks.
    for literal_blocks in (True, False):
        result = _rewritten(text, old, new, note, literal_blocks)
        if not new and reads_as(result, None):
            result += "{}\n"
        if reads_as(result, new):
            return result

    old = old or {}
    changed = {key: new.get(key) for key in {**old, **new} if not same(old.get(key), new.get(key))}
    raise InputError(
        f"{_FILE}: {', '.join(map(str, changed))} cannot be edited so that the file means just what is intended. "
        f"Make the change by hand: {show(changed, 2000)}"
    )


def _rewritten(text: str, old: Any, new: Mapping[str, Any], note: str, literal_blocks: bool) -> str:
    section_order = list(ContractFile.model_fields)
    if text and not text.endswith("\n"):
        text += "\n"
        # That line end becomes part of a `|` block at the end of the file, which the editor then has to put right.
        old = parse_yaml(_FILE, text)
    if old is None:
        ordered = {key: new[key] for key in (*section_order, *new) if key in new}
        return text + as_yaml(ordered, note)
    return YamlEditor(text, note, literal_blocks, section_order, _SECTIONS_OF_NAMES).edit(old, new)


def _patched(old: Any, patch: Any, path: tuple[str, ...] = ()) -> Any:
    if isinstance(patch, Whole):
        return patch.value
    if isinstance(patch, Append):
        return [*_as_list(old, path), *patch.items]
    if not isinstance(patch, Mapping):
        return patch

    if isinstance(old, str) and len(path) == 2 and path[0] in _SHORT_FORMS:
        long_form = {_SHORT_FORMS[path[0]]: old}
        merged = _patched(long_form, patch, path)
        return old if same(merged, long_form) else merged

    merged = dict(old) if isinstance(old, Mapping) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _patched(merged.get(key), value, (*path, str(key)))
    return merged


def _as_list(value: Any, path: tuple[str, ...]) -> list[Any]:
    if isinstance(value, Mapping):
        raise InputError(f"{_FILE}: {'.'.join(path)} is not a list, so nothing can be added to it")
    if isinstance(value, list):
        return value
    if value is None:
        return []
    return [value]  # where the contract takes a list of names, it takes a single name too


def as_yaml(data: Any, header: str = "") -> str:
    """Return the text of a new YAML file, with `header` as its opening comment."""
    lines = [comment(line) for line in header.splitlines()]
    if isinstance(data, Mapping) and data:
        lines += BlockWriter().entries(data, 0)
    elif isinstance(data, list | tuple) and data:
        lines += BlockWriter().items(data, 0)
    else:
        lines.append(inline(data))
    text = "\n".join(lines) + "\n"
    if not reads_as(text, data):
        raise InputError(f"this cannot be written as YAML that reads back the same: {show(data)}")
    return text
