"""The `postgres` kind.

One server serves a whole run. A baseline is a template database, kept between runs as a dump. A lease is a clone of
it with a role of its own, reached through a gateway that lets the agent nowhere else.

This module loads with every command, so psycopg is imported only once a contract has such a world.
"""

import os
import re
from contextlib import nullcontext
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self
from weakref import WeakValueDictionary

from pydantic import field_validator, model_validator

from orchestrator.plugin import (
    Address,
    Duration,
    Kind,
    Options,
    Runtime,
    Sample,
    Store,
    WorldUnavailable,
    WorldUsageError,
    hookimpl,
)

from .includes import all_included

if TYPE_CHECKING:
    from .store import PostgresStore
    from .template import Template

DEFAULT_IMAGE = "postgres:17"


class PostgresOptions(Options):
    image: str | None = None
    """The server's image. Only the Docker sandbox uses it."""
    listen: Address | None = None
    """A hard-coded address, such as localhost:5432, at which to answer too, for any user, password and database."""
    reset: Literal["clone", "journal"] = "clone"
    """`journal` undoes a lease's writes where it can. It is quicker on a large world, but moves rows within a table."""
    replica_of: str | None = None
    """Another postgres world. This one is then a read-only streaming standby that shows its database."""
    lag: Duration | None = None
    """How long a replica waits before it shows a commit."""

    @field_validator("lag", mode="before")
    @classmethod
    def _zero_is_no_lag(cls, value: Any) -> Any:
        return None if re.fullmatch(r"0+(\.0+)?\s*(ms|s|m|h)?", str(value)) else value

    @model_validator(mode="after")
    def _fits_its_part(self) -> Self:
        if self.lag and not self.replica_of:
            raise ValueError("only a replica has a lag. Add `replica_of`, with the world that it follows")
        if self.image and self.replica_of:
            raise ValueError(f"a replica runs its primary's image. Give `image` to {self.replica_of}")
        if self.reset != "clone" and self.replica_of:
            raise ValueError(f"a replica is reset with its primary. Give `reset` to {self.replica_of}")
        return self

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
        return [] if options.replica_of or os.environ.get("ORCH_POSTGRES_URL") else [options.server_image]

    @classmethod
    def uses(cls, options: PostgresOptions) -> list[str]:
        return [options.replica_of] if options.replica_of else []

    @classmethod
    def addresses(cls, options: PostgresOptions) -> list[Address]:
        return [options.listen] if options.listen else []

    @classmethod
    def included_files(cls, file: Path) -> list[Path]:
        return all_included(file)

    @classmethod
    def samples(cls) -> list[Sample]:
        table = "CREATE TABLE notes (id serial PRIMARY KEY, body text)"
        build = [{"sql": table}, {"rows": {"notes": [{"body": "one"}, {"body": "two"}]}}]
        return [Sample({"build": build}), Sample({"build": build, "reset": "journal"})]

    @classmethod
    def diagnose(cls) -> str:
        _require_driver()
        from .cluster import describe_source

        return describe_source()

    @cached_property
    def _template(self) -> "Template":
        _require_driver()
        from .cluster import Cluster
        from .template import Template

        image = self.options.server_image
        key = image if self.host.sandbox == "docker" and self.images(self.options) else ""
        cluster = self.host.keep(("postgres", key), lambda: Cluster(self.host, key))
        return Template(cluster, undoes=self.options.reset == "journal")

    @cached_property
    def _primaries(self) -> "WeakValueDictionary[object, PostgresStore]":
        """The open stores of all postgres worlds, by database, among which a replica finds its lease's."""
        return self.host.keep("postgres stores", lambda: nullcontext(WeakValueDictionary()))

    def fingerprint(self) -> str:
        if self.options.replica_of and os.environ.get("ORCH_POSTGRES_URL"):
            raise WorldUnavailable(
                f"the world {self.name} is a replica, which needs a server of orch's own: a standby would copy all "
                "of the one in ORCH_POSTGRES_URL. Unset that variable, and install PostgreSQL or use --sandbox docker."
            )
        return "" if self.options.replica_of else self._template.cluster.identity()

    def clock_obstacle(self) -> str:
        if self.options.replica_of:
            return ""
        server = self._template.cluster.running()
        if server.follows_clock:
            return ""
        if server.private:
            return "its server did not load orch's clock library"
        return "the server in ORCH_POSTGRES_URL has no clock that orch can set, as the one in compose/postgres.yaml has"

    def revive(self, baseline: Path) -> bool:
        return bool(self.options.replica_of) or self._template.revive(baseline)

    def open(self, runtime: Runtime, baseline: Path | None) -> Store:
        _require_driver()
        from .store import open_store

        if self.options.replica_of:
            return self._open_replica(runtime, self.options.replica_of)
        store = open_store(self._template, runtime, baseline, self.options.listen)
        self._primaries[store.database.name] = store
        return store

    def _open_replica(self, runtime: Runtime, of: str) -> Store:
        from .replica import ReplicaStore
        from .standby import Standbys

        neighbour = runtime.neighbours()[of]
        primary = self._primaries.get(neighbour.placeholders.get("database"))
        # A replica has its primary's database, but another port.
        if primary is None or primary.placeholders != neighbour.placeholders:
            what = "a replica itself" if primary else f"of the kind {neighbour.kind}"
            raise WorldUsageError(
                f"the world {self.name} has `replica_of: {of}`, which is {what}. Name a postgres world with data."
            )
        standbys = self.host.keep("postgres standbys", Standbys)
        return ReplicaStore(primary, of, runtime.options().lag or 0.0, standbys, runtime, self.options.listen)


def _require_driver() -> None:
    if not (find_spec("psycopg") and find_spec("scramp")):
        raise WorldUnavailable("a postgres world needs psycopg. Install it with:  pip install 'orch-sandbox[postgres]'")


@hookimpl
def orch_kinds() -> list[type[Postgres]]:
    return [Postgres]
