"""A change to one of the user's files: shown as a diff first, and written only onto the text that was shown."""

import difflib
import gzip
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.contract.document import shown
from orchestrator.errors import InputError
from orchestrator.formats.text import decode_exactly, encode_like, line_end_of, read_text


@dataclass(frozen=True)
class FileChange:
    path: Path
    before: str | None
    """None if there is no such file."""
    after: str | None
    """None to remove it."""

    def diff(self, repo: Path) -> str:
        """Return the change as a unified diff that `patch` can apply."""
        name = os.path.relpath(repo / self.path, repo)
        old_name = "/dev/null" if self.before is None else f"a/{name}"
        new_name = "/dev/null" if self.after is None else f"b/{name}"
        lines = []
        for line in difflib.unified_diff(_lines(self.before), _lines(self.after), old_name, new_name):
            lines.append(line)
            if not line.endswith("\n"):
                lines.append("\n\\ No newline at end of file\n")
        return "".join(lines)


def _lines(text: str | None) -> list[str]:
    # `splitlines` would also break at a form feed, where `patch` does not.
    return re.findall(r".*\n|.+", text or "")


def current_text(path: Path) -> str | None:
    """Return a file's text, or None if there is no such file."""
    if not os.path.exists(path):
        return None
    return read_text(path)


def write_changes(repo: Path, changes: Iterable[FileChange]) -> None:
    """Apply the changes, all or none as far as a file system allows.

    Every file is checked, and then written under a temporary name, before the first one takes its place.
    """
    targets = _checked_targets(repo, changes)
    temporary_files: dict[Path, Path] = {}
    new_folders: list[Path] = []
    written: list[str] = []
    try:
        for target, change in targets.items():
            if change.after is not None:
                new_folders += [folder for folder in reversed(target.parents) if not folder.exists()]
                target.parent.mkdir(parents=True, exist_ok=True)
                temporary_files[target] = target.with_name(f".orch-{os.urandom(6).hex()}")
                _write_like(target, temporary_files[target], change.after)
        for target, change in targets.items():
            if change.after is None:
                (repo / change.path).unlink()
            else:
                temporary_files[target].replace(target)
            written.append(shown(target))
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        outcome = "Nothing was written."
        if written:
            outcome = f"Only these were written: {', '.join(written)}."
        raise InputError(f"{shown(target)}: cannot be written ({cause}). {outcome}") from None
    finally:
        _remove_leftovers(temporary_files.values(), new_folders)


def _remove_leftovers(temporary_files: Iterable[Path], new_folders: list[Path]) -> None:
    for file in temporary_files:
        with suppress(OSError):  # it has taken its place
            file.unlink()
    for folder in reversed(new_folders):
        with suppress(OSError):  # it holds a new file
            folder.rmdir()


def _checked_targets(repo: Path, changes: Iterable[FileChange]) -> dict[Path, FileChange]:
    targets: dict[Path, FileChange] = {}
    for change in changes:
        if change.before == change.after:
            continue
        target = _checked_target(repo, change)
        if target in targets and targets[target] != change:
            raise InputError(f"{shown(repo / change.path)}: the draft changes this file twice. Nothing was written.")
        targets[target] = change
    return targets


def _checked_target(repo: Path, change: FileChange) -> Path:
    """Return the file behind any links. Raises if the change cannot be applied to it."""
    path = repo / change.path
    target = Path(os.path.realpath(path))
    real_folder = Path(os.path.realpath(path.parent))
    real_repo = os.path.realpath(repo)
    if not (target.is_relative_to(real_repo) and real_folder.is_relative_to(real_repo)):
        raise InputError(f"{shown(path)} leads outside the repo, to {target}. Nothing was written.")
    if current_text(path) != change.before:
        raise InputError(f"{shown(path)} has changed since the draft was made. Nothing was written. Draft again.")
    if change.before is not None and not os.access(target, os.W_OK):
        raise InputError(f"{shown(path)} is read-only. Nothing was written.")
    return target


def _write_like(target: Path, temporary: Path, text: str) -> None:
    """Write the text with the target's mode, compression, encoding and line ends. This reverses `read_text`."""
    is_compressed = target.suffix.lower() == ".gz"
    with temporary.open("xb") as file:
        old = b""
        if target.exists():
            shutil.copymode(target, temporary)  # before a private file's text is in it
            old = target.read_bytes()
            if is_compressed:
                old = gzip.decompress(old)
        line_end = line_end_of(decode_exactly("the file", old))
        data = encode_like(old, text.replace("\n", line_end))
        if is_compressed:
            data = gzip.compress(data)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
