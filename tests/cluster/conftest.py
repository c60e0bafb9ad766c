"""A real scheduler and real workers, each a process of its own on loopback."""

import importlib.util
import os
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from support import require, wait_until

QUIET = {"DASK_LOGGING__DISTRIBUTED": "warning"}
SCHEDULER = """
import asyncio, distributed
async def main():
    async with distributed.Scheduler(host="127.0.0.1", port=0, dashboard_address="127.0.0.1:0", dashboard=False) as one:
        print(one.address, flush=True)
        await one.finished()
asyncio.run(main())
"""
WORKER = """
import asyncio, distributed, sys
async def main():
    quiet = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    async with distributed.Worker(sys.argv[1], host="127.0.0.1", nthreads=2, **quiet) as one:
        print(one.address, flush=True)
        await one.finished()
asyncio.run(main())
"""


class Node:
    def __init__(self, folder, source, *args, **env):
        self.folder = folder
        folder.mkdir()
        own = {"TMPDIR": str(folder), "ORCH_CACHE_DIR": str(folder / "cache")}
        self.process = subprocess.Popen(
            [sys.executable, "-c", source, *args],
            cwd=folder,
            env=os.environ | own | QUIET | env,
            stdout=subprocess.PIPE,
        )
        self._address = None

    @property
    def address(self):
        self._address = self._address or self.process.stdout.readline().decode().strip()
        assert self._address, "it did not start"
        return self._address

    def leftovers(self):
        return [*self.folder.glob("orch*"), *self.folder.glob("cache/*/*")]

    def close(self):
        with self.process:
            self.process.kill()


class Cluster:
    def __init__(self, folder):
        require(importlib.util.find_spec("distributed"), "the dask extra")
        self._folder, self._stack, self.workers = folder, ExitStack(), []
        self.scheduler = self._stack.enter_context(closing(Node(folder / "scheduler", SCHEDULER)))
        self.address = self.scheduler.address

    def add(self, *environments):
        """One worker for each. They have joined when this returns."""
        for env in environments:
            node = Node(self._folder / f"w{len(self.workers)}", WORKER, self.address, **env)
            self.workers.append(self._stack.enter_context(closing(node)))
        return [one for one in self.workers[-len(environments) :] if one.address]

    def leftovers(self):
        return [path for worker in self.workers for path in worker.leftovers()]

    def becomes_clean(self):
        return wait_until(lambda: not self.leftovers())

    def close(self):
        self._stack.close()


@pytest.fixture
def cluster(tmp_path_factory):
    """With no workers yet."""
    with closing(Cluster(tmp_path_factory.mktemp("c"))) as one:
        yield one


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """With one worker, which has a key of its own."""
    with closing(Cluster(tmp_path_factory.mktemp("c"))) as one:
        one.add({"DESK_KEY": "the-workers-own-key"})
        yield one
