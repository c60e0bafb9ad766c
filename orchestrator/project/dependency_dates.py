"""Dates the dependencies of a repo that nobody has worked on for a while.

Versions that a file leaves open have moved on since, and the newest are often not those that the code was written for.
"""

import os
import re
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from orchestrator.discover.findings import Draft

_DORMANT = timedelta(days=30)


def _last_commit(repo: Path, file: str) -> datetime | None:
    """If it holds `file`. `cat-file` runs nothing that a checkout's own configuration names."""
    env = {**os.environ, "GIT_NO_LAZY_FETCH": "1"}
    try:
        for arguments in (["-e", f"HEAD:./{file}"], ["commit", "HEAD"]):
            command = ["git", "-c", "protocol.allow=never", "cat-file", *arguments]
            done = subprocess.run(command, cwd=repo, env=env, capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    match = re.search(rb"(?m)^committer .* (\d{1,10}) [+-]\d+$", done.stdout)
    return datetime.fromtimestamp(int(match[1]), UTC) if match else None


def date_dependencies(repo: Path, draft: Draft) -> None:
    file = draft.get("runtime", "install")
    if not file or (not file.endswith(".txt") and (repo / file).with_name("uv.lock").exists()):
        return
    if (last := _last_commit(repo, file)) and datetime.now(UTC) - last > _DORMANT:
        why = "is the last commit, so open versions are those of that day"
        draft.put(("runtime", "as_of"), last.date(), "HEAD", why)
