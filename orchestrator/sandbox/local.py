"""Sandboxes on this machine's own kernel: bubblewrap, Landlock, Seatbelt, or none at all."""

import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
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
    """The `Stream` of a supervisor that is a child process."""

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
            written = self._process.stdin.write(view)
            view = view[written:]

    def diagnosis(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            if self._process.wait(1) in (-signal.SIGKILL, 128 + signal.SIGKILL):
                return "its process was killed"
        with suppress(ValueError, OSError):
            errors = os.pread(self._errors.fileno(), 1 << 16, 0).decode(errors="replace")
            return errors.strip().split("\n")[-1]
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
    """What a local sandbox needs to know of the agent: its Python, its code and the addresses that it expects."""

    interpreter: Interpreter
    repo: Path
    import_paths: Sequence[str] = ()
    scripts: Mapping[str, str] = field(default_factory=dict)
    """The project's console scripts, each with its `module:function`."""
    addresses: Sequence[str] = ()
    """The hard-coded `host:port` addresses at which worlds must answer inside the sandbox."""


@dataclass(frozen=True)
class Confinement:
    """How one method of isolation confines the supervisor."""

    wrapper: Sequence[str] = ()
    """The command that goes before the supervisor's own."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Extra settings for the supervisor."""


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

    def _confinement(self, base: str) -> Confinement:
        return Confinement()

    def _files(self) -> dict[str, str]:
        return launchers(self._program.interpreter.executable, self._program.scripts)

    def _layout(self, base: str) -> Layout:
        python = self._program.interpreter
        in_repo = [*self._program.import_paths, *python.repo_paths]
        in_copy = [os.path.normpath(f"{base}/repo/{path}") for path in in_repo]
        env = base_env(base, [os.path.dirname(python.executable)])
        return Layout(base, env, [*in_copy, *python.outside_paths])

    @contextmanager
    def launch(self) -> Iterator[Launched]:
        with ExitStack() as stack:
            base = self._base(stack)
            layout = self._layout(base)
            confinement = self._confinement(base)
            command = [*confinement.wrapper, self._program.interpreter.executable, "-c", BOOT]
            stream = stack.enter_context(closing(ProcessStream(command, layout.env)))
            defaults = {"base": base, "scratch": [], "mounts": [], "shared_loopback": self._shared_loopback}
            defaults["machine"] = platform.machine() if sys.platform == "linux" else ""
            yield Launched(stream, layout, {**defaults, **confinement.settings}, self._files())


class Bubblewrap(Unconfined):
    """Linux namespaces, which give the sandbox its own file system, processes and loopback."""

    name = "local"
    isolation = "bubblewrap"
    _shared_loopback = False

    def _files(self) -> dict[str, str]:
        return {**super()._files(), "hosts": self._hosts_file()}

    def _hosts_file(self) -> str:
        """Return an /etc/hosts in which every hard-coded host name leads to loopback."""
        names = ["localhost"]
        for address in self._program.addresses:
            host = address.rpartition(":")[0].lower()
            if host != "127.0.0.1" and host not in names:
                names.append(host)
        lines = [f"127.0.0.1 {name}\n" for name in names]
        return "".join(lines) + "::1 ip6-localhost\n"

    def _privileged_ports(self) -> list[int]:
        ports = {int(address.rpartition(":")[2]) for address in self._program.addresses}
        return sorted(port for port in ports if port < 1024)

    def _base(self, stack: ExitStack) -> str:
        return "/orch"

    def _confinement(self, base: str) -> Confinement:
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
        low_ports = self._privileged_ports()
        if low_ports:
            # For any other id bwrap nests a second user namespace, whose capabilities do not count for the network.
            if os.getuid() != 0:
                argv += ["--uid", "0", "--gid", "0"]
            argv += ["--cap-add", "CAP_NET_BIND_SERVICE", "--cap-add", "CAP_SETPCAP"]
        argv += ["--remount-ro", "/", "--remount-ro", "/dev", "--"]
        return Confinement(argv, {"scratch": scratch, "mounts": mounts, "low_ports": low_ports})


class Landlock(Unconfined):
    """Linux's Landlock rules, which the supervisor applies to itself. They need no namespaces and no privileges."""

    name = "local"
    isolation = "landlock"

    def _confinement(self, base: str) -> Confinement:
        readable = [*self._readable, "/proc", "/sys/devices/system/cpu", "/sys/fs/cgroup"]
        return Confinement(settings={"landlock": {"readable": readable, "writable": [base, *_DEVICES]}})


class Seatbelt(Unconfined):
    """The sandbox of macOS.

    This was written from Apple's profiles and has never been run on macOS. Like the others, it is used only after
    `verify` has seen it hold.
    """

    name = "local"
    isolation = "seatbelt"

    def _confinement(self, base: str) -> Confinement:
        def within(paths: Sequence[str]) -> str:
            return " ".join(f"(subpath {json.dumps(os.path.realpath(path), ensure_ascii=False)})" for path in paths)

        system = ["/System", "/Library/Frameworks", "/Library/Developer", "/opt/homebrew", "/var/db", "/dev"]
        profile = f"""(version 1) (deny default)
            (allow process-fork process-exec sysctl-read file-read-metadata ipc-posix-sem)
            (allow signal process-info* (target same-sandbox))
            (allow file-read* (literal "/") {within([*system, *self._readable])})
            (allow file* {within([base, *_DEVICES])})"""
        return Confinement(["/usr/bin/sandbox-exec", "-p", profile])
