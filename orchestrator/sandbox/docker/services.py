"""What the repo's own services need of an engine, in any sandbox: their images, and an annex to run in."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from orchestrator.errors import BuildError, InputError

from ..channel import Channel
from ..disk import file_digest, fingerprint, locked, user_cache
from ..janitor import Janitor
from ..link import Link
from ..needs import Needs
from .annex import Annex
from .building import build, named_bases, read_build_file
from .engine import LABELS, Engine, find_engine
from .inspection import inspect_image
from .pulling import image_id, obtain, python_image
from .sandbox import Docker, resource_limits

# Above the ports that a sandbox hands out, which the annex has to be able to listen on too.
_OUTGOING_PORTS = {"net.ipv4.ip_local_port_range": "61000 65535"}


def _contents(folder: Path) -> list[tuple[str, int, str]]:
    """List the name, mode and content of everything in a build's context, for the image's cache key."""
    return [(str(path.relative_to(folder)), path.lstat().st_mode, _content(path)) for path in sorted(folder.rglob("*"))]


def _content(path: Path) -> str:
    if path.is_symlink():
        return os.readlink(path)
    if path.is_file():
        return file_digest(path)
    return ""


class Services:
    """Provides images and annexes. It looks for an engine only when one of them is first needed."""

    def __init__(self, needs: Needs, janitor: Janitor, announce: Callable[[str], None]) -> None:
        self._needs = needs
        self._janitor = janitor
        self._announce = announce

    @cached_property
    def _engine(self) -> Engine:
        return find_engine()

    def image(self, name: str) -> str:
        """Pull an image unless it is here, and return its name."""
        obtain(self._engine, name, self._announce)
        return name

    def build(self, context: Path, dockerfile: Path, args: Mapping[str, str], target: str | None, shown: str) -> str:
        """Build a service's image unless it is cached, and return its tag. `shown` is how messages name it."""
        try:
            return self._build(context, read_build_file(dockerfile, context), args, target, shown)
        except InputError as error:
            raise InputError(f"{shown}: {error}") from None

    def _build(self, context: Path, text: str, args: Mapping[str, str], target: str | None, shown: str) -> str:
        bases = [image_id(self._engine, self.image(name)) for name in named_bases(text, args)]
        key = fingerprint(text, sorted(args.items()), target, bases, _contents(context))
        tag = f"orch-service:{key}"
        with locked(user_cache() / "images" / f"{key}.lock"):
            if not image_id(self._engine, tag):
                self._announce(f"building {shown}")
                options = {"tag": tag, "buildargs": dict(args), "labels": LABELS, "target": target}
                problem = build(self._engine, context, text, **options)
                if problem:
                    raise BuildError(
                        f"{shown} did not build: {problem}\n"
                        "  To use BuildKit, or files that the agent's copy leaves out, build it yourself and give "
                        "the service an `image` in place of `build`."
                    )
        return tag

    @contextmanager
    def launch(self, names: Sequence[str]) -> Iterator[tuple[Link, str]]:
        """Start an annex's own container, in which these host names lead to loopback. Yield its link and its name."""
        python = self.image(python_image(None))
        image = inspect_image(self._engine, self._janitor, python, f"the image {python}")
        addresses = [*self._needs.addresses, *(f"{name}:0" for name in names)]
        needs = replace(self._needs, dependencies=None, image=None, dockerfile=None, addresses=addresses)
        with Docker(self._engine, image, needs, self._janitor, _OUTGOING_PORTS).launch() as launched:
            yield Link(launched), launched.container

    def annex(self, link: Link, container: str, routes: Mapping[int, Callable[[Channel], None]]) -> Annex:
        """Begin one lease's use of a container that `launch` started."""
        settings = {**resource_limits(self._engine, self._needs.resources), "network_mode": f"container:{container}"}
        return Annex(link, self._engine, self._janitor, settings, routes)
