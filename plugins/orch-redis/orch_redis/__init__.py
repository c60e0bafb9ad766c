"""The `redis` kind.

Each sandbox has a server of its own, which is wiped and filled from the baseline for every lease.

This module loads with every command, so the driver is imported only once a contract has such a world.
"""

from pathlib import Path

from orchestrator.plugin import Address, Kind, Runtime, Sample, Store, hookimpl

from .options import RedisOptions

_SAMPLE = """\
HSET book:1 title Tides copies 2
HSET book:2 title Moss copies 1
SET visits 7 EX 3600
RPUSH returns book:1 book:2
SADD genres sea plants
ZADD ratings 4.5 book:1
XADD events 1-1 what opened
SELECT 3
SET cover:1 "\\xff\\x00"
"""


class Redis(Kind[RedisOptions]):
    """A Redis server."""

    id = "redis"
    options_model = RedisOptions
    placeholders = ("url", "host", "port", "user", "password", "database")

    @classmethod
    def images(cls, options: RedisOptions) -> list[str]:
        return [options.image] if options.image else []

    @classmethod
    def addresses(cls, options: RedisOptions) -> list[Address]:
        return [options.listen] if options.listen else []

    @classmethod
    def samples(cls) -> list[Sample]:
        return [Sample({"build": [{"file": "seed.redis"}]}, {"seed.redis": _SAMPLE})]

    @classmethod
    def diagnose(cls) -> str:
        from .server import describe_installed

        return describe_installed()

    @property
    def _image(self) -> str | None:
        return self.options.image if self.host.sandbox == "docker" else None

    def fingerprint(self) -> str:
        return self._image or self.diagnose()

    def clock_obstacle(self) -> str:
        from .server import Supervisor

        with Supervisor(self.host, self._image) as supervisor:
            return "" if supervisor.wiped().follows_clock() else "its server did not load orch's clock library"

    def open(self, runtime: Runtime, baseline: Path | None) -> Store:
        from .server import Supervisor
        from .store import RedisStore

        supervisor = runtime.keep("server", lambda: Supervisor(self.host, self._image))
        return RedisStore(supervisor.wiped(), self.options, runtime, baseline)


@hookimpl
def orch_kinds() -> list[type[Redis]]:
    return [Redis]
