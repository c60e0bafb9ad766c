"""The repo as the agent gets it: without secrets, history, the contract or the answers."""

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

from pathspec import GitIgnoreSpec

from orchestrator.errors import InputError
from orchestrator.worker.tree import RepoCopy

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
    """Read once, so that every sandbox of a run gets the same files even if the user goes on editing."""

    def __init__(self, repo: Path, hidden: Collection[Path], exclude: Sequence[str]) -> None:
        self.repo = repo
        self.left_out: list[str] = []
        """Links that lead out of the repo, and files that cannot be read."""
        self._hidden = {str(path) for path in hidden}
        try:
            self._excluded = GitIgnoreSpec.from_lines([*_BULK, *exclude])
        except (ValueError, re.error) as error:
            raise InputError(f"runtime.exclude: {error}. Write it as in .gitignore, with / between folders.") from None
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        members = list(islice(self._walk(str(repo), ""), MAX_FILES + 1))
        _check_size(repo, members)
        self.names = [member.name for member in members]
        with tarfile.open(fileobj=self._file, mode="w", format=tarfile.GNU_FORMAT) as archive:
            for member in members:
                if member.isreg():
                    with open(repo / member.name, "rb") as content:
                        member.size = os.fstat(content.fileno()).st_size
                        archive.addfile(member, content)
                else:
                    archive.addfile(member)
        self._file.seek(0)
        self.digest = hashlib.file_digest(self._file, "sha256").hexdigest()

    def _walk(self, folder: str, prefix: str) -> Iterator[tarfile.TarInfo]:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            member = tarfile.TarInfo(prefix + entry.name)
            member.mtime = _LONG_AGO
            is_folder = entry.is_dir(follow_symlinks=False)
            if _is_secret(entry.name) or entry.path in self._hidden:
                continue
            if self._excluded.match_file(member.name + "/" * is_folder) or _is_environment(entry):
                continue
            if entry.is_symlink():
                target = Path(os.path.realpath(entry.path))
                if target.is_relative_to(self.repo):
                    member.type, member.linkname = tarfile.SYMTYPE, os.path.relpath(target, folder)
                    yield member
                else:
                    self.left_out.append(member.name)
            elif not os.access(entry.path, os.R_OK | (os.X_OK if is_folder else 0)):
                self.left_out.append(member.name)
            elif is_folder:
                member.type = tarfile.DIRTYPE
                yield member
                yield from self._walk(entry.path, member.name + "/")
            elif stat.S_ISREG((status := entry.stat()).st_mode):
                member.size, member.mode = status.st_size, 0o755 if status.st_mode & stat.S_IXUSR else 0o644
                yield member

    def chunks(self) -> Iterator[bytes]:
        offset = 0
        while chunk := os.pread(self._file.fileno(), 4 << 20, offset):
            offset += len(chunk)
            yield chunk

    def extract(self, folder: Path) -> None:
        """A copy on the host, for build tools that would otherwise write into the user's checkout."""
        archive = folder.with_suffix(".tar")
        with archive.open("wb") as file:
            file.writelines(self.chunks())
        RepoCopy(str(folder), str(archive)).close()

    def close(self) -> None:
        self._file.close()


def _is_environment(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir() and any(os.path.exists(f"{entry.path}/{name}") for name in ("pyvenv.cfg", "conda-meta"))


def _heaviest(weights: dict[str, int]) -> str:
    """The deepest path that weighs nearly as much as any, so that the source beside it can stay."""
    totals: Counter[str] = Counter()
    for name, weight in weights.items():
        while name:
            totals[name] += weight
            name = name.rpartition("/")[0]
    most = max(totals.values())
    heavy = [name for name, total in totals.items() if total >= most * 0.9]
    return max(heavy, key=lambda name: (name.count("/"), totals[name]))


def _check_size(repo: Path, members: list[tarfile.TarInfo]) -> None:
    too_many = len(members) > MAX_FILES
    if too_many or sum(member.size for member in members) > MAX_BYTES:
        bulk = json.dumps("/" + _heaviest({member.name: 1 if too_many else member.size for member in members}))
        raise InputError(
            f"{repo} is over the limit of {f'{MAX_FILES:,} files' if too_many else f'{MAX_BYTES >> 30} GB'}. "
            f"Keep what the agent does not need out of its copy, in orch.yaml:\n"
            f"    runtime: {{exclude: [{bulk}]}}"
        )
