"""No sandbox is trusted for being installed: each run sees its isolation hold first."""

import select
import socket
import uuid
from contextlib import ExitStack
from pathlib import Path

from orchestrator import worker
from orchestrator.errors import WorldUnavailable

from .base import Sandbox
from .link import HelperProcess, Link


def weakness(sandbox: Sandbox, folder: Path, keep: ExitStack | None = None) -> str | None:
    """Why the sandbox cannot be used, if it cannot. The bait lies in `folder`, inside the user's checkout.

    With `keep`, one that holds becomes the `spare`, until that stack is left.
    """
    secret = uuid.uuid4().hex
    bait = folder / f"bait-{uuid.uuid4().hex[:8]}"
    try:
        bait.write_text(secret)
        with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as stack:
            link = Link(stack.enter_context(sandbox.launch()))
            helper = HelperProcess(link, [Path(worker.__file__).with_name("isolation_check.py")], 30)
            seen = helper.call("attempt", path=str(bait), port=listener.getsockname()[1])
            poll = select.poll()
            poll.register(listener)
            escapes = {
                "read a file outside": secret in seen,
                "write a file outside": bait.read_text() != secret,
                "reach a port outside": bool(poll.poll(0)),
            }
            if keep and not any(escapes.values()):
                link.request("reset", keep=[])
                sandbox.spare = keep.enter_context(stack.pop_all()), link
    except (WorldUnavailable, OSError) as error:
        return str(error).removeprefix("the sandbox has stopped: ")
    finally:
        bait.unlink(missing_ok=True)
    escaped = [what for what, happened in escapes.items() if happened]
    return f"a process in it could {' and '.join(escaped)}" if escaped else None
