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


def _stamp(registry: Registry) -> str:
    """Far cheaper than making the schemas. Versions alone would miss an edit to a plugin that is installed in place."""
    modules = {schema.__name__, Check.__module__, *(plugin.__module__ for plugin in registry.providers)}
    folders = {Path(file).parent for name in modules if (file := getattr(sys.modules.get(name), "__file__", None))}
    times = [path.stat().st_mtime_ns for folder in sorted(folders) for path in sorted(folder.glob("*.py"))]
    return fingerprint(sorted(registry.providers.values()), times)


def _names_them(repo: Path) -> bool:
    return any(SCHEMAS.encode() in (repo / name).read_bytes() for name in FILE_NAMES if (repo / name).is_file())


def keep_schemas(contract: Contract, always: bool) -> None:
    """Unless `always`, only where they are in use. An aid to editors is no reason to stop a run."""
    repo, registry = contract.repo, contract.reading.registry
    with suppress(OSError):
        if not (always or (repo / SCHEMAS).is_dir() or _names_them(repo)):
            return
        stamp = _stamp(registry)
        for file in schema.FILES:
            path = repo / SCHEMAS / f"{file}.json"
            if not path.is_file() or stamp.encode() not in path.read_bytes():
                state_folder(repo)
                write_atomically(path, json.dumps({"$comment": stamp, **schema.json_schema(file, registry)}))
