"""Where orch keeps things, and how several runs share those places."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


def user_cache() -> Path:
    """Return the folder that all of this user's runs share, and create it if it is missing."""
    chosen = os.environ.get("ORCH_CACHE_DIR")
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    folder = Path(chosen) if chosen else caches.expanduser() / "orch"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder.resolve()


def state_path(repo: Path) -> Path:
    """Return the repo's `.orch` folder or, for a checkout that cannot be written to, its stand-in."""
    folder = repo / ".orch"
    if not repo.is_dir() or os.access(folder if folder.is_dir() else repo, os.W_OK):
        return folder
    return user_cache() / f"checkout-{fingerprint(str(repo.resolve()))}"


def state_folder(repo: Path) -> Path:
    """Return the folder at `state_path`, and create it, ignored by Git, if it is missing."""
    folder = state_path(repo)
    folder.mkdir(exist_ok=True)
    if not (folder / ".gitignore").exists():
        write_atomically(folder / ".gitignore", "*\n")
    return folder


def fingerprint(*parts: object) -> str:
    """Return a short digest of the values, for use as a cache key."""
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Let one process at a time into the block. The kernel frees the lock when its holder dies, however it dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def append_line(file: IO[bytes], value: object) -> None:
    """Append a line of JSON to an unbuffered file, either whole or not at all."""
    unwritten = json.dumps(value).encode() + b"\n"
    size_before = file.seek(0, os.SEEK_END)
    try:
        while unwritten:
            written = file.write(unwritten)
            unwritten = unwritten[written:]
    except OSError as error:
        # A disk that is filling up takes a part of the line, which must not run into the next line.
        file.truncate(size_before)
        raise OSError(error.errno, error.strerror, file.name) from None


def write_atomically(path: Path, text: str) -> None:
    """Replace a file in one step, so that no reader ever sees a part of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
