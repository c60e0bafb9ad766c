"""The interface that every sandbox provides. Local and container sandboxes differ only behind it."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

# The one argument of `python -c`. It reads exactly the bundle, and leaves the rest of the stream to the supervisor.
BOOT = """
import binascii, json, os, sys
def read(size):
    data = b""
    while len(data) < size:
        chunk = os.read(0, size - len(data))
        if not chunk:
            sys.exit(1)
        data += chunk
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
# Python starts again, as a library can be preloaded only then. All workers are forked from that process.
library = sys.path[0] + "/_clock/orch-clock.so"
if os.path.exists(library):
    os.environ["LD_PRELOAD"] = ":".join(filter(None, [library, os.environ.get("LD_PRELOAD")]))
start = "import json, sys; sys.path[0] = sys.argv.pop(); settings = json.loads(sys.argv.pop()); "
start += "from _orch_worker import supervisor; supervisor.main(settings)"
os.execv(sys.executable, [sys.executable, "-c", start, json.dumps(bundle["settings"]), sys.path[0]])
"""


class Stream(Protocol):
    """The standard input and output of a sandbox's supervisor."""

    def read(self) -> bytes: ...
    def write(self, data: bytes) -> None: ...
    def close(self) -> None: ...
    def diagnosis(self) -> str:
        """Return the reason why the stream ended, as far as it is known."""


@dataclass(frozen=True)
class Layout:
    """The paths and the environment inside a sandbox.

    Between leases, `slot/_worlds` is kept, and everything else under `base` is repaired or emptied.
    """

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
    """Return the variables that every process in a sandbox starts with. `path` has more folders for PATH."""
    folders = [f"{base}/slot/bin", *path, "/usr/local/bin", "/usr/bin", "/bin"]
    return {
        "PATH": ":".join(dict.fromkeys(folders)),
        "HOME": f"{base}/home",
        "TMPDIR": f"{base}/tmp",
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "PYTHONUNBUFFERED": "1",
        # The order of a set is then no chance. A seed for each lease would rule out forking workers from one process.
        "PYTHONHASHSEED": "1",
        # The frameworks' telemetry is blocked in any case, but its threads and retries cost seconds in each lease.
        "DO_NOT_TRACK": "1",
        "CREWAI_DISABLE_TELEMETRY": "true",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
    }


def launchers(python: str, scripts: Mapping[str, str]) -> dict[str, str]:
    """Return shell scripts, by path, that make `python` the agent's and run console scripts from the repo's copy."""
    start = f"#!/bin/sh\nexec {shlex.quote(python)}"
    files = {f"bin/{name}": f'{start} "$@"\n' for name in ("python", "python3")}
    for name, entry in scripts.items():
        code = f"import pkgutil, sys; sys.argv[0] = {name!r}; sys.exit(pkgutil.resolve_name({entry!r})())"
        files[f"bin/{name.replace('/', '_')}"] = f'{start} -c {shlex.quote(code)} "$@"\n'
    return files


@dataclass(frozen=True)
class Launched:
    """A sandbox whose first process has started and is waiting for the worker's files."""

    stream: Stream
    layout: Layout
    settings: Mapping[str, Any]
    """The supervisor's settings. `machine` is the processor, if the sandbox runs Linux."""
    files: Mapping[str, str]
    """Extra files to write under `slot`."""
    container: str = ""
    """The container's name on the engine, if the sandbox is a container."""


class Sandbox(ABC):
    """A way to start isolated processes of the agent's Python."""

    name: str
    """The name that `--sandbox` takes."""
    isolation: str
    identity: str
    """A fingerprint of the interpreter and its packages."""

    @abstractmethod
    def launch(self) -> AbstractContextManager[Launched]:
        """Start a new sandbox. Leaving the context destroys it."""
