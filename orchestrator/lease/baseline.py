"""Builds the worlds once, freezes them, and finds them again while nothing that they depend on has changed."""

import fcntl
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from orchestrator.contract.load import Contract
from orchestrator.errors import BuildError, WorldError, WorldUnavailable, WorldUsageError
from orchestrator.plugin.kinds import Kind
from orchestrator.sandbox.disk import file_digest, fingerprint, locked, state_folder
from orchestrator.worker import tree

from .lease import Lease, Worlds
from .steps import StepFailed, matching_files, run_steps

_MANIFEST = "baseline.json"


def baseline_inputs(contract: Contract, kinds: Mapping[str, Kind[Any]], repo_digest: str) -> str:
    """Steps that run code can read any file of the repo. The date counts, as a seed may use it."""
    steps = [step for world in contract.file.worlds.values() for step in world.keys.build]
    files = []
    for step in steps:
        names = [step.preview.file, (step.preview.python or "").rpartition(":")[0], *(step.preview.rows or {}).values()]
        files += [path for name in names if name and isinstance(name, str) for path in matching_files(name, step.place)]
    runs_code = any(step.preview.action not in ("sql", "file", "rows") for step in steps)
    runs_code |= any(kind.runs_code for kind in kinds.values())
    return fingerprint(
        [contract.raw.get(key) for key in ("worlds", "vars")],
        [(os.path.relpath(path, contract.repo), file_digest(path)) for path in files],
        [kind.fingerprint() for kind in kinds.values()],
        runs_code and [repo_digest, contract.file_env, *map(contract.raw.get, ("runtime", "tools", "tool_defaults"))],
        contract.reading.scope.now.date(),
    )


@contextmanager
def baseline(
    repo: Path,
    name: str,
    kinds: Mapping[str, Kind[Any]],
    lease: Callable[[Worlds], AbstractContextManager[Lease]],
) -> Iterator[Worlds]:
    """A baseline appears by one rename, so a half-built one is never found. Its users hold a shared lock on it."""
    home = state_folder(repo) / "baselines"
    with locked(home / ".lock"):
        folder = next((one for one in home.glob(f"{name}-*") if _is_usable(repo, one, kinds)), None)
        _remove_unused(home, keep=folder)
        if folder is None:
            with lease(Worlds(kinds)) as building:
                _build(building, home / "partial")
            # A name of its own, as another run may still be using one that was built from the same inputs.
            folder = (home / "partial").rename(home / f"{name}-{os.urandom(4).hex()}")
        manifest = (folder / _MANIFEST).open()
        fcntl.flock(manifest, fcntl.LOCK_SH)
    with manifest:
        yield Worlds(kinds, folder / "worlds", json.load(manifest)["counts"])


@contextmanager
def received(folder: Path, kinds: Mapping[str, Kind[Any]]) -> Iterator[Worlds]:
    """One that was built elsewhere. It is never built again, as a build need not give the same rows twice."""
    for name, kind in kinds.items():
        if not kind.revive(folder / "worlds" / name):
            raise BuildError(
                f"the baseline of the world {name} does not open on this machine. Give both machines the same version "
                "of its server, with the programs that dump and restore it."
            )
    yield Worlds(kinds, folder / "worlds", json.loads((folder / _MANIFEST).read_text())["counts"])


def _sizes(folder: Path) -> dict[str, int]:
    return {
        str(path.relative_to(folder)): path.stat().st_size for path in (folder / "worlds").rglob("*") if path.is_file()
    }


def _digests(repo: Path, names: Iterable[str | Path]) -> dict[str, str | None]:
    """By their paths from the repo, which may since have been copied with its `.orch`."""
    paths = [repo / name for name in names]
    return {os.path.relpath(path, repo): file_digest(path) if os.path.isfile(path) else None for path in paths}


def _is_whole(repo: Path, folder: Path) -> bool:
    try:
        manifest = json.loads((folder / _MANIFEST).read_text())
        also_read = manifest["also_read"]
        return bool(manifest["sizes"] == _sizes(folder) and also_read == _digests(repo, also_read))
    except (OSError, ValueError, KeyError):
        return False


def _is_usable(repo: Path, folder: Path, kinds: Mapping[str, Kind[Any]]) -> bool:
    return _is_whole(repo, folder) and all(kind.revive(folder / "worlds" / name) for name, kind in kinds.items())


def _lost_store(lease: Lease) -> str:
    """A step fails too when a server dies under it, and what it then prints does not say so."""
    for name in lease.built:
        kind = lease.contract.file.worlds[name].kind
        if not (kind.serves_tools or kind.runs_code):
            try:
                with suppress(WorldUsageError):
                    lease.stores[name].tables()
            except WorldUnavailable as error:
                return f"\nThe world {name} stopped answering meanwhile: {error}"
    return ""


def _build(lease: Lease, folder: Path) -> None:
    order = lease.contract.order
    for name in order:
        try:
            lease.built.append(name)
            run_steps(lease, lease.contract.file.worlds[name].keys.build, name)
            lease.start()
        except (StepFailed, WorldError) as failure:
            lease.require_running()  # a sandbox that has gone says nothing about the repo
            cause = _lost_store(lease) if isinstance(failure, StepFailed) else ""
            raise BuildError(f"the world {name} did not build\n{failure}{cause}") from None
    lease.kill()
    counts = {
        name: {one.name: lease.stores[name].count(one.name) for one in lease.world[name].tables()} for name in order
    }
    (folder / "worlds").mkdir(parents=True)
    for name in reversed(order):  # a service has stopped before the store behind it is frozen
        (folder / "worlds" / name).mkdir()
        lease.stores[name].settle()
        try:
            lease.stores[name].freeze(folder / "worlds" / name)
        except WorldUsageError as failure:
            raise BuildError(f"the world {name} did not build\n{failure}") from None
        lease.runtimes[name].stop_services()
    also_read = _digests(lease.contract.repo, lease.also_read)
    manifest = {"version": 1, "counts": counts, "sizes": _sizes(folder), "also_read": also_read}
    (folder / _MANIFEST).write_text(json.dumps(manifest))


def _remove_unused(home: Path, keep: Path | None) -> None:
    for folder in home.iterdir():
        if folder.is_dir() and folder != keep:
            with suppress(BlockingIOError), (folder / _MANIFEST).open("a") as manifest:
                fcntl.flock(manifest, fcntl.LOCK_EX | fcntl.LOCK_NB)
                tree.remove(str(folder))
