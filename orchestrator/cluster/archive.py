"""All that a worker needs of the caller's disk, as one archive.

A worker lays the files out under its own folder by their whole paths on the caller. So `../checks.py` leads where it
did, and taking that folder off the front of a path gives the one that the user knows.
"""

import hashlib
import os
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO

from orchestrator.contract.clock import RunClock
from orchestrator.contract.load import Contract
from orchestrator.contract.named_files import contract_files, files_beside_scenarios, files_of_scenario
from orchestrator.contract.scenario import FOLDER, Scenario
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.records.results import Mode
from orchestrator.sandbox.docker.borrowing import borrowed_packages
from orchestrator.sandbox.repo_archive import RepoArchive
from orchestrator.sandbox.requirements import Requirements
from orchestrator.worker.tree import RepoCopy

from .messages import RunManifest

_PIECE = 4 << 20  # Dask warns of a task over 10 MB


def placed(root: Path, path: Path) -> Path:
    """Return the place where a worker has one of the caller's paths."""
    return root / os.path.normpath(path).lstrip("/")


def _files_beside_scenarios(contract: Contract, repo_archive: RepoArchive) -> list[Path]:
    """Return the files in the scenarios' folder that may be sent.

    A `RepoArchive` tells which are secret or ignored by git. A link is followed only to a file that is sent anyway.
    """
    with closing(RepoArchive((contract.repo / FOLDER).resolve(), (), ())) as listing:
        allowed = {listing.repo / name for name in listing.names}
    allowed |= {repo_archive.repo / name for name in repo_archive.names}
    return [path for path in files_beside_scenarios(contract) if contract.inputs.located(path) in allowed]


def _files_orch_reads(contract: Contract, scenarios: Sequence[Scenario], repo_archive: RepoArchive) -> set[Path]:
    """Return what orch itself reads during a trial. The baseline stands in for the files that it was built from."""
    paths = [*contract_files(contract), *_files_beside_scenarios(contract, repo_archive)]
    if contract.file.runtime.install:
        paths += Requirements.of(contract.repo, contract.file.runtime.install, contract.inputs).files
    for scenario in scenarios:
        paths += [scenario.path, *files_of_scenario(contract, scenario)]
    return {Path(os.path.normpath(path)) for path in paths if contract.inputs.digest(path)}


def _env_file(contract: Contract) -> Path | None:
    name = contract.file.runtime.env_file
    if not name:
        return None
    return Path(os.path.normpath(contract.repo / name))


def _with_parents(paths: Iterable[Path]) -> set[Path]:
    found = set()
    for path in paths:
        found |= {path, *path.parents}
    return found


def _required_variables(contract: Contract, mode: Mode) -> list[str]:
    """Return the names in `pass_env` that a worker must have values for. Only a real model needs its keys."""
    if mode not in ("live", "record", "refresh"):
        return []
    return [name for name in contract.file.runtime.pass_env if os.environ.get(name)]


def _required_packages(testbed: SandboxTestbed) -> list[str]:
    """Return the packages that the agent takes from orch's own Python, if that is the one it runs on."""
    runtime = testbed.contract.file.runtime
    if runtime.install or runtime.interpreter or testbed.sandbox.name == "docker":
        return []
    return borrowed_packages(testbed.repo_archive)


def _clock_for_workers(testbed: SandboxTestbed, scenarios: Sequence[Scenario]) -> RunClock:
    """A worker that cannot set the clock may run on real time only if nothing demands another."""
    clock = testbed.contract.clock
    demands = [clock.demand, *(scenario.clock_demand for scenario in scenarios)]
    return RunClock(clock.instant, next(filter(None, demands), None))


class RunArchive:
    """The agent's copy of the repo, the baseline and the tester's files, with the manifest that describes them."""

    def __init__(self, testbed: SandboxTestbed, scenarios: Sequence[Scenario], sandbox: str, mode: Mode) -> None:
        contract = testbed.contract
        repo = contract.repo
        in_agents_copy = _with_parents([repo]) | {repo / name for name in testbed.repo_archive.names}
        extra = sorted(_files_orch_reads(contract, scenarios, testbed.repo_archive) - in_agents_copy)
        env_file = _env_file(contract)
        hidden = _with_parents(extra)
        if env_file:
            hidden |= _with_parents([env_file])

        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        _pack(self._file, testbed, extra)
        self._file.seek(0)
        pass_env = contract.file.runtime.pass_env
        self.manifest = RunManifest(
            fingerprint=hashlib.file_digest(self._file, "sha256").hexdigest(),
            repo=repo,
            cwd=Path.cwd(),
            clock=_clock_for_workers(testbed, scenarios),
            sandbox=sandbox,
            confined=testbed.sandbox.isolation != "none",
            repo_archive=testbed.repo_archive.digest,
            hidden=sorted(hidden - in_agents_copy),
            env_file=env_file,
            file_env={name: value for name, value in contract.file_env.items() if name not in pass_env},
            variables=_required_variables(contract, mode),
            packages=_required_packages(testbed),
            unreachable=[name for name, tool in testbed.toolbox.found.items() if "unreachable" in tool],
        )

    def pieces(self) -> Iterator[tuple[int, bytes]]:
        """Yield the archive in pieces, each with its offset."""
        offset = 0
        while piece := os.pread(self._file.fileno(), _PIECE, offset):
            yield offset, piece
            offset += len(piece)

    def close(self) -> None:
        self._file.close()


def _ownerless(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Drop the owner, or a worker that runs as root would give the file to whoever has the caller's id there."""
    member.uid = member.gid = 0
    member.uname = member.gname = ""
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
        inputs = testbed.contract.inputs
        for path in extra:
            member = tarfile.TarInfo(f"extra{path}")
            member.size = inputs.size(path)
            with inputs.open(path) as content:
                archive.addfile(member, content)


def unpack(file: Path, folder: Path, root: Path, repo: Path) -> None:
    """Unpack a run's archive, with the baseline in `folder`, and the caller's files under `root`."""
    with tarfile.open(file) as archive:
        # Whoever can send an archive can already run any code here, and a baseline's modes must stay as they are.
        archive.extraction_filter = lambda member, _: member
        archive.extractall(folder)
    file.unlink()
    placed(root, repo).parent.mkdir(parents=True, exist_ok=True)
    RepoCopy(str(placed(root, repo)), str(folder / "repo.tar")).close()
    extra = [path for path in (folder / "extra").rglob("*") if path.is_file()]
    for path in extra:
        target = root / path.relative_to(folder / "extra")
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)
