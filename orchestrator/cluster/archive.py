"""All that a worker needs of the caller's disk, as one archive.

A worker lays the files out under its own folder by their whole paths on the caller. So `../checks.py` leads where it
did, and taking that folder off the front of a path gives the one that the user knows.
"""

import hashlib
import os
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO, Any

from orchestrator.contract.load import FILE_NAMES, Contract
from orchestrator.contract.reading import Written
from orchestrator.contract.scenario import FOLDER, Scenario
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.lease.steps import matching_files
from orchestrator.plugin.checks import Check
from orchestrator.records.results import Mode
from orchestrator.sandbox.docker.borrowing import borrowed_packages
from orchestrator.sandbox.repo_archive import RepoArchive
from orchestrator.worker.tree import RepoCopy

from .messages import Terms

_PIECE = 4 << 20  # Dask warns of a task over 10 MB


def placed(root: Path, path: Path) -> Path:
    """Where a worker has the caller's path."""
    return root / os.path.normpath(path).lstrip("/")


def _read_by(step: Written[Any]) -> list[Path]:
    one = step.preview
    names = [one.file, (one.python or "").rpartition(":")[0], *(one.rows or {}).values()]
    return [path for name in names if name and isinstance(name, str) for path in matching_files(name, step.place)]


def _beside_the_scenarios(folder: Path, repo_archive: RepoArchive) -> list[Path]:
    """A Python check may import or open any of them. A `RepoArchive` is what knows a secret file by its name."""
    with closing(RepoArchive(folder.resolve(), (), ())) as own:
        allowed = {one.repo / name for one in (own, repo_archive) for name in one.names}
        return [folder / name for name in (*own.names, *own.left_out) if (folder / name).resolve() in allowed]


def _testers_files(contract: Contract, scenarios: Sequence[Scenario], repo_archive: RepoArchive) -> set[Path]:
    """What orch itself reads during a trial. The baseline stands in for the files that it was built from."""
    file = contract.file
    steps: list[Written[Any]] = [step for tool in file.tools.values() for step in tool.requires]
    paths = [
        *(contract.repo / name for name in FILE_NAMES),
        *_beside_the_scenarios(contract.repo / FOLDER, repo_archive),
    ]
    paths += [path for goal in file.goals.values() if isinstance(goal.preview, Check) for path in goal.preview.files()]
    for one in scenarios:
        paths += [one.path, *one.answer_files]
        steps += [*one.file.setup, *one.file.others, *(step for solution in one.solutions for step in solution)]
    paths += [path for step in steps for path in _read_by(step)]
    return {Path(os.path.normpath(path)) for path in paths if path.is_file()}


class RunArchive:
    def __init__(self, testbed: SandboxTestbed, scenarios: Sequence[Scenario], sandbox: str, mode: Mode) -> None:
        contract, repo, runtime = testbed.contract, testbed.contract.repo, testbed.contract.file.runtime
        copied = {repo, *repo.parents, *(repo / name for name in testbed.repo_archive.names)}
        extra = sorted(_testers_files(contract, scenarios, testbed.repo_archive) - copied)
        env_file = Path(os.path.normpath(repo / runtime.env_file)) if runtime.env_file else None
        unseen = [*extra, *filter(None, [env_file])]
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        _pack(self._file, testbed, extra)
        self._file.seek(0)
        borrows = not (runtime.install or runtime.interpreter or testbed.sandbox.name == "docker")
        self.terms = Terms(
            fingerprint=hashlib.file_digest(self._file, "sha256").hexdigest(),
            repo=repo,
            cwd=Path.cwd(),
            now=contract.reading.scope.now,
            sandbox=sandbox,
            confined=testbed.sandbox.isolation != "none",
            repo_archive=testbed.repo_archive.digest,
            hidden=sorted({part for path in unseen for part in (path, *path.parents)} - copied),
            env_file=env_file,
            file_env={name: value for name, value in contract.file_env.items() if name not in runtime.pass_env},
            variables=[name for name in runtime.pass_env if mode in ("live", "record") and os.environ.get(name)],
            packages=borrowed_packages(testbed.repo_archive) if borrows else [],
            unreachable=[name for name, tool in testbed.toolbox.found.items() if "unreachable" in tool],
        )

    def pieces(self) -> Iterator[tuple[int, bytes]]:
        offset = 0
        while piece := os.pread(self._file.fileno(), _PIECE, offset):
            yield offset, piece
            offset += len(piece)

    def close(self) -> None:
        self._file.close()


def _ownerless(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """A worker that runs as root would give the files to whoever has the caller's number there."""
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def _pack(file: IO[bytes], testbed: SandboxTestbed, extra: Sequence[Path]) -> None:
    assert testbed.worlds.folder
    with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as archive, tempfile.TemporaryFile() as copy:
        copy.writelines(testbed.repo_archive.chunks())
        member = tarfile.TarInfo("repo.tar")
        member.size = copy.tell()
        copy.seek(0)
        archive.addfile(member, copy)
        archive.add(testbed.worlds.folder.parent, "baseline", filter=_ownerless)
        archive.dereference = True
        for path in extra:
            archive.add(path, f"extra{path}", filter=_ownerless)


def unpack(file: Path, folder: Path, root: Path, repo: Path) -> None:
    """Leaves the baseline in `folder`, and the caller's files under `root`."""
    with tarfile.open(file) as archive:
        # Whoever can send a parcel can already run any code here, and a baseline's modes must stay as they are.
        archive.extraction_filter = lambda member, _: member
        archive.extractall(folder)
    file.unlink()
    placed(root, repo).parent.mkdir(parents=True, exist_ok=True)
    RepoCopy(str(placed(root, repo)), str(folder / "repo.tar")).close()
    for path in [one for one in (folder / "extra").rglob("*") if one.is_file()]:
        target = root / path.relative_to(folder / "extra")
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)
