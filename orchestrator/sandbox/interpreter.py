"""The agent's Python on this machine, and the folders that it needs."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import BuildError, OrchError

from .disk import fingerprint

_ASK = "import json, sys; print(json.dumps([sys.executable, sys.version, sys.prefix, sys.base_prefix, sys.path]))"
# Not a prefix as a whole: it may be ~/.local, or the repo itself.
_PARTS = ("bin", "lib", "lib64", "pyvenv.cfg", "ssl", "share/zoneinfo", "Python", "Resources")


@dataclass(frozen=True)
class Interpreter:
    executable: str
    identity: str
    readable: Sequence[str]
    outside_paths: Sequence[str]
    """Import paths that are in neither the installation nor the repo."""
    repo_paths: Sequence[str]
    """Import paths within the repo, as an editable install leaves them. They have to lead to the copy."""


def find_interpreter(name: str, repo: Path) -> str:
    path = repo / Path(name).expanduser()
    found = shutil.which(path / "bin/python" if path.is_dir() else path) or ("/" not in name and shutil.which(name))
    if not found:
        raise OrchError(
            f"runtime.interpreter: there is no Python at {name}. Create it, or let orch build one from the "
            "repo's dependencies:\n    runtime: {install: requirements.txt}"
        )
    return str(found)


def inspect_interpreter(python: str, repo: Path, source: Path | None = None) -> Interpreter:
    """`source` is a copy of the repo that packages were installed from."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    try:
        answer = subprocess.run(
            [python, "-B", "-c", _ASK], capture_output=True, env=env, cwd="/", timeout=60, check=True
        )
        executable, version, *prefixes, paths = json.loads(answer.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError) as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip() or error
        raise BuildError(f"{python} does not run as a Python: {said}") from None
    if tuple(map(int, version.split(".")[:2])) < (3, 9):
        raise BuildError(f"{python} is Python {version.split()[0]}, and an agent needs 3.9 or later")
    prefixes += [str(link.parent.parent) for link in _links(Path(executable))]
    installed = [path for prefix in prefixes for part in _PARTS if (path := Path(prefix, part)).exists()]
    inside, outside, packages = [], [], []
    for path in (Path(entry) for entry in paths if entry and os.path.exists(entry)):
        home = next((one for one in (repo, source) if one and path.resolve().is_relative_to(one)), None)
        if any(path.is_relative_to(part) for part in installed):
            packages.append(sorted(os.listdir(path)) if path.name.endswith("-packages") else [])
        elif home:
            inside.append(str(path.resolve().relative_to(home)))
        elif path.name.endswith("-packages") or not (repo.is_relative_to(path) or _is_orch(path)):
            outside.append(str(path))
            packages.append(sorted(os.listdir(path)) if path.is_dir() else [])
    identity = fingerprint(
        executable, version, [[name for name in names if name != "__pycache__"] for names in packages]
    )
    return Interpreter(executable, identity, [*map(str, installed), *outside], outside, inside)


def _is_orch(path: Path) -> bool:
    """An editable install of orch puts these folders of its checkout on the path."""
    checkout = Path(__file__).parents[2]
    return path in (checkout, checkout / "probes", checkout / "world_kinds")


def _links(path: Path) -> Iterator[Path]:
    yield path.resolve()
    while path.is_symlink():
        path = Path(os.path.normpath(path.parent / path.readlink()))
        yield path
