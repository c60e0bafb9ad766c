"""The contract's `runtime`."""

import re
from datetime import date
from ipaddress import IPv6Address
from pathlib import PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from orchestrator.plugin.checks import Text

from .fields import Env, Names, Section
from .paths import DiskPath


def _inside_repo(path: str) -> str:
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError(f"{path} is outside the repo. Give a path relative to orch.yaml.")
    return path


RepoPath = Annotated[DiskPath, AfterValidator(_inside_repo)]

_HOST = re.compile(r"((?:\*\.)?[\w-]+(?:\.[\w-]+)*\.?|\[[0-9a-f:.]+\])(?::(\d{1,5}))?", re.ASCII)


def _is_host(text: str) -> bool:
    match = _HOST.fullmatch(text.lower())
    if not match:
        return False
    host, port = match.groups()
    if host.startswith("["):
        IPv6Address(host[1:-1])  # its ValueError says what is wrong with the address
    return port is None or 0 < int(port) < 65536


def _host_in_url(url: str) -> str:
    after_scheme = url.split("://", 1)[-1]
    authority = re.split(r"[/?#]", after_scheme)[0]
    return authority.rpartition("@")[2]


def _check_hosts(entries: list[str]) -> list[str]:
    for entry in entries:
        if _is_host(entry):
            continue
        host = _host_in_url(entry)
        is_address_range = "://" not in entry and re.search(r"/\d+$", entry)
        if not is_address_range and _is_host(host):
            # Only the host is repeated, as a URL may hold a password.
            raise ValueError(f"allow_hosts takes hosts, not URLs. Write {host}")
        raise ValueError(f'{entry} is not a host, a host:port or a "*.domain", such as api.example.com')
    return entries


class Runtime(Section):
    root: RepoPath = "."
    """The agent's working directory and import root."""
    install: RepoPath | None = None
    """requirements.txt, pyproject.toml or setup.py, from which an environment is built and cached."""
    python: Text | None = None
    """The Python version for `install`, such as "3.12"."""
    as_of: date | None = None
    """With `install`: versions that it leaves open are the newest that were out on this day."""
    interpreter: str | None = None
    """A Python that is ready, such as .venv/bin/python."""
    image: str | None = None
    """A Docker image with the agent's Python. With `install`, the one to install into."""
    dockerfile: RepoPath | None = None
    """The repo's own Dockerfile, from which the agent's image is built."""
    env: Env | None = None
    env_file: DiskPath | None = None
    """A file of NAME=value lines. `env` wins over it, and a world's variables win over both."""
    pass_env: Names = []
    """Variables that are real in trials, and a placeholder everywhere else."""
    allow_hosts: Annotated[Names, AfterValidator(_check_hosts)] = []
    """Hosts that the agent may reach in trials, through a proxy."""
    exclude: Names = []
    """More files to keep out of the agent's copy, as in .gitignore."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = [key for key in ("install", "interpreter", "image", "dockerfile") if getattr(self, key)]
        if len(given) > 1 and given != ["install", "image"]:
            raise ValueError(f"give {given[0]} or {given[1]}, not both")
        if self.python and not self.install:
            raise ValueError("python goes with install. For a Python that is ready, give interpreter.")
        if self.as_of and not self.install:
            raise ValueError("as_of goes with install, whose versions it dates")
        return self
