"""Builds the worlds once, freezes them, and finds them again while nothing that they depend on has changed.

Several runs may share a repo, and any may be killed. So a baseline is built under a lock in a folder of its own, and
appears by one rename: a half-built one is never found. Whoever uses one holds a shared lock on its manifest, which
keeps other runs from removing it.
"""

import fcntl
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from orchestrator.contract.load import Contract
from orchestrator.contract.named_files import build_files, digests
from orchestrator.errors import BuildError, WorldError, WorldUnavailable, WorldUsageError
from orchestrator.plugin.kinds import Kind
from orchestrator.records.instant import Instant
from orchestrator.sandbox.disk import fingerprint, locked, state_folder
from orchestrator.worker import tree

from .lease import Lease, Worlds
from .steps import DIRECT_ACTIONS, StepFailed, run_steps

_MANIFEST = "baseline.json"
_STARTED_TOGETHER = timedelta(minutes=5)  # of several runs, the last to start may be the first to build

_Kinds = Mapping[str, Kind[Any]]


def baseline_inputs(contract: Contract, kinds: _Kinds, repo_digest: str) -> str:
    """Fingerprint all that the baseline depends on, apart from the time at which it is built."""
    steps = [step for world in contract.file.worlds.values() for step in world.keys.build]
    a_step_runs_code = any(step.preview.action not in DIRECT_ACTIONS for step in steps)
    what_code_can_read = None
    if a_step_runs_code or any(kind.runs_code for kind in kinds.values()):
        sections = [contract.raw.get(key) for key in ("runtime", "tools", "tool_defaults")]
        what_code_can_read = [repo_digest, contract.file_env, *sections]
    return fingerprint(
        [contract.raw.get(key) for key in ("worlds", "vars")],
        digests(contract, build_files(contract)),
        [kind.fingerprint() for kind in kinds.values()],
        what_code_can_read,
    )


@contextmanager
def baseline(
    contract: Contract, name: str, empty: Worlds, lease: Callable[[Worlds], AbstractContextManager[Lease]]
) -> Iterator[Worlds]:
    """Find the baseline whose inputs have the fingerprint `name`, or build it on a lease of the `empty` worlds."""
    home = state_folder(contract.repo) / "baselines"
    with locked(home / ".lock"):
        folder = _find_usable(contract, home.glob(f"{name}-*"), empty.kinds)
        _remove_unused(home, keep=folder)
        if folder is None:
            with contract.inputs.in_use(), lease(empty) as building:
                _build(building)
                _freeze(building, home / "partial")
            # A name of its own, as another run may still be using one that was built from the same inputs.
            folder = (home / "partial").rename(home / f"{name}-{os.urandom(4).hex()}")
        manifest = (folder / _MANIFEST).open()
        fcntl.flock(manifest, fcntl.LOCK_SH)
    with manifest:
        yield _frozen(contract, empty, folder)


def received_baseline(contract: Contract, folder: Path, empty: Worlds) -> Worlds:
    """Open one that was built elsewhere. It is never built again, as a build need not give the same rows twice."""
    for name, kind in empty.kinds.items():
        if not kind.revive(folder / "worlds" / name):
            raise BuildError(
                f"the baseline of the world {name} does not open on this machine. Give both machines the same version "
                "of its server, with the programs that dump and restore it."
            )
    return _frozen(contract, empty, folder)


def _frozen(contract: Contract, empty: Worlds, folder: Path) -> Worlds:
    manifest = json.loads((folder / _MANIFEST).read_text())
    began = datetime.fromisoformat(manifest["began"])
    span = min(began, contract.clock.instant.now), datetime.fromisoformat(manifest["ended"])
    return Worlds(
        empty.kinds,
        folder / "worlds",
        manifest["counts"],
        clock_can_be_set=empty.clock_can_be_set,
        built=began,
        build_span=span,
    )


def _find_usable(contract: Contract, folders: Iterable[Path], kinds: _Kinds) -> Path | None:
    for folder in folders:
        if _is_whole(contract, folder) and all(kind.revive(folder / "worlds" / name) for name, kind in kinds.items()):
            return folder
    return None


def _is_whole(contract: Contract, folder: Path) -> bool:
    """Whether it is of the right time, its files are all there, and those that its steps included are unchanged."""
    try:
        manifest = json.loads((folder / _MANIFEST).read_text())
        if not _suits(contract.clock.instant, datetime.fromisoformat(manifest["began"])):
            return False
        also_read = manifest["also_read"]
        return bool(manifest["sizes"] == _sizes(folder) and also_read == _digests(contract, also_read))
    except (OSError, ValueError, KeyError):
        return False


def _suits(instant: Instant, began: datetime) -> bool:
    """Whether a baseline whose build began then will do for a run. The time counts, as a seed may use it."""
    if instant.built:
        return began == instant.built
    return began.date() == instant.now.date() and began <= instant.now + _STARTED_TOGETHER


def _sizes(folder: Path) -> dict[str, int]:
    files = [path for path in (folder / "worlds").rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.stat().st_size for path in files}


def _digests(contract: Contract, names: Iterable[str | Path]) -> dict[str, str | None]:
    """The files are known by their paths from the repo, which may since have been copied with its `.orch`."""
    paths = [contract.repo / name for name in names]
    return {os.path.relpath(path, contract.repo): contract.inputs.digest(path) or None for path in paths}


def _build(lease: Lease) -> None:
    for name in lease.contract.order:
        try:
            lease.built.append(name)
            run_steps(lease, lease.contract.file.worlds[name].keys.build, name)
            lease.start()
        except (StepFailed, WorldError) as failure:
            lease.require_running()  # a sandbox that has gone says nothing about the repo
            cause = _lost_store(lease) if isinstance(failure, StepFailed) else ""
            raise BuildError(f"the world {name} did not build\n{failure}{cause}") from None
    lease.kill()


def _lost_store(lease: Lease) -> str:
    """A step fails too when a server dies under it, and what it then prints does not say so."""
    for name in lease.built:
        kind = lease.contract.file.worlds[name].kind
        if kind.serves_tools or kind.runs_code:
            continue
        try:
            with suppress(WorldUsageError):
                lease.stores[name].tables()
        except WorldUnavailable as error:
            return f"\nThe world {name} stopped answering meanwhile: {error}"
    return ""


def _freeze(lease: Lease, folder: Path) -> None:
    times = {"began": lease.scope.now.isoformat(), "ended": lease.clock.now().isoformat()}
    counts = {}
    for name in lease.contract.order:
        counts[name] = {table.name: lease.stores[name].count(table.name) for table in lease.world[name].tables()}
    (folder / "worlds").mkdir(parents=True)
    for name in reversed(lease.contract.order):  # a service has stopped before the store behind it is frozen
        (folder / "worlds" / name).mkdir()
        lease.stores[name].settle()
        try:
            lease.stores[name].freeze(folder / "worlds" / name)
        except WorldUsageError as failure:
            raise BuildError(f"the world {name} did not build\n{failure}") from None
        lease.runtimes[name].stop_services()
    also_read = _digests(lease.contract, lease.also_read)
    manifest = {"version": 1, "counts": counts, "sizes": _sizes(folder), "also_read": also_read, **times}
    (folder / _MANIFEST).write_text(json.dumps(manifest))


def _remove_unused(home: Path, keep: Path | None) -> None:
    for folder in home.iterdir():
        if folder.is_dir() and folder != keep:
            with suppress(BlockingIOError), (folder / _MANIFEST).open("a") as manifest:
                fcntl.flock(manifest, fcntl.LOCK_EX | fcntl.LOCK_NB)
                tree.remove(str(folder))
