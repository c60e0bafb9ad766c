"""A CI system names a file from the root of its checkout, wherever the command ran."""

import os
from pathlib import Path


def in_checkout(file: str) -> str:
    """Return the file's path from the root of the checkout, or empty text if it is outside.

    Away from CI, the working directory stands for the checkout.
    """
    if not file:
        return ""
    root = os.environ.get("GITHUB_WORKSPACE") or os.environ.get("CI_PROJECT_DIR") or "."
    for normalise in (os.path.abspath, os.path.realpath):  # either path may have been reached through a link
        path = Path(normalise(file))
        if path.is_relative_to(normalise(root)):
            return path.relative_to(normalise(root)).as_posix()
    return ""
