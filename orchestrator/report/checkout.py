"""A CI system names a file from the root of its checkout, wherever the command ran."""

import os
from pathlib import Path


def in_checkout(file: str) -> str:
    """Empty if the file is outside it. Away from CI, the working directory stands for the checkout."""
    root = os.environ.get("GITHUB_WORKSPACE") or os.environ.get("CI_PROJECT_DIR") or "."
    for settle in (os.path.abspath, os.path.realpath):
        if file and (path := Path(settle(file))).is_relative_to(settle(root)):
            return path.relative_to(settle(root)).as_posix()
    return ""
