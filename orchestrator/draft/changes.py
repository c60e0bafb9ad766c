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
        name = os.path.relpath(repo / self.path, repo)
        old = "/dev/null" if self.before is None else f"a/{name}"
        new = "/dev/null" if self.after is None else f"b/{name}"
        lines = difflib.unified_diff(_lines(self.before), _lines(self.after), old, new)
        return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _lines(text: str | None) -> list[str]:
    # `splitlines` would also break at a form feed, where `patch` does not.
    return re.findall(r".*\n|.+", text or "")


def current_text(path: Path) -> str | None:
    return read_text(path) if os.path.exists(path) else None


def write_changes(repo: Path, changes: Iterable[FileChange]) -> None:
    """Every file is checked, and then written beside its place, before the first takes that place."""
    targets: dict[Path, FileChange] = {}
    for change in changes:
        if change.before != change.after and targets.setdefault(_checked(repo, change), change) != change:
            raise InputError(f"{shown(repo / change.path)}: the draft changes this file twice. Nothing was written.")
    staged: dict[Path, Path] = {}
    folders: list[Path] = []
    written: list[str] = []
    try:
        for target, change in targets.items():
            if change.after is not None:
                folders += [folder for folder in reversed(target.parents) if not folder.exists()]
                target.parent.mkdir(parents=True, exist_ok=True)
                staged[target] = target.with_name(f".orch-{os.urandom(6).hex()}")
                _stage(staged[target], target, change.after)
        for target, change in targets.items():
            if change.after is None:
                (repo / change.path).unlink()
            else:
                staged[target].replace(target)
            written.append(shown(target))
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        outcome = f"Only these were written: {', '.join(written)}." if written else "Nothing was written."
        raise InputError(f"{shown(target)}: cannot be written ({cause}). {outcome}") from None
    finally:
        for partial in staged.values():
            with suppress(OSError):
                partial.unlink()
        for folder in reversed(folders):
            with suppress(OSError):  # it holds a new file
                folder.rmdir()


def _checked(repo: Path, change: FileChange) -> Path:
    """The file behind any links."""
    path = repo / change.path
    target = Path(os.path.realpath(path))
    inside = Path(os.path.realpath(repo))
    if not all(Path(os.path.realpath(one)).is_relative_to(inside) for one in (path, path.parent)):
        raise InputError(f"{shown(path)} leads outside the repo, to {target}. Nothing was written.")
    if current_text(path) != change.before:
        raise InputError(f"{shown(path)} has changed since the draft was made. Nothing was written. Draft again.")
    if change.before is not None and not os.access(target, os.W_OK):
        raise InputError(f"{shown(path)} is read-only. Nothing was written.")
    return target


def _stage(partial: Path, target: Path, text: str) -> None:
    packed = target.suffix.lower() == ".gz"
    old = b""
    with partial.open("xb") as file:
        if target.exists():
            shutil.copymode(target, partial)  # before a private file's text is in it
            old = gzip.decompress(target.read_bytes()) if packed else target.read_bytes()
        data = _saved_like(old, text)
        file.write(gzip.compress(data) if packed else data)
        file.flush()
        os.fsync(file.fileno())


def _saved_like(old: bytes, text: str) -> bytes:
    """The reverse of `read_text`."""
    line_end = line_end_of(decode_exactly("the file", old))
    return encode_like(old, text.replace("\n", line_end))
