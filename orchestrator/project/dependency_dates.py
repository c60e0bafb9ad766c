"""Dates the dependencies of a repo that nobody has worked on for a while.

Versions that a file leaves open have moved on since, and the newest are often not those that the code was written for.
"""

import os
import re
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from orchestrator.discover.findings import Draft

_DORMANT_AFTER = timedelta(days=30)
_GIT_TIMEOUT = 10


def date_dependencies(repo: Path, draft: Draft) -> None:
    """Set `runtime.as_of` to the day of the last commit, if the repo is dormant and has no lock file."""
    file = draft.get("runtime", "install")
    if not file:
        return
    is_locked = not file.endswith(".txt") and (repo / file).with_name("uv.lock").exists()
    if is_locked:
        return
    committed = _last_commit_time(repo, file)
    if committed and datetime.now(UTC) - committed > _DORMANT_AFTER:
        why = "is the last commit, so open versions are those of that day"
        draft.put(("runtime", "as_of"), committed.date(), "HEAD", why)


def _last_commit_time(repo: Path, file: str) -> datetime | None:
    """Return when the last commit was made, or None unless that commit has the file."""
    try:
        _cat_file(repo, "-e", f"HEAD:./{file}")
        commit = _cat_file(repo, "commit", "HEAD")
    except (OSError, subprocess.SubprocessError):
        return None
    committer = re.search(rb"(?m)^committer .* (\d{1,10}) [+-]\d+$", commit)
    if committer is None:
        return None
    return datetime.fromtimestamp(int(committer[1]), UTC)


def _cat_file(repo: Path, *arguments: str) -> bytes:
    """Run `git cat-file`, which runs nothing that a checkout's own configuration names."""
    command = ["git", "-c", "protocol.allow=never", "cat-file", *arguments]
    env = {**os.environ, "GIT_NO_LAZY_FETCH": "1"}
    return subprocess.run(command, cwd=repo, env=env, capture_output=True, timeout=_GIT_TIMEOUT, check=True).stdout
