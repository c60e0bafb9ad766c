"""One service of a rendered file. Compose 1 and its successors print most keys in different forms."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orchestrator.plugin import Host, Launch, WorldUsageError

from .rendering import Rendered

_REFUSED = {
    "privileged": "privileged mode",
    "cap_add": "added capabilities",
    "devices": "devices",
    "device_cgroup_rules": "devices",
    "gpus": "devices",
    "use_api_socket": "the Docker socket",
    "volumes_from": "another container's volumes",
    "provider": "a program on the host",
}
_NAMESPACES = {
    "network_mode": "host networking",
    "pid": "the host's processes",
    "ipc": "the host's shared memory",
    "uts": "the host's name",
    "userns_mode": "the host's users",
    "cgroup": "the host's control groups",
}
_SOCKET = re.compile(r"(docker|podman|containerd)\.sock$|docker_engine$")
_CLOCK = ("/etc/localtime", "/etc/timezone")


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) else list(value or [])


def _words(value: Any) -> list[str] | None:
    return None if value is None else shlex.split(value) if isinstance(value, str) else list(map(str, value))


def _given(values: Mapping[str, Any] | None) -> dict[str, str]:
    return {name: str(value) for name, value in (values or {}).items() if value is not None}


class Definition:
    def __init__(self, file: Rendered, name: str) -> None:
        self.file, self.name = file, name
        self.keys = file.services[name]
        build = self.keys.get("build") or {}
        self.build: Mapping[str, Any] = {"context": build} if isinstance(build, str) else build
        self.env = _given(self.keys.get("environment"))
        self.profiles = set(self.keys.get("profiles") or [])

    def error(self, problem: str) -> WorldUsageError:
        return self.file.error(self.name, problem)

    @property
    def names(self) -> list[str]:
        """Every name by which another service may look for it."""
        networks = self.keys.get("networks")
        settings = networks.values() if isinstance(networks, dict) else []
        aliases = [alias for one in settings for alias in (one or {}).get("aliases", [])]
        links = [link.partition(":") for other in self.file.services.values() for link in other.get("links", [])]
        aliases += [alias for service, _, alias in links if service == self.name]
        return list(filter(None, [self.name, self.keys.get("container_name"), self.keys.get("hostname"), *aliases]))

    @property
    def needs(self) -> dict[str, str]:
        """The services that it depends on, each with the condition to wait for."""
        needs = {link.partition(":")[0]: "service_started" for link in self.keys.get("links", [])}
        return needs | {name: how["condition"] for name, how in (self.keys.get("depends_on") or {}).items()}

    @property
    def ports(self) -> list[int]:
        """Its own TCP ports. Those that the file publishes on the host are never used."""
        entries = [*self.keys.get("ports", []), *self.keys.get("expose", [])]
        texts = [f"{e['target']}/{e.get('protocol') or 'tcp'}" if isinstance(e, dict) else str(e) for e in entries]
        found = [re.fullmatch(r"(\d+)(?:-\d+)?(?:/tcp)?", text.rpartition(":")[2]) for text in texts]
        return list(dict.fromkeys(int(match[1]) for match in found if match))

    @property
    def health_test(self) -> list[str] | None:
        check = self.keys.get("healthcheck") or {}
        test = ["NONE"] if check.get("disable") else check.get("test")
        return ["CMD-SHELL", test] if isinstance(test, str) else test

    def _mounts(self) -> Iterator[tuple[str, str, str]]:
        """Each one's type, source and target."""
        for entry in self.keys.get("volumes", []):
            if isinstance(entry, dict):
                yield entry.get("type", "volume"), entry.get("source") or "", posixpath.normpath(entry["target"])
            else:
                source, target = entry.split(":")[:2] if ":" in entry else ("", entry)
                yield "bind" if source.startswith("/") else "volume", source, posixpath.normpath(target)

    def _dangers(self) -> Iterator[str]:
        yield from (f"{what} ({key})" for key, what in _REFUSED.items() if self.keys.get(key))
        yield from (f"{what} ({key}: host)" for key, what in _NAMESPACES.items() if self.keys.get(key) == "host")
        if self.keys.get("deploy", {}).get("resources", {}).get("reservations", {}).get("devices"):
            yield "devices (deploy.resources)"
        if self.build.get("network") == "host":
            yield "host networking (build.network: host)"
        if self.build.get("privileged"):
            yield "privileged mode (build.privileged)"
        for kind, source, _ in self._mounts():
            if _SOCKET.search(source):
                yield f"the Docker socket ({source})"
            elif kind == "bind" and source not in _CLOCK and not Path(source).resolve().is_relative_to(self.file.root):
                yield f"a path outside the repo ({self._as_written(source)})"

    def refuse_dangers(self) -> None:
        if dangers := list(self._dangers()):
            raise self.error(
                f"asks for {' and '.join(dangers)}, which orch refuses. Remove that, or name a file without it:  "
                "compose: {service: NAME, file: PATH}"
            )

    def _as_written(self, path: str) -> str:
        return path.replace(f"{self.file.root.parent}/home", "~").replace(str(self.file.root.parent), "..")

    def _inside(self, path: str | Path, what: str) -> Path:
        found = Path(path).resolve()
        if not (found.is_relative_to(self.file.root) and found.exists()):
            shown = found.relative_to(self.file.root) if found.is_relative_to(self.file.root) else path
            raise self.error(
                f"has the {what} {self._as_written(str(shown))}, which is not in the agent's copy of the repo. "
                "Give a path in the repo that runtime.exclude does not cover."
            )
        return found

    def dockerfile(self) -> Path:
        context = self._inside(self.build["context"], "build context")
        if inline := self.build.get("dockerfile_inline"):
            (path := self.file.root.parent / f"{self.name}.Dockerfile").write_text(inline, "utf-8")
            return path
        return self._inside(context / self.build.get("dockerfile", "Dockerfile"), "Dockerfile")

    def image(self, host: Host) -> str:
        if not self.build:
            name = self.keys["image"]
            builders = [other for other, keys in self.file.services.items() if keys.get("image") == name]
            builder = next((other for other in builders if self.file.services[other].get("build")), None)
            return Definition(self.file, builder).image(host) if builder else host.image(name)
        # Compose 1 prints an argument that has no value as an empty one, which would hide the Dockerfile's default.
        args = {name: value for name, value in _given(self.build.get("args")).items() if value}
        shown = f"the service {self.name} of {self.file.shown}"
        return host.build(Path(self.build["context"]), self.dockerfile(), args, self.build.get("target"), shown)

    def _copies(self, repo: Path) -> Iterator[tuple[str, Path]]:
        for kind, source, target in self._mounts():
            if kind == "bind" and source not in _CLOCK:
                path = Path(source).resolve()
                yield target, self._or_empty(path, (repo / path.relative_to(self.file.root)).is_file())
        for section, folder in (("secrets", "/run/secrets"), ("configs", "/")):
            for entry in self.keys.get(section, []):
                used = entry if isinstance(entry, dict) else {"source": entry}
                declared = self.file.document[section][used["source"]]
                path = Path(declared.get("file") or "/").resolve()
                if not (path.is_relative_to(self.file.root) and path.is_file()):
                    path = self.file.root.parent / f"{section}-{used['source']}"
                    if not path.exists():
                        path.write_text(declared.get("content", ""), "utf-8")
                yield posixpath.join(folder, used.get("target") or used["source"]), path

    def _or_empty(self, path: Path, is_file: bool) -> Path:
        """What stands for a source that the copy lacks is made beside the copy, whose files key the images."""
        if path.exists():
            return path
        empty = self.file.root.parent / "empty" / path.relative_to(self.file.root)
        (empty.parent if is_file else empty).mkdir(parents=True, exist_ok=True)
        empty.touch()
        return empty

    def launch(self, image: str, env: Mapping[str, str], repo: Path) -> Launch:
        mounts = list(self._mounts())
        scratch = [entry.partition(":")[0] for entry in _listed(self.keys.get("tmpfs"))]
        return Launch(
            image,
            env,
            _words(self.keys.get("entrypoint")),
            _words(self.keys.get("command")),
            str(self.keys["user"]) if "user" in self.keys else None,
            self.keys.get("working_dir"),
            dict(self._copies(repo)),
            {target: source or f"{self.name}:{target}" for kind, source, target in mounts if kind == "volume"},
            [*scratch, *(target for kind, _, target in mounts if kind == "tmpfs")],
        )
