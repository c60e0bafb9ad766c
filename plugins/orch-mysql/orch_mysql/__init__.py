"""The `mysql` kind.

Each sandbox has a server. A baseline is a file of statements, from which each server makes a template database. A
lease is a copy of that with a user of its own, reached through a gateway that lets the agent nowhere else.

This module loads with every command, so the driver is imported only once a contract has such a world.
"""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.plugin import Address, Kind, Options, Runtime, Sample, Store, WorldUsageError, hookimpl

if TYPE_CHECKING:
    from .pool import ServerPool

_SAMPLE = """\
CREATE TABLE books (id INT AUTO_INCREMENT PRIMARY KEY, title VARCHAR(80) NOT NULL, details JSON, cover BLOB);
CREATE TABLE visits (note TEXT);
INSERT INTO books (title, details, cover) VALUES ('Tides', '{"pages": 90}', x'ff00'), ('Moss', NULL, NULL);
INSERT INTO visits VALUES ('quiet'), ('quiet');
"""


class MySQLOptions(Options):
    image: str | None = None
    """The server's image. Only the Docker sandbox uses it; without one, the installed server runs."""
    listen: Address | None = None
    """A hard-coded address, such as localhost:3306, at which to answer too, for any user, password and database."""


class MySQL(Kind[MySQLOptions]):
    """A MySQL or MariaDB database."""

    id = "mysql"
    backslash_escapes = True
    options_model = MySQLOptions
    placeholders = ("url", "host", "port", "user", "password", "database")

    @classmethod
    def images(cls, options: MySQLOptions) -> list[str]:
        return [options.image] if options.image else []

    @classmethod
    def addresses(cls, options: MySQLOptions) -> list[Address]:
        return [options.listen] if options.listen else []

    @classmethod
    def samples(cls) -> list[Sample]:
        return [Sample({"build": [{"file": "seed.sql"}]}, {"seed.sql": _SAMPLE})]

    @classmethod
    def diagnose(cls) -> str:
        from .server import describe_installed

        return describe_installed()

    @property
    def _image(self) -> str | None:
        return self.options.image if self.host.sandbox == "docker" else None

    @cached_property
    def _servers(self) -> "ServerPool":
        from .pool import ServerPool

        return self.host.keep(("mysql", self._image), lambda: ServerPool(self.host, self._image))

    def clock_obstacle(self) -> str:
        with self._servers.lend() as templates:
            return (
                "" if templates.supervisor.running().follows_clock() else "its server did not load orch's clock library"
            )

    def fingerprint(self) -> str:
        return self._image or self.diagnose()

    def revive(self, baseline: Path) -> bool:
        with suppress(WorldUsageError), self._servers.lend() as templates:
            templates.of(baseline)
            return True
        return False

    def open(self, runtime: Runtime, baseline: Path | None) -> Store:
        from .database import Database
        from .store import MySQLStore

        templates = runtime.keep("server", self._servers.lend)
        template = templates.of(baseline) if baseline else None
        server = template.server if template else templates.supervisor.running()
        runtime.follow_clock(server.process.set_clock)
        database = template.clone() if template else Database(server)
        return MySQLStore(database, template, runtime, self.options.listen)


@hookimpl
def orch_kinds() -> list[type[MySQL]]:
    return [MySQL]
