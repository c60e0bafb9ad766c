"""A full disk can stop a right agent or tool, and keep a wrong one from its mistake. Neither has then been tested."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable

from orchestrator.records.data import Call

_LEAST_FREE = 1 << 20
_SIGNS = (os.strerror(errno.ENOSPC), "database or disk is full")


def full_disk(during: str, calls: Iterable[Call], failure: str = "") -> str:
    """Return why the calls do not count, if the disk is full or was when they were made."""
    folder = tempfile.gettempdir()  # it holds the local servers, and some kinds of sandbox
    usage = shutil.disk_usage(folder)
    is_full = usage.free < min(_LEAST_FREE, usage.total)
    # Room may have been made since, and then only the system's error still tells.
    was_full = any(sign in failure for sign in _SIGNS) or any(_quotes_a_full_disk(call) for call in calls)
    if is_full or was_full:
        return f"the disk was full during {during}. Make room in {folder}, or set TMPDIR to a folder that has some."
    return ""


def _quotes_a_full_disk(call: Call) -> bool:
    """A refusal counts too, as tools pass errors on. But a help desk's tool may only repeat what it was asked."""
    return not call.fault and any(sign in call.detail and sign not in str(call.args) for sign in _SIGNS)
