"""A repository with its contract: the way in for Python programs, and what the commands are made of."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

from orchestrator.lease.lab import Lab
from orchestrator.plugin.errors import WorldUsageError
from orchestrator.plugin.world import World
from orchestrator.report.chorus import Chorus

from .workspace import Workspace


class Project:
    """A repository's worlds. Opening it builds the baseline if that is stale; it needs no gate.

    `sandbox` is as `--sandbox` takes it. Leases may nest, and may be taken from several threads.
    """

    def __init__(self, repo: str | os.PathLike[str] = ".", *, sandbox: str | None = None) -> None:
        self._workspace = Workspace(repo, sandbox)
        self._stack = ExitStack()
        self._lab: Lab | None = None

    def __enter__(self) -> Self:
        if self._lab:
            raise WorldUsageError("this project is already open")
        with ExitStack() as stack:
            self._lab = self._workspace.open(stack, Chorus())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._lab = None
        self._stack.close()

    @contextmanager
    def lease(self) -> Iterator[World]:
        """Fresh worlds, from the baseline. The handle is the first one's."""
        if not self._lab:
            raise WorldUsageError("open the project first:  with orchestrator.Project(repo) as project:")
        with self._lab.lease() as lease:
            yield lease.world
