"""Keeps the values of `pass_env` out of what is shown and stored."""

import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestrator.plugin.data import Call, Change

T = TypeVar("T")
SHORTEST = 6  # a shorter value, such as "eu" or "1", is no secret, and hiding it would garble the rest


def without_secrets(value: T, names: Sequence[str]) -> T:
    """A copy in which each of these variables' values is replaced by its name."""
    secrets = {text: name for name in names if len(text := os.environ.get(name, "").strip()) >= SHORTEST}
    # Messages show bytes as hex digits, and text with JSON's escapes.
    for text, name in list(secrets.items()):
        secrets |= {os.fsencode(text).hex(): name, json.dumps(text, ensure_ascii=False)[1:-1]: name}

    def hide(text: str) -> str:
        for secret in sorted(secrets, key=len, reverse=True):
            text = _hidden(text, secret, f"<{secrets[secret]}>")
        return text

    redacted: T = _mapped(hide, value) if secrets else value
    return redacted


def _hidden(text: str, secret: str, label: str) -> str:
    """A message shortens long values, which can leave the first part of a secret before the ellipsis."""
    *cut, last = re.split("(?=…)", text.replace(secret, label))
    for index, part in enumerate(cut):
        length = next((n for n in range(len(secret), SHORTEST - 1, -1) if part.endswith(secret[:n])), 0)
        cut[index] = part[:-length] + label if length else part
    return "".join([*cut, last])


def _mapped(hide: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, str):
        return hide(value)
    if isinstance(value, bytes):
        return hide(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if isinstance(value, dict):
        return {_mapped(hide, key): _mapped(hide, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_mapped(hide, item) for item in value)
    if isinstance(value, Call | Change):
        return replace(value, **{name: _mapped(hide, item) for name, item in vars(value).items()})
    if isinstance(value, BaseModel):
        return value.model_copy(update={name: _mapped(hide, item) for name, item in vars(value).items()})
    return value
