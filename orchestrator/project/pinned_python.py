"""Finds the Python that a repo's pins need. `pip freeze` records the packages, but not the Python that they ran on."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

from orchestrator.discover.findings import Draft
from orchestrator.errors import InputError
from orchestrator.formats.text import skim_text

_PIN = re.compile(r"(?m)^[A-Za-z0-9][\w.-]*==[\w.]+(?=\s*(?:#|$))")
_OWN_INDEX = re.compile(r"(?m)^\s*(-[if]|--(extra-)?index-url|--find-links|--no-index)")
_MAX_FILE_BYTES = 4 << 20
_MAX_ATTEMPTS = 3
_UV_TIMEOUT = 30


def fit_python(repo: Path, draft: Draft) -> None:
    """Set `runtime.python` if a requirements file pins a package that needs a newer Python than orch's own."""
    file = draft.get("runtime", "install")
    if not file or not file.endswith(".txt") or draft.get("runtime", "python"):
        return
    try:
        requirements = skim_text(repo / file, _MAX_FILE_BYTES)
    except InputError:
        return
    pins = _PIN.findall(requirements)
    if not pins or _OWN_INDEX.search(requirements):
        return
    minor = _lowest_minor(pins)
    if minor > sys.version_info.minor:
        draft.put(("runtime", "python"), f"3.{minor}", file, "pins packages that need it")


def minor_needed(uv_error: str) -> int | None:
    """Return 12 if uv says that a package needs Python 3.12 or later, and None if it says nothing of the sort."""
    minors = re.findall(r"(?:does not satisfy|requires) Python ?>=3\.(\d+)", " ".join(uv_error.split()))
    return max(map(int, minors), default=None)


def _lowest_minor(pins: list[str]) -> int:
    """Raise the version for as long as uv asks for a later one. It may not name every such pin at once."""
    minor = sys.version_info.minor
    for _ in range(_MAX_ATTEMPTS):
        needed = minor_needed(_resolution_error(pins, minor))
        if needed is None or needed <= minor:
            break
        minor = needed
    return minor


def _resolution_error(pins: list[str], minor: int) -> str:
    """Return why the pins do not fit that Python. uv reads only metadata: it builds nothing, and sees no repo."""
    env = dict(os.environ)
    if "PIP_INDEX_URL" in env:
        env.setdefault("UV_DEFAULT_INDEX", env["PIP_INDEX_URL"])
    command = [find_uv_bin(), "pip", "compile", "-", "--quiet", "--color", "never"]
    command += ["--universal", "--no-deps", "--no-build", "--no-python-downloads"]
    command += ["--python", sys.executable, "--python-version", f"3.{minor}"]
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                command, input="\n".join(pins), cwd=folder, env=env, capture_output=True, text=True, timeout=_UV_TIMEOUT
            )
        except (OSError, subprocess.SubprocessError):
            return ""  # The install will say what is wrong.
    return done.stderr
