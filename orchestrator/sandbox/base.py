"""What every sandbox provides. Local and container sandboxes differ only behind this."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from .link import Link

# The one argument of `python -c`. It reads exactly the bundle, and leaves the rest of the stream to the supervisor.
BOOT = """
import binascii, json, os, sys
def read(size):
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit(1)
    return data
if sys.version_info < (3, 9):
    sys.exit("orch needs Python 3.9 or later for the agent, and this is " + sys.version.split()[0])
bundle = json.loads(read(int(read(10))))
sys.path[0] = bundle["settings"]["base"] + "/slot"
for name, text in [*bundle["files"].items(), *bundle["compiled"].items()]:
    path = os.path.join(sys.path[0], name)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o755), "wb") as file:
        file.write(binascii.a2b_base64(text) if name in bundle["compiled"] else text.encode())
del bundle["files"], bundle["compiled"]
from _orch_worker import supervisor
supervisor.main(bundle["settings"])
"""


class Stream(Protocol):
    def read(self) -> bytes: ...
    def write(self, data: bytes) -> None: ...
    def close(self) -> None: ...
    def diagnosis(self) -> str:
        """Why it ended, as far as the supervisor said."""


@dataclass(frozen=True)
class Layout:
    """Paths inside a sandbox. Under `base`, `slot/_worlds` lasts, and the rest is repaired or emptied."""

    base: str
    env: Mapping[str, str]
    import_paths: Sequence[str]

    @property
    def repo(self) -> str:
        return f"{self.base}/repo"

    @property
    def slot(self) -> str:
        return f"{self.base}/slot"

    @property
    def lease(self) -> str:
        return f"{self.base}/lease"


def base_env(base: str, path: Sequence[str]) -> dict[str, str]:
    return {
        "PATH": ":".join(dict.fromkeys([f"{base}/slot/bin", *path, "/usr/local/bin", "/usr/bin", "/bin"])),
        "HOME": f"{base}/home",
        "TMPDIR": f"{base}/tmp",
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "PYTHONUNBUFFERED": "1",
        # What frameworks send home is blocked in any case, but their threads and retries cost seconds in each lease.
        "DO_NOT_TRACK": "1",
        "CREWAI_DISABLE_TELEMETRY": "true",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
    }


def launchers(python: str, scripts: Mapping[str, str]) -> dict[str, str]:
    """`python` is always the agent's, and the project's console scripts run from the copy."""
    start = f"#!/bin/sh\nexec {shlex.quote(python)}"
    files = {f"bin/{name}": f'{start} "$@"\n' for name in ("python", "python3")}
    for name, entry in scripts.items():
        code = f"import pkgutil, sys; sys.argv[0] = {name!r}; sys.exit(pkgutil.resolve_name({entry!r})())"
        files[f"bin/{name.replace('/', '_')}"] = f'{start} -c {shlex.quote(code)} "$@"\n'
    return files


@dataclass(frozen=True)
class Launched:
    stream: Stream
    layout: Layout
    settings: Mapping[str, Any]
    """For the supervisor."""
    files: Mapping[str, str]
    """To be written under `slot`."""
    container: str = ""
    """Its name on the engine, if it is a container."""


class Sandbox(ABC):
    name: str
    """As `--sandbox` takes it."""
    isolation: str
    identity: str
    """A fingerprint of the interpreter and its packages."""

    spare: "tuple[ExitStack, Link] | None" = None
    """The one that was seen to hold, which has run none of the repo's code. The first slot takes it over."""

    @abstractmethod
    def launch(self) -> AbstractContextManager[Launched]:
        """Start one. Leaving the context destroys it."""
