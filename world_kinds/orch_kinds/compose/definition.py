"""One service of a rendered Compose file: what it is, what it asks for, and how to launch it."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.formats.database_images import DatabaseServer, server_in
from orchestrator.formats.text import skim_text
from orchestrator.plugin import Host, InputError, Launch, WorldError, WorldUsageError

from .rendering import Rendered

_REFUSED_KEYS = {
    "privileged": "privileged mode",
    "cap_add": "added capabilities",
    "devices": "devices",
    "device_cgroup_rules": "devices",
    "gpus": "devices",
    "use_api_socket": "the Docker socket",
    "volumes_from": "another container's volumes",
    "provider": "a program on the host",
}
_NAMESPACE_KEYS = {
    "network_mode": "host networking",
    "pid": "the host's processes",
    "ipc": "the host's shared memory",
    "uts": "the host's name",
    "userns_mode": "the host's users",
    "cgroup": "the host's control groups",
}
_ENGINE_SOCKET = re.compile(r"(docker|podman|containerd)\.sock$|docker_engine$")
_TIME_ZONE_FILES = ("/etc/localtime", "/etc/timezone")
_EXPOSED_TCP_PORT = re.compile(r"(\d+)(?:-\d+)?(?:/tcp)?")
_FROM = re.compile(r"^\s*FROM\s+(?:--\S+\s+)*(\S+)", re.MULTILINE | re.IGNORECASE)
_LARGEST_DOCKERFILE = 10 << 20


@dataclass(frozen=True)
class Mount:
    type: str
    source: str
    """Empty for a volume that has no name."""
    target: str

    @property
    def is_copied(self) -> bool:
        """Whether it is a bind mount that gets a copy of its source. The host's time zone is left out."""
        return self.type == "bind" and self.source not in _TIME_ZONE_FILES


def _with_values(values: Mapping[str, Any] | None) -> dict[str, str]:
    """Leave out each variable that has only a name, as nothing has given it a value."""
    return {name: str(value) for name, value in (values or {}).items() if value is not None}


