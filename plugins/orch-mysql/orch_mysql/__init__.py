"""The `mysql` kind.

One server serves a whole run. A baseline is a file of statements, from which each run makes a template database. A
lease is a copy of that with a user of its own, reached through a gateway that lets the agent nowhere else.

This module loads with every command, so the driver is imported only once a contract has such a world.
"""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.plugin import Address, Kind, Options, Runtime, Sample, Store, WorldUsageError, hookimpl

if TYPE_CHECKING:
    from .template import Templates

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
    def _templates(self) -> "Templates":
        from .server import Supervisor
        from .template import Templates

        return Templates(self.host.keep(("mysql", self._image), lambda: Supervisor(self.host, self._image)))

    def fingerprint(self) -> str:
        return self._image or self.diagnose()

    def revive(self, baseline: Path) -> bool:
        with suppress(WorldUsageError):
            self._templates.of(baseline)
            return True
        return False

    def open(self, runtime: Runtime, baseline: Path | None) -> Store:
        from .database import Database
        from .store import MySQLStore

        template = self._templates.of(baseline) if baseline else None
        database = template.clone() if template else Database(self._templates.supervisor.running())
        return MySQLStore(database, template, runtime, self.options.listen)


@hookimpl
def orch_kinds() -> list[type[MySQL]]:
    return [MySQL]
