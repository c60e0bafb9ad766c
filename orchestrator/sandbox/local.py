"""Sandboxes on this machine's own kernel: bubblewrap, Landlock, Seatbelt, or none at all."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.errors import OrchError, WorldUnavailable

from .base import BOOT, Launched, Layout, Sandbox, base_env, launchers
from .disk import user_cache
from .interpreter import Interpreter
from .janitor import Janitor
from .mounts import readable_paths

_DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom")]
_NO_ADDRESSES = """\
a world is to answer at the hard-coded address {address}, but with the isolation `{isolation}` loopback is this \
machine's own, where that address may be a real server's. Either:
    give the agent the world's address by `env`, and remove `listen`
    use --sandbox docker
    use --sandbox local where bubblewrap works (`orch doctor` says whether it does)"""


class ProcessStream:
    def __init__(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._closing = threading.Lock()
        pipe = subprocess.PIPE
        # In its own session, so that Ctrl-C reaches only the core, which then ends it in order.
        self._process = subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=self._errors, env=env, cwd="/", bufsize=0, start_new_session=True
        )

    def read(self) -> bytes:
        assert self._process.stdout
        data: bytes = self._process.stdout.read(1 << 18)
        if not data:
            self._process.stdout.close()
        return data

    def write(self, data: bytes) -> None:
        assert self._process.stdin
        view = memoryview(data)
        while view:
            view = view[self._process.stdin.write(view) :]

    def diagnosis(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            if self._process.wait(1) in (-signal.SIGKILL, 128 + signal.SIGKILL):
                return "its process was killed"
        with suppress(ValueError, OSError):
            return os.pread(self._errors.fileno(), 1 << 16, 0).decode(errors="replace").strip().rpartition("\n")[2]
        return ""

    def close(self) -> None:
        with self._closing:
            assert self._process.stdin
            self._process.stdin.close()
            for stop in (self._process.terminate, self._process.kill):
                try:
                    self._process.wait(5)
                except subprocess.TimeoutExpired:
                    stop()
            self._errors.close()


@dataclass(frozen=True)
class Program:
    """The agent's side of a local sandbox."""

    interpreter: Interpreter
    repo: Path
    import_paths: Sequence[str] = ()
    scripts: tuple[tuple[str, str], ...] = ()
    addresses: Sequence[str] = ()
    """Hard-coded `host:port`s at which worlds answer inside."""


class Unconfined(Sandbox):
    """A private copy and a clean environment, and nothing to keep the agent in them."""

    name = "unconfined"
    isolation = "none"
    _shared_loopback = True

    def __init__(self, program: Program, janitor: Janitor) -> None:
        if program.addresses and self._shared_loopback:
            raise OrchError(_NO_ADDRESSES.format(address=program.addresses[0], isolation=self.isolation))
        if Path(program.interpreter.executable).is_relative_to(user_cache()):
            janitor.using(program.interpreter.executable)
        self.identity = program.interpreter.identity
        self._program = program
        self._janitor = janitor
        self._readable = readable_paths(program.interpreter, program.repo)

    def _base(self, stack: ExitStack) -> str:
        return str(stack.enter_context(self._janitor.folder()))

    def _confinement(self, base: str) -> tuple[list[str], dict[str, Any]]:
        """What goes before the command, and the supervisor's settings."""
        return [], {}

    def _files(self) -> dict[str, str]:
        return launchers(self._program.interpreter.executable, dict(self._program.scripts))

    @contextmanager
    def launch(self) -> Iterator[Launched]:
        program, python = self._program, self._program.interpreter
        with ExitStack() as stack:
            base = self._base(stack)
            prefix, settings = self._confinement(base)
            own = [os.path.normpath(f"{base}/repo/{path}") for path in (*program.import_paths, *python.repo_paths)]
            layout = Layout(base, base_env(base, [os.path.dirname(python.executable)]), [*own, *python.outside_paths])
            stream = stack.enter_context(closing(ProcessStream([*prefix, python.executable, "-c", BOOT], layout.env)))
            common = {"base": base, "scratch": [], "mounts": [], "shared_loopback": self._shared_loopback}
            yield Launched(stream, layout, {**common, **settings}, self._files())


class Bubblewrap(Unconfined):
    name = "local"
    isolation = "bubblewrap"
    _shared_loopback = False

    def _files(self) -> dict[str, str]:
        names = dict.fromkeys(["localhost", *(one.rpartition(":")[0].lower() for one in self._program.addresses)])
        hosts = "".join(f"127.0.0.1 {name}\n" for name in names if name != "127.0.0.1")
        return {**super()._files(), "hosts": f"{hosts}::1 ip6-localhost\n"}

    def _base(self, stack: ExitStack) -> str:
        return "/orch"

    def _confinement(self, base: str) -> tuple[list[str], dict[str, Any]]:
        program = shutil.which("bwrap")
        if not program:
            raise WorldUnavailable("bwrap is not installed")
        scratch = ["/tmp", "/var/tmp", "/dev/shm"]
        # No --die-with-parent: it follows the launching thread. The stream's closing ends the sandbox.
        argv = [program, "--unshare-all", "--as-pid-1", "--new-session", "--cap-drop", "ALL", "--hostname", "localhost"]
        argv += ["--proc", "/proc", "--dev", "/dev"]
        for folder in (base, *scratch):
            argv += ["--tmpfs", folder]
        mounts = [path for path in self._readable if path != "/etc/hosts"]
        for path in mounts:
            argv += ["--ro-bind", path, path]
        argv += ["--symlink", f"{base}/slot/hosts", "/etc/hosts"]
        low_ports = sorted({port for one in self._program.addresses if (port := int(one.rpartition(":")[2])) < 1024})
        if low_ports:
            # For any other id bwrap nests a second user namespace, whose capabilities do not count for the network.
            argv += ["--uid", "0", "--gid", "0"] if os.getuid() else []
            argv += ["--cap-add", "CAP_NET_BIND_SERVICE", "--cap-add", "CAP_SETPCAP"]
        argv += ["--remount-ro", "/", "--remount-ro", "/dev", "--"]
        return argv, {"scratch": scratch, "mounts": mounts, "low_ports": low_ports}


class Landlock(Unconfined):
    name = "local"
    isolation = "landlock"

    def _confinement(self, base: str) -> tuple[list[str], dict[str, Any]]:
        readable = [*self._readable, "/proc", "/sys/devices/system/cpu", "/sys/fs/cgroup"]
        return [], {"landlock": {"readable": readable, "writable": [base, *_DEVICES]}}


class Seatbelt(Unconfined):
    """Written from Apple's profiles and never run on macOS. Like the others, it is used only if it is seen to hold."""

    name = "local"
    isolation = "seatbelt"

    def _confinement(self, base: str) -> tuple[list[str], dict[str, Any]]:
        def within(paths: Sequence[str]) -> str:
            return " ".join(f"(subpath {json.dumps(os.path.realpath(path), ensure_ascii=False)})" for path in paths)

        system = ["/System", "/Library/Frameworks", "/Library/Developer", "/opt/homebrew", "/var/db", "/dev"]
        profile = f"""(version 1) (deny default)
            (allow process-fork process-exec sysctl-read file-read-metadata ipc-posix-sem)
            (allow signal process-info* (target same-sandbox))
            (allow file-read* (literal "/") {within([*system, *self._readable])})
            (allow file* {within([base, *_DEVICES])})"""
        return ["/usr/bin/sandbox-exec", "-p", profile], {}