class Definition:
    """What a file says of one service. `keys` are its keys as Compose prints them."""

    def __init__(self, file: Rendered, name: str) -> None:
        self.file = file
        self.name = name
        self.keys = file.services[name]
        self.build: Mapping[str, Any] = self.keys.get("build") or {}
        self.env = _with_values(self.keys.get("environment"))
        self.profiles = set(self.keys.get("profiles") or [])
        self._mounts = [
            Mount(entry["type"], entry.get("source", ""), posixpath.normpath(entry["target"]))
            for entry in self.keys.get("volumes", [])
        ]

    def error(self, problem: str) -> WorldUsageError:
        return self.file.error(self.name, problem)

    @property
    def names(self) -> list[str]:
        """Every name by which another service may look for it."""
        names = [self.name, self.keys.get("container_name"), self.keys.get("hostname")]
        for network in self.keys.get("networks", {}).values():
            if network:
                names += network.get("aliases", [])
        for other in self.file.services.values():
            for link in other.get("links", []):
                service, _, alias = link.partition(":")
                if service == self.name:
                    names.append(alias)
        return [name for name in names if name]

    @property
    def needs(self) -> dict[str, str]:
        """The services that it depends on, each with the condition to wait for. Compose adds its `links` to them."""
        return {name: dependency["condition"] for name, dependency in self.keys.get("depends_on", {}).items()}

    @property
    def ports(self) -> list[int]:
        """Its own TCP ports. Those that the file publishes on the host are never used."""
        ports = [entry["target"] for entry in self.keys.get("ports", []) if entry.get("protocol", "tcp") == "tcp"]
        for entry in self.keys.get("expose", []):
            exposed = _EXPOSED_TCP_PORT.fullmatch(entry)
            if exposed:
                ports.append(int(exposed[1]))
        return list(dict.fromkeys(ports))

    @property
    def health_test(self) -> list[str] | None:
        check = self.keys.get("healthcheck") or {}
        if check.get("disable"):
            return ["NONE"]
        return check.get("test")

    def database_server(self) -> DatabaseServer | None:
        """Return the database server that it runs, going by its image or by the last `FROM` of its Dockerfile."""
        if not self.build:
            return server_in(self.keys.get("image", ""))
        with suppress(InputError, WorldError):  # The cause is given later, if the service is one to be started.
            bases = _FROM.findall(skim_text(self._dockerfile(), _LARGEST_DOCKERFILE))
            if bases:
                return server_in(bases[-1])
        return None

    def refuse_dangers(self) -> None:
        """Raise an error that names everything through which the service would reach the host."""
        dangers = list(self._dangers())
        if dangers:
            raise self.error(
                f"asks for {' and '.join(dangers)}, which orch refuses. Remove that, or name a file without it:  "
                "compose: {service: NAME, file: PATH}"
            )

    def _dangers(self) -> Iterator[str]:
        for key, danger in _REFUSED_KEYS.items():
            if self.keys.get(key):
                yield f"{danger} ({key})"
        for key, danger in _NAMESPACE_KEYS.items():
            if self.keys.get(key) == "host":
                yield f"{danger} ({key}: host)"
        if self.keys.get("deploy", {}).get("resources", {}).get("reservations", {}).get("devices"):
            yield "devices (deploy.resources)"
        if self.build.get("network") == "host":
            yield "host networking (build.network: host)"
        if self.build.get("privileged"):
            yield "privileged mode (build.privileged)"
        for mount in self._mounts:
            if _ENGINE_SOCKET.search(mount.source):
                yield f"the Docker socket ({mount.source})"
            elif mount.is_copied and not Path(mount.source).resolve().is_relative_to(self.file.root):
                yield f"a path outside the repo ({self._as_written(mount.source)})"

    def _as_written(self, path: str) -> str:
        """Turn a path that Compose resolved beside the copy of the repo back into what the user wrote."""
        outside = self.file.root.parent
        return path.replace(f"{outside}/home", "~").replace(str(outside), "..")

    def _existing_in_repo(self, path: str | Path, what: str) -> Path:
        resolved = Path(path).resolve()
        if resolved.is_relative_to(self.file.root):
            if resolved.exists():
                return resolved
            path = resolved.relative_to(self.file.root)
        raise self.error(
            f"has the {what} {self._as_written(str(path))}, which is not in the agent's copy of the repo. "
            "Give a path in the repo that runtime.exclude does not cover."
        )

    def _dockerfile(self) -> Path:
        context = self._existing_in_repo(self.build["context"], "build context")
        if self.build.get("dockerfile_inline"):
            path = self.file.root.parent / f"{self.name}.Dockerfile"
            path.write_text(self.build["dockerfile_inline"], "utf-8")
            return path
        return self._existing_in_repo(context / self.build.get("dockerfile", "Dockerfile"), "Dockerfile")

    def image(self, host: Host) -> str:
        """Return the image to run, after building or fetching it."""
        if self.build:
            args = _with_values(self.build.get("args"))
            shown = f"the service {self.name} of {self.file.shown}"
            return host.build(Path(self.build["context"]), self._dockerfile(), args, self.build.get("target"), shown)
        # Another service may build the image that this one names.
        for name, keys in self.file.services.items():
            if keys.get("image") == self.keys["image"] and keys.get("build"):
                return Definition(self.file, name).image(host)
        return host.image(self.keys["image"])

    def launch(self, image: str, env: Mapping[str, str], repo: Path) -> Launch:
        """Return how to run the service. `repo` is the user's checkout."""
        volumes = {}
        scratch = [entry.partition(":")[0] for entry in self.keys.get("tmpfs", [])]
        for mount in self._mounts:
            if mount.type == "volume":
                volumes[mount.target] = mount.source or f"{self.name}:{mount.target}"
            elif mount.type == "tmpfs":
                scratch.append(mount.target)
        return Launch(
            image,
            env,
            self.keys.get("entrypoint"),
            self.keys.get("command"),
            self.keys.get("user"),
            self.keys.get("working_dir"),
            self._copies(repo),
            volumes,
            scratch,
        )

    def _copies(self, repo: Path) -> dict[str, Path]:
        """Return what to copy into the container, by its path there: bind mounts, secrets and configs."""
        copies = {}
        for mount in self._mounts:
            if mount.is_copied:
                copies[mount.target] = self._bind_source(mount, repo)
        for section, folder in (("secrets", "/run/secrets"), ("configs", "/")):
            for entry in self.keys.get(section, []):
                target = posixpath.join(folder, entry.get("target") or entry["source"])
                copies[target] = self._secret_or_config(section, entry["source"])
        return copies

    def _bind_source(self, mount: Mount, repo: Path) -> Path:
        """Return a mount's source, or an empty file or folder if the copy of the repo lacks it."""
        source = Path(mount.source).resolve()
        if source.exists():
            return source
        # It is made beside the copy, since the files of the copy decide whether an image is built again.
        relative = source.relative_to(self.file.root)
        empty = self.file.root.parent / "empty" / relative
        if (repo / relative).is_file():
            empty.parent.mkdir(parents=True, exist_ok=True)
            empty.touch()
        else:
            empty.mkdir(parents=True, exist_ok=True)
        return empty

    def _secret_or_config(self, section: str, name: str) -> Path:
        """Return its file in the copy of the repo, or else a file that has its inline `content`, if any."""
        declared = self.file.document[section][name]
        if declared.get("file"):
            path = Path(declared["file"]).resolve()
            if path.is_relative_to(self.file.root) and path.is_file():
                return path
        path = self.file.root.parent / f"{section}-{name}"
        if not path.exists():
            path.write_text(declared.get("content", ""), "utf-8")
        return path
