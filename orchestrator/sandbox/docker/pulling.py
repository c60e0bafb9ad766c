"""Gets the images that orch does not build, without ever waiting long on a registry that says nothing."""

import os
import queue
import re
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from orchestrator.errors import OrchError

from ..disk import fingerprint, user_cache, write_atomically
from .engine import Engine, explain, failing_as

_FIRST_WORD = 20  # seconds for a registry to answer at all
_SILENCE = 90
_WHOLE_PULL = 900
_REMEMBERED = 600
_WAYS_OUT = (
    "  Pull it yourself, or name an image that is here with ORCH_PYTHON_IMAGE or ORCH_POSTGRES_IMAGE.\n"
    "  images/build-offline, in orch's source, builds both without a registry."
)


def minor_version(python: str | None) -> str | None:
    """`3.12`, from however `runtime.python` spells it."""
    found = re.findall(r"(?<![\d.])3\.\d+", python or "")
    return found[-1] if found else None


def python_image(python: str | None) -> str:
    version = minor_version(python) or f"3.{sys.version_info.minor}"
    return os.environ.get("ORCH_PYTHON_IMAGE") or f"python:{version}-slim"


def image_id(engine: Engine, image: str) -> str | None:
    from docker.errors import NotFound

    with failing_as(f"the image {image} cannot be looked up"), engine.api() as api, suppress(NotFound):
        return str(api.inspect_image(image)["Id"])
    return None


def is_present(engine: Engine, image: str) -> bool:
    """False if it has to be pulled. An image that no pull could bring is an error."""
    if image_id(engine, image):
        return True
    # Anyone could publish an image under such a name.
    if re.fullmatch(r"orch-[\w-]+:offline", image):
        raise OrchError(f"the image {image} has not been built.\n  Run images/build-offline, in orch's source.")
    return False


def obtain(engine: Engine, image: str, announce: Callable[[str], None], *, retry: bool = True) -> None:
    """Without `retry`, a pull that failed in the last few minutes is not tried again."""
    if is_present(engine, image):
        return
    record = user_cache() / "failed-pulls" / fingerprint(engine.host, image)
    problem = ""
    with suppress(OSError):
        if not retry and time.time() - record.stat().st_mtime < _REMEMBERED:
            problem = f"{record.read_text('utf-8')}, a few minutes ago"
    if not problem:
        announce(f"pulling {image}")
        if not (problem := _pull(engine, image)):
            return
        write_atomically(record, problem)
    raise OrchError(f"the image {image} is not here and could not be pulled ({problem}).\n{_WAYS_OUT}")


def _pull(engine: Engine, image: str) -> str:
    """What went wrong, or nothing. The client sets no timeout on a pull, so a thread does the waiting."""
    news: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    abandoned = threading.Event()

    def follow() -> None:
        try:
            with engine.api() as api:
                for event in api.pull(image, stream=True, decode=True):
                    if abandoned.is_set():
                        return
                    news.put(event.get("error"))
            news.put("")
        except Exception as error:
            news.put(explain(error) or type(error).__name__)

    threading.Thread(target=follow, daemon=True).start()
    end, patience = time.monotonic() + _WHOLE_PULL, _FIRST_WORD
    try:
        while time.monotonic() < end:
            if (outcome := news.get(timeout=patience)) is not None:
                return outcome
            patience = _SILENCE
        return f"it took more than {_WHOLE_PULL}s"
    except queue.Empty:
        return f"the registry was silent for {patience}s"
    finally:
        abandoned.set()
