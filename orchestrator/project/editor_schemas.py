"""The JSON Schemas in `.orch/schemas/`, which an editor finds by a comment in a contract or a scenario."""

import json
import sys
from contextlib import suppress
from pathlib import Path

from orchestrator.contract import schema
from orchestrator.contract.load import FILE_NAMES, Contract
from orchestrator.contract.schema import SCHEMAS
from orchestrator.plugin.checks import Check
from orchestrator.registry import Registry
from orchestrator.sandbox.disk import fingerprint, state_folder, write_atomically


def keep_schemas(contract: Contract, always: bool) -> None:
    """Bring the schemas up to date. Unless `always` is set, that is done only in a repo that uses them."""
    with suppress(OSError):  # An aid to editors is no reason to stop a run.
        if always or _uses_schemas(contract.repo):
            _write_stale_schemas(contract.repo, contract.reading.registry)


def _uses_schemas(repo: Path) -> bool:
    if (repo / SCHEMAS).is_dir():
        return True
    contracts = [repo / name for name in FILE_NAMES if (repo / name).is_file()]
    return any(SCHEMAS.encode() in contract.read_bytes() for contract in contracts)


def _write_stale_schemas(repo: Path, registry: Registry) -> None:
    stamp = _stamp(registry)
    for name in schema.FILES:
        path = repo / SCHEMAS / f"{name}.json"
        if not path.is_file() or stamp.encode() not in path.read_bytes():
            state_folder(repo)
            write_atomically(path, json.dumps({"$comment": stamp, **schema.json_schema(name, registry)}))


def _stamp(registry: Registry) -> str:
    """Return a fingerprint of the code that the schemas come from, which is far cheaper than making them.

    Versions alone would miss an edit to a plugin that is installed in place, so the files' times count too.
    """
    modules = {schema.__name__, Check.__module__, *(plugin.__module__ for plugin in registry.providers)}
    folders = set()
    for name in modules:
        file = getattr(sys.modules.get(name), "__file__", None)
        if file:
            folders.add(Path(file).parent)
    times = []
    for folder in sorted(folders):
        times += [path.stat().st_mtime_ns for path in sorted(folder.glob("*.py"))]
    return fingerprint(sorted(registry.providers.values()), times)
