"""The repo as the agent gets it: without secrets, history, what git ignores, the contract or the answers."""

import hashlib
import json
import os
import re
import stat
import tarfile
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO

from pathspec import GitIgnoreSpec

from orchestrator.errors import InputError
from orchestrator.formats.input_files import InputFiles
from orchestrator.worker.tree import RepoCopy

from .git_ignores import GitIgnores
from .own_reports import OwnReports

MAX_BYTES = 2 << 30
MAX_FILES = 200_000
_NEVER = {".git", ".hg", ".svn", ".orch", "orch.yaml", "orch.yml", "__pycache__"}
_NEVER |= {".envrc", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".aws", ".ssh", ".git-credentials"}
# `runtime.exclude` can bring these back, with `!`.
_BULK = ["node_modules/", ".*_cache/", ".tox/", ".nox/", ".hypothesis/", ".terraform/", ".DS_Store"]
_LONG_AGO = 1_000_000_000


def _is_secret(name: str) -> bool:
    return name in _NEVER or name.endswith(".env") or name.startswith((".env.", ".env-", ".env_"))


class RepoArchive:
    """A tar file of the agent's copy of the repo.

    The repo is read once, so that every sandbox of a run gets the same files even if the user goes on editing.
    """

    def __init__(
        self,
        repo: Path,
        hidden: Collection[Path],
        exclude: Sequence[str],
        inputs: InputFiles | None = None,
        is_filtered: bool = False,
    ) -> None:
        """A file that `inputs` has read already is taken from there.

        `is_filtered` is for a repo that was itself unpacked from an archive, where git's rules are no longer known.
        """
        self.repo = repo
        self.inputs = inputs or InputFiles()
        self.left_out: list[str] = []
        """The links that lead out of the repo, and the files that cannot be read."""
        self.ignored: list[str] = []
        """The files and folders that are left out only because git ignores them."""
        self._hidden = {str(path) for path in hidden}
        self._reports = OwnReports(repo)
        self._heeds_git = not is_filtered
        self._brings_back = any(pattern.startswith("!") for pattern in exclude)
        try:
            self._excluded = GitIgnoreSpec.from_lines([*_BULK, *exclude])
        except (ValueError, re.error) as error:
            raise InputError(f"runtime.exclude: {error}. Write it as in .gitignore, with / between folders.") from None
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._places: dict[str, tuple[int, int]] = {}
        rules = GitIgnores.of(repo) if self._heeds_git else GitIgnores()
        members = list(islice(self._walk(str(repo), "", rules), MAX_FILES + 1))
        _check_size(repo, members)
        self.names = [member.name for member in members]
        self._pack(members)
        self._file.seek(0)
        self.digest = hashlib.file_digest(self._file, "sha256").hexdigest()

    def _pack(self, members: list[tarfile.TarInfo]) -> None:
        with tarfile.open(fileobj=self._file, mode="w", format=tarfile.GNU_FORMAT) as archive:
            for member in members:
                if member.isreg():
                    content, member.size = self._open(self.repo / member.name)
                    with content:
                        archive.addfile(member, content)
                    padding = -member.size % tarfile.BLOCKSIZE
                    self._places[member.name] = member.size, self._file.tell() - padding - member.size
                else:
                    archive.addfile(member)

    def _open(self, path: Path) -> tuple[IO[bytes], int]:
        """Return a file's content and its size."""
        if self.inputs.has_copy(path):
            return self.inputs.open(path), self.inputs.size(path)
        file = path.open("rb")
        return file, os.fstat(file.fileno()).st_size

    def _walk(self, folder: str, prefix: str, rules: GitIgnores) -> Iterator[tarfile.TarInfo]:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            name = prefix + entry.name
            is_folder = entry.is_dir(follow_symlinks=False)
            # A pattern that ends in a slash matches only folders. None means that no pattern matches.
            is_excluded = self._excluded.check_file(name + "/" * is_folder).include
            if is_excluded or _is_secret(entry.name) or entry.path in self._hidden or _is_environment(entry):
                continue
            members = self._members(entry, name, rules)
            if is_excluded is False or entry.path in rules.tracked or not rules.ignores(entry.path, is_folder):
                yield from members
            elif is_folder and self._brings_back and len(with_contents := list(members)) > 1:
                yield from with_contents
            else:
                self.ignored.append(name)

    def _members(self, entry: os.DirEntry[str], name: str, rules: GitIgnores) -> Iterator[tarfile.TarInfo]:
        """Yield an entry, and after a folder what is in it."""
        member = tarfile.TarInfo(name)
        member.mtime = _LONG_AGO
        if entry.is_symlink():
            target = Path(os.path.realpath(entry.path))
            if target.is_relative_to(self.repo):
                member.type = tarfile.SYMTYPE
                member.linkname = os.path.relpath(target, os.path.dirname(entry.path))
                yield member
            else:
                self.left_out.append(name)
        elif not _is_readable(entry):
            self.left_out.append(name)
        elif entry.is_dir():
            member.type = tarfile.DIRTYPE
            yield member
            inner_rules = rules.within(Path(entry.path)) if self._heeds_git else rules
            yield from self._walk(entry.path, name + "/", inner_rules)
        elif entry.is_file() and not self._reports.include(entry):
            status = entry.stat()
            member.size = status.st_size
            member.mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
            yield member

    def read(self, name: str) -> bytes:
        """Return the bytes of a regular file, and nothing for any other name."""
        return os.pread(self._file.fileno(), *self._places.get(name, (0, 0)))

    def chunks(self) -> Iterator[bytes]:
        """Yield the tar file in pieces. Several threads may do this at once."""
        offset = 0
        while chunk := os.pread(self._file.fileno(), 4 << 20, offset):
            offset += len(chunk)
            yield chunk

    def extract(self, folder: Path) -> None:
        """Unpack a copy on the host, for build tools that would otherwise write into the user's checkout."""
        archive = folder.with_suffix(".tar")
        with archive.open("wb") as file:
            file.writelines(self.chunks())
        RepoCopy(str(folder), str(archive)).close()

    def close(self) -> None:
        self._file.close()


