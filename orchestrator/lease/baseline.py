"""Builds the worlds once, freezes them, and finds them again while nothing that they depend on has changed."""

import fcntl
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from orchestrator.contract.load import Contract
from orchestrator.plugin.errors import BuildError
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
    # A database file's latest rows may still be in its log.
    files += [log for path in files if (log := path.with_name(path.name + "-wal")).is_file()]
    runs_code = any(step.preview.action not in ("sql", "file", "rows") for step in steps)
    return fingerprint(
        [contract.raw.get(key) for key in ("worlds", "vars")],
        [(os.path.relpath(path, contract.repo), file_digest(path)) for path in files],
        [kind.fingerprint() for kind in kinds.values()],
        runs_code and [repo_digest, contract.file_env, contract.raw.get("runtime"), contract.raw.get("tools")],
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
    folder = home / name
    with locked(home / ".lock"):
        _remove_unused(home, keep=folder)
        if not (_is_whole(folder) and all(kind.revive(folder / "worlds" / name) for name, kind in kinds.items())):
            tree.remove(str(folder))
            partial = home / "partial"
            with lease(Worlds(kinds)) as building:
                _build(building, partial)
            partial.rename(folder)
        manifest = (folder / _MANIFEST).open()
        fcntl.flock(manifest, fcntl.LOCK_SH)
    with manifest:
        yield Worlds(kinds, folder / "worlds", json.load(manifest)["counts"])


def _sizes(folder: Path) -> dict[str, int]:
    return {
        str(path.relative_to(folder)): path.stat().st_size for path in (folder / "worlds").rglob("*") if path.is_file()
    }


def _is_whole(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / _MANIFEST).read_text())["sizes"] == _sizes(folder))
    except (OSError, ValueError, KeyError):
        return False


def _build(lease: Lease, folder: Path) -> None:
    for name, world in lease.contract.file.worlds.items():
        try:
            run_steps(lease, world.keys.build, name)
        except StepFailed as failure:
            raise BuildError(f"the world {name} did not build\n{failure}") from None
    lease.kill()
    counts = {}
    (folder / "worlds").mkdir(parents=True)
    for name, store in lease.stores.items():
        counts[name] = {table.name: store.count(table.name) for table in lease.world[name].tables()}
        (folder / "worlds" / name).mkdir()
        store.freeze(folder / "worlds" / name)
    (folder / _MANIFEST).write_text(json.dumps({"version": 1, "counts": counts, "sizes": _sizes(folder)}))


def _remove_unused(home: Path, keep: Path) -> None:
    for folder in home.iterdir():
        if folder.is_dir() and folder != keep:
            with suppress(BlockingIOError), (folder / _MANIFEST).open("a") as manifest:
                fcntl.flock(manifest, fcntl.LOCK_EX | fcntl.LOCK_NB)
                tree.remove(str(folder))
