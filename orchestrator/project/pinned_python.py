"""The Python that a repo's pins need. `pip freeze` records the packages, and not the Python that they ran on."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

from orchestrator.discover.findings import Draft
from orchestrator.errors import InputError
from orchestrator.formats.text import read_text

_PIN = re.compile(r"(?m)^[A-Za-z0-9][\w.-]*==[\w.]+(?=\s*(?:#|$))")
_OWN_SOURCE = re.compile(r"(?m)^\s*(-[if]|--(extra-)?index-url|--find-links|--no-index)")
_MOST_RAISES = 3


def minor_needed(error: str) -> int | None:
    """12, where uv says that a package needs Python 3.12 or later."""
    found = re.findall(r"(?:does not satisfy|requires) Python ?>=3\.(\d+)", " ".join(error.split()))
    return max(map(int, found), default=None)


def _refusal(pins: list[str], minor: int) -> str:
    """Why the pins do not fit that Python. Only metadata is read: nothing is built, and none of the repo is seen."""
    env = dict(os.environ)
    if "PIP_INDEX_URL" in env:
        env.setdefault("UV_DEFAULT_INDEX", env["PIP_INDEX_URL"])
    options = ["--quiet", "--color", "never", "--universal", "--no-deps", "--no-build", "--no-python-downloads"]
    command = [find_uv_bin(), "pip", "compile", "-", *options, "--python", sys.executable]
    command += ["--python-version", f"3.{minor}"]
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                command, input="\n".join(pins), cwd=folder, env=env, capture_output=True, text=True, timeout=30
            )
        except (OSError, subprocess.SubprocessError):
            return ""  # the install will say what is wrong
    return done.stderr


def fit_python(repo: Path, draft: Draft) -> None:
    file = draft.get("runtime", "install")
    if not file or not file.endswith(".txt") or draft.get("runtime", "python"):
        return
    try:
        text = read_text(repo / file, 4 << 20)
    except InputError:
        return
    pins, minor = _PIN.findall(text), sys.version_info.minor
    for _ in range(_MOST_RAISES) if pins and not _OWN_SOURCE.search(text) else ():
        needed = minor_needed(_refusal(pins, minor))
        if needed is None or needed <= minor:
            break
        minor = needed
    if minor > sys.version_info.minor:
        draft.put(("runtime", "python"), f"3.{minor}", file, "pins packages that need it")
