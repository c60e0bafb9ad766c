"""The `postgres` kind.

One server serves a whole run. A baseline is a template database, kept between runs as a dump. A lease is a clone of
it with a role of its own, reached through a gateway that lets the agent nowhere else.

This module loads with every command, so psycopg is imported only once a contract has such a world.
"""

import os
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.plugin import Address, Kind, Options, Runtime, Sample, Store, WorldUnavailable, hookimpl

if TYPE_CHECKING:
    from .template import Template

DEFAULT_IMAGE = "postgres:17"


class PostgresOptions(Options):
    image: str | None = None
    """The server's image. Only the Docker sandbox uses it."""
    listen: Address | None = None
    """A hard-coded address, such as localhost:5432, at which to answer too, for any user, password and database."""

    @property
    def server_image(self) -> str:
        return self.image or os.environ.get("ORCH_POSTGRES_IMAGE") or DEFAULT_IMAGE


class Postgres(Kind[PostgresOptions]):
    """A PostgreSQL database."""

    id = "postgres"
    options_model = PostgresOptions
    placeholders = ("url", "host", "port", "user", "password", "database")

    @classmethod
    def images(cls, options: PostgresOptions) -> list[str]:
        return [] if os.environ.get("ORCH_POSTGRES_URL") else [options.server_image]

    @classmethod
    def addresses(cls, options: PostgresOptions) -> list[Address]:
        return [options.listen] if options.listen else []

    @classmethod
    def samples(cls) -> list[Sample]:
        table = "CREATE TABLE notes (id serial PRIMARY KEY, body text)"
        return [Sample({"build": [{"sql": table}, {"rows": {"notes": [{"body": "one"}, {"body": "two"}]}}]})]

    @classmethod
    def diagnose(cls) -> str:
        _require_driver()
        from .servers import describe_source

        return describe_source()

    @cached_property
    def _template(self) -> "Template":
        _require_driver()
        from .cluster import Cluster
        from .template import Template

        image = self.options.server_image
        key = image if self.host.sandbox == "docker" and self.images(self.options) else ""
        return Template(self.host.keep(("postgres", key), lambda: Cluster(self.host, key)))

    def fingerprint(self) -> str:
        return self._template.cluster.identity()

    def revive(self, baseline: Path) -> bool:
        return self._template.revive(baseline)

    def open(self, runtime: Runtime, baseline: Path | None) -> Store:
        from .store import open_store

        return open_store(self._template, runtime, baseline, self.options.listen)


def _require_driver() -> None:
    if not (find_spec("psycopg") and find_spec("scramp")):
        raise WorldUnavailable("a postgres world needs psycopg. Install it with:  pip install 'orch-sandbox[postgres]'")


@hookimpl
def orch_kinds() -> list[type[Postgres]]:
    return [Postgres]
