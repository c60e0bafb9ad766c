"""What a local sandbox may read: the system's programs and the agent's Python, and never the user's checkout."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from .interpreter import Interpreter

# Listed one by one, as /etc also holds passwords and keys.
_ETC = (
    "alternatives ca-certificates crypto-policies fonts group hosts ld.so.* localtime mime.types nsswitch.conf "
    "os-release passwd pki/ca-trust pki/tls/cert* protocols python3* services ssl/certs ssl/cert.pem ssl/openssl.cnf "
    "java-* debian_version"
)
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib*", "/nix/store", *(f"/etc/{name}" for name in _ETC.split()))


def readable_paths(interpreter: Interpreter, repo: Path) -> list[str]:
    system = [path for pattern in _SYSTEM for path in glob.glob(pattern)]
    wanted = {Path(path) for path in (*system, *interpreter.readable)}
    allowed = {part for path in wanted for part in _around(path, repo)}
    return sorted(str(path) for path in allowed if allowed.isdisjoint(path.parents))


def _around(path: Path, repo: Path) -> Iterator[Path]:
    """The path, or if the repo lies within it (as /usr/src/app does in /usr), all of it but the repo."""
    real = path.resolve()
    if not repo.is_relative_to(real):
        if path.exists():
            yield path
    elif real != repo:
        for name in os.listdir(path):
            yield from _around(path / name, repo)