def _is_readable(entry: os.DirEntry[str]) -> bool:
    if entry.is_dir():
        return os.access(entry.path, os.R_OK | os.X_OK)
    return os.access(entry.path, os.R_OK)


def _is_environment(entry: os.DirEntry[str]) -> bool:
    """Return whether the entry is a virtual environment or a Conda environment."""
    return entry.is_dir() and any(os.path.exists(f"{entry.path}/{name}") for name in ("pyvenv.cfg", "conda-meta"))


def _heaviest(weights: dict[str, int]) -> str:
    """Return the deepest path that weighs nearly as much as any, so that excluding it spares the source beside it."""
    totals: Counter[str] = Counter()
    for name, weight in weights.items():
        while name:
            totals[name] += weight
            name = name.rpartition("/")[0]
    most = max(totals.values())
    heavy = [name for name, total in totals.items() if total >= most * 0.9]
    return max(heavy, key=lambda name: (name.count("/"), totals[name]))


def _check_size(repo: Path, members: list[tarfile.TarInfo]) -> None:
    """Refuse a repo that is too large, and suggest the path to exclude."""
    if len(members) > MAX_FILES:
        limit = f"{MAX_FILES:,} files"
        weights = {member.name: 1 for member in members}
    elif sum(member.size for member in members) > MAX_BYTES:
        limit = f"{MAX_BYTES >> 30} GB"
        weights = {member.name: member.size for member in members}
    else:
        return
    pattern = json.dumps("/" + _heaviest(weights))
    raise InputError(
        f"{repo} is over the limit of {limit}. "
        "Keep what the agent does not need out of its copy, in orch.yaml:\n"
        f"    runtime: {{exclude: [{pattern}]}}"
    )
