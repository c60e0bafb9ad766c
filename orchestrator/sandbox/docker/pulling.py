"""Gets the images that orch does not build, without ever waiting long on a registry that says nothing."""

import os
import queue
import re
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from orchestrator.errors import OrchError

from ..disk import fingerprint, user_cache, write_atomically
from .engine import Engine, explain, failing_as

# All in seconds.
_FIRST_ANSWER_TIMEOUT = 20
_SILENCE_TIMEOUT = 90
_PULL_TIMEOUT = 900
_FAILURE_REMEMBERED_FOR = 600
_WAYS_OUT = (
    "  Pull it yourself, or name an image that is here with ORCH_PYTHON_IMAGE or ORCH_POSTGRES_IMAGE.\n"
    "  images/build-offline, in orch's source, builds both without a registry."
)


def minor_version(python: str | None) -> str | None:
    """Return a version such as `3.12`, however `runtime.python` spells it."""
    found = re.findall(r"(?<![\d.])3\.\d+", python or "")
    return found[-1] if found else None


def python_image(python: str | None) -> str:
    """Return the default image for this version of Python, or for orch's own version."""
    version = minor_version(python) or f"3.{sys.version_info.minor}"
    return os.environ.get("ORCH_PYTHON_IMAGE") or f"python:{version}-slim"


def image_id(engine: Engine, image: str) -> str | None:
    """Return the id of an image, or None if the engine does not have it."""
    from docker.errors import NotFound

    with failing_as(f"the image {image} cannot be looked up"), engine.api() as api, suppress(NotFound):
        return str(api.inspect_image(image)["Id"])
    return None


def is_present(engine: Engine, image: str) -> bool:
    """Return False if the image has to be pulled. An image that no pull could bring is an error."""
    if image_id(engine, image):
        return True
    # Anyone could publish an image under such a name.
    if re.fullmatch(r"orch-[\w-]+:offline", image):
        raise OrchError(f"the image {image} has not been built.\n  Run images/build-offline, in orch's source.")
    return False


def obtain(engine: Engine, image: str, announce: Callable[[str], None], *, retry: bool = True) -> None:
    """Pull an image unless it is here. Without `retry`, a pull that failed a few minutes ago is not tried again."""
    if is_present(engine, image):
        return
    failure_record = user_cache() / "failed-pulls" / fingerprint(engine.host, image)
    problem = "" if retry else _recent_failure(failure_record)
    if not problem:
        announce(f"pulling {image}")
        problem = _pull(engine, image)
        if not problem:
            return
        write_atomically(failure_record, problem)
    raise OrchError(f"the image {image} is not here and could not be pulled ({problem}).\n{_WAYS_OUT}")


def _recent_failure(record: Path) -> str:
    with suppress(OSError):
        if time.time() - record.stat().st_mtime < _FAILURE_REMEMBERED_FOR:
            return f"{record.read_text('utf-8')}, a few minutes ago"
    return ""


def _pull(engine: Engine, image: str) -> str:
    """Pull an image. Return what went wrong, or an empty string if it worked.

    The client sets no timeout on a pull, so a thread does the pulling and this one can give up on it.
    """
    # None reports progress. Any string ends the pull: it is the error, or empty for success.
    updates: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    abandoned = threading.Event()

    def follow() -> None:
        try:
            with engine.api() as api:
                for event in api.pull(image, stream=True, decode=True):
                    if abandoned.is_set():
                        return
                    updates.put(event.get("error"))
            updates.put("")
        except Exception as error:
            updates.put(explain(error) or type(error).__name__)

    threading.Thread(target=follow, daemon=True).start()
    deadline = time.monotonic() + _PULL_TIMEOUT
    timeout = _FIRST_ANSWER_TIMEOUT
    try:
        while time.monotonic() < deadline:
            update = updates.get(timeout=timeout)
            if update is not None:
                return update
            timeout = _SILENCE_TIMEOUT
        return f"it took more than {_PULL_TIMEOUT}s"
    except queue.Empty:
        return f"the registry was silent for {timeout}s"
    finally:
        abandoned.set()
