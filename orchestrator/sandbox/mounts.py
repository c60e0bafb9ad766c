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
_SYSTEM = ["/usr", "/bin", "/sbin", "/lib*", "/nix/store"] + [f"/etc/{name}" for name in _ETC.split()]


def readable_paths(interpreter: Interpreter, repo: Path) -> list[str]:
    """Return the paths that a sandbox may read. None of them lies within another."""
    wanted = set(interpreter.readable)
    for pattern in _SYSTEM:
        wanted.update(glob.glob(pattern))
    allowed: set[Path] = set()
    for path in wanted:
        allowed.update(_without_repo(Path(path), repo))
    outermost = [path for path in allowed if allowed.isdisjoint(path.parents)]
    return sorted(str(path) for path in outermost)


def _without_repo(path: Path, repo: Path) -> Iterator[Path]:
    """Yield the path. If the repo lies within it, as /usr/src/app does in /usr, yield all of it but the repo."""
    real = path.resolve()
    if not repo.is_relative_to(real):
        if path.exists():
            yield path
    elif real != repo:
        for name in os.listdir(path):
            yield from _without_repo(path / name, repo)
