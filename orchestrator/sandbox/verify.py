"""No sandbox is trusted for being installed: each run first sees its isolation hold."""

import select
import socket
import uuid
from contextlib import ExitStack
from pathlib import Path

from orchestrator import worker
from orchestrator.errors import WorldUnavailable

from .base import Sandbox
from .helper_process import HelperProcess
from .link import Link, SandboxStopped
from .running import RunningSandbox

_ESCAPE_SCRIPT = Path(worker.__file__).with_name("isolation_check.py")


class NotIsolated(Exception):
    """The sandbox did not start, or a process in it reached something outside. The message says which."""


def start_verified(sandbox: Sandbox, folder: Path) -> RunningSandbox:
    """Start a sandbox and try to escape from it. Return it, clean and still running, or raise `NotIsolated`.

    The file that a process must not reach is put in `folder`, inside the user's checkout.
    """
    try:
        with ExitStack() as on_failure:
            running = RunningSandbox(sandbox)
            on_failure.callback(running.close)
            escapes = _try_to_escape(running.link, folder)
            if escapes:
                raise NotIsolated(f"a process in it could {' and '.join(escapes)}")
            running.link.request("reset", keep=[])
            on_failure.pop_all()
    except SandboxStopped as error:
        raise NotIsolated(error.reason) from None
    except (WorldUnavailable, OSError) as error:
        raise NotIsolated(str(error)) from None
    return running


def weakness(sandbox: Sandbox, folder: Path) -> str | None:
    """Return the reason why a sandbox cannot be used, or None if it holds."""
    try:
        start_verified(sandbox, folder).close()
    except NotIsolated as reason:
        return str(reason)
    return None


def _try_to_escape(link: Link, folder: Path) -> list[str]:
    """Have a process inside go for a file and a port outside, and return what it managed to do."""
    secret = uuid.uuid4().hex
    bait = folder / f"bait-{uuid.uuid4().hex[:8]}"
    escapes = []
    try:
        bait.write_text(secret)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            helper = HelperProcess(link, [_ESCAPE_SCRIPT], timeout=30)
            text_read = helper.call("attempt", path=str(bait), port=listener.getsockname()[1])
            if secret in text_read:
                escapes.append("read a file outside")
            if bait.read_text() != secret:
                escapes.append("write a file outside")
            if _has_pending_connection(listener):
                escapes.append("reach a port outside")
    finally:
        bait.unlink(missing_ok=True)
    return escapes


def _has_pending_connection(listener: socket.socket) -> bool:
    poll = select.poll()
    poll.register(listener)
    return bool(poll.poll(0))
