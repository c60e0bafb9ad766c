"""A full disk can stop a right agent, and keep a wrong one from its mistake. Neither has then been tested."""

import errno
import os
import shutil
import tempfile

from orchestrator.plugin.results import Trial

_LEAST_FREE = 1 << 20


def full_disk(trial: Trial, failure: str, isolation: str) -> str:
    """Why the trial does not count, if it does not. A container's folders are the agent's own to fill."""
    if isolation == "container":
        return ""
    folder = tempfile.gettempdir()  # it holds the local servers, and some kinds of sandbox
    # Room may have been made since, and then only what went wrong still tells.
    troubles = [failure, *(call.detail for call in trial.calls if call.status == "crashed" and not call.fault)]
    usage = shutil.disk_usage(folder)
    if usage.free < min(_LEAST_FREE, usage.total) or any(os.strerror(errno.ENOSPC) in one for one in troubles):
        return f"the disk was full during the trial. Make room in {folder}, or set TMPDIR to a folder that has some."
    return ""
