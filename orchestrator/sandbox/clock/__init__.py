"""The library that moves the time of day, and the files through which a process gets it. `clock.c` has the design."""

import io
import platform
import sys
import tarfile
from collections.abc import Mapping
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

from orchestrator.worker.clock import LIBRARY, OFFSET

from . import compiling

IN_CONTAINER = "/orch-clock"
"""The folder of the library in a server's or a service's container."""

_BUILD_HOOK = Path(__file__).parents[3] / "hatch_build.py"
_MACHINES_OF_IMAGES = {"amd64": "x86_64", "arm64": "aarch64"}


@cache
def library(machine: str) -> bytes | None:
    """Return the library for Linux on this processor, or None if orch was built without one."""
    path = compiling.library_path(machine)
    # An editable install is not built again when its checkout is updated.
    if _BUILD_HOOK.exists() and compiling.uses_cc() and machine == platform.machine() and _is_stale(path):
        compiling.compile_libraries()
    return path.read_bytes() if path.exists() else None


def _is_stale(path: Path) -> bool:
    return not path.exists() or path.stat().st_mtime < compiling.SOURCE.stat().st_mtime


def local_library() -> bytes | None:
    """Return the library for programs that run on this machine itself."""
    return library(platform.machine()) if sys.platform == "linux" else None


def for_image(image: Mapping[str, Any], env: Mapping[str, str]) -> tuple[bytes | None, Mapping[str, str]]:
    """Return the library for an inspected image, and the variables with which its container loads it."""
    content = library(_MACHINES_OF_IMAGES.get(image["Architecture"], ""))
    if content is None:
        return None, env
    own = dict(variable.split("=", 1) for variable in image["Config"].get("Env") or [] if "=" in variable)
    return content, preloading(IN_CONTAINER, {"LD_PRELOAD": own.get("LD_PRELOAD", ""), **env})


def offset_file(offset: timedelta) -> bytes:
    return b"%d\n" % (offset // timedelta(microseconds=1))


def container_archive(library: bytes | None = None, offset: timedelta | None = None) -> bytes:
    """Return a tar file that puts the library, an offset or both into a container."""
    files = {LIBRARY: library, OFFSET: None if offset is None else offset_file(offset)}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            if content is not None:
                member = tarfile.TarInfo(f"{IN_CONTAINER}/{name}".lstrip("/"))
                member.size = len(content)
                member.mode = 0o755
                archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def preloading(folder: str, env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables with the library in that folder as the first to preload."""
    others = [env["LD_PRELOAD"]] if env.get("LD_PRELOAD") else []
    return {**env, "LD_PRELOAD": ":".join([f"{folder}/{LIBRARY}", *others])}
