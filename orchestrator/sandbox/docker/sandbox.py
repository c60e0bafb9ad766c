"""A container to each slot. The supervisor is its first process, so it ends when the stream closes."""

import ipaddress
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from orchestrator.errors import WorldUnavailable

from ..base import BOOT, Launched, Sandbox, base_env, launchers
from ..disk import fingerprint
from ..janitor import Janitor
from ..needs import Needs, Resources
from .attachment import Attachment
from .building import BASE, import_paths
from .engine import Engine, failing_as
from .inspection import NOBODY, Image, attach, create_confined
from .memory import LimitedLayout, in_words


class _ContainerStream:
    """The `Stream` of a supervisor that runs in a container."""

    def __init__(self, attachment: Attachment, engine: Engine, name: str, memory: int) -> None:
        self._attachment = attachment
        self._engine = engine
        self._name = name
        self._memory = memory
        self._closed = False

    def read(self) -> bytes:
        return self._attachment.read()

    def write(self, data: bytes) -> None:
        self._attachment.write(data)

    def close(self) -> None:
        self._closed = True
        self._attachment.close()

    def diagnosis(self) -> str:
        if not self._closed:
            with suppress(WorldUnavailable), failing_as("no state"), self._engine.api() as api:
                if api.inspect_container(self._name)["State"]["OOMKilled"]:
                    return f"its container ended, having run out of its {in_words(self._memory)}"
        last_error = self._attachment.errors.split("\n")[-1]
        return last_error or "its container ended"


def _host_names(addresses: Sequence[str]) -> list[str]:
    """Return the hosts among these addresses that need an entry in /etc/hosts."""
    hosts = {address.rpartition(":")[0].strip("[]") for address in addresses}
    names = []
    for host in hosts - {"", "localhost"}:
        try:
            ipaddress.ip_address(host)
        except ValueError:
            names.append(host)
    return sorted(names)


def resource_limits(engine: Engine, resources: Resources) -> dict[str, int]:
    """Return the container settings for those limits that the engine can enforce."""
    limits: dict[str, dict[str, int]] = {
        "limits.memory": {"mem_limit": resources.memory, "memswap_limit": resources.memory},
        "limits.cpus": {"nano_cpus": int(min(resources.cpus, engine.cpus) * 1e9)},
        "limits.processes": {"pids_limit": resources.processes},
    }
    enforced = {}
    for limit, settings in limits.items():
        if limit not in engine.unenforced:
            enforced.update(settings)
    return enforced


def _search_path(variable: str) -> list[str]:
    return [folder for folder in variable.split(":") if folder]


def _layout(image: Image, needs: Needs) -> LimitedLayout:
    """Keep the image's variables, except for those that have to lead into the sandbox's own folders."""
    defaults = base_env(BASE, _search_path(image.env.get("PATH", "")))
    env = {**defaults, **image.env}
    for name in ("PATH", "HOME", "TMPDIR"):
        env[name] = defaults[name]
    paths = [posixpath.normpath(f"{BASE}/repo/{path}") for path in import_paths(needs, image)]
    # The image's own import paths go last, behind the fresh copy of whatever it holds there.
    paths += _search_path(env.pop("PYTHONPATH", ""))
    return LimitedLayout(BASE, env, paths, needs.resources.memory)


class Docker(Sandbox):
    """A container with no network, no capabilities and a read-only root."""

    name = "docker"
    isolation = "container"

    def __init__(
        self, engine: Engine, image: Image, needs: Needs, janitor: Janitor, sysctls: Mapping[str, str] | None = None
    ) -> None:
        self._sysctls = {"net.ipv4.ip_unprivileged_port_start": "0", **(sysctls or {})}
        self.identity = fingerprint(image.id)
        self._engine = engine
        self._image = image
        self._needs = needs
        self._janitor = janitor
        # An image's volume would be writable, and would carry files from one lease to the next.
        volumes = {posixpath.normpath(volume) for volume in image.volumes}
        self._scratch = sorted({"/tmp", "/var/tmp", *volumes} - {BASE, "/dev/shm"})
        self._layout = _layout(image, needs)

    def _host_config(self) -> dict[str, Any]:
        resources = self._needs.resources
        # Files count as memory. Below the limit, a full folder is an error for the writer and kills nothing.
        size = resources.memory * 3 // 4
        config: dict[str, Any] = {
            "tmpfs": dict.fromkeys([BASE, *self._scratch], f"exec,uid={NOBODY},gid={NOBODY},size={size}"),
            "shm_size": size,
            "sysctls": self._sysctls,
            "extra_hosts": dict.fromkeys(_host_names(self._needs.addresses), "127.0.0.1"),
        }
        return config | resource_limits(self._engine, resources)

    @contextmanager
    def launch(self) -> Iterator[Launched]:
        python = self._image.python.executable
        layout = self._layout
        dependencies = self._needs.dependencies
        files = launchers(python, dependencies.scripts() if dependencies else {})
        settings = {"base": BASE, "scratch": [*self._scratch, "/dev/shm"], "mounts": self._scratch}
        settings["machine"] = self._image.python.machine

        def create(name: str) -> None:
            env = {**layout.env, "PYTHONPATH": ""}
            create_confined(api, name, self._image.id, [python, "-c", BOOT], env, **self._host_config())

        with self._engine.api() as api, self._engine.container(self._janitor, create) as name:
            with failing_as("the sandbox's container cannot be reached"):
                attachment = attach(api, name)
            stream = _ContainerStream(attachment, self._engine, name, layout.memory)
            try:
                with failing_as("the sandbox's container did not start"):
                    api.start(name)
                yield Launched(stream, layout, settings, files, name)
            finally:
                stream.close()
                attachment.release()
