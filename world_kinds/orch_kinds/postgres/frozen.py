"""A sealed template database, with all that is read from its catalog once for every lease."""

from dataclasses import dataclass
from typing import Any

from orchestrator.plugin import Table

from .cluster import literal
from .database import Database
from .definitions import Definition
from .schema import Relation
from .traces import Sequences

_LISTS = ("search_path", "temp_tablespaces")  # their stored form is already SQL
# Otherwise a scan of a large table starts where the last one stopped, which may have been in an earlier lease.
_ALWAYS = "synchronize_seqscans=off"


@dataclass(frozen=True)
class Frozen:
    database: Database
    settings: list[str]
    """What the build set on the database. A clone does not inherit it."""
    relations: dict[str, Relation]
    tables: dict[str, Table]
    arrays: list[tuple[Any, ...]]
    marks: dict[int, str]
    """The table of the canary's marks, in the form of `Relation.leaves`."""
    digest: str
    """The digest of the catalog. While a copy has the same digest, it has these `relations`."""
    sequences: Sequences | None
    """None if one cannot be read, and so no copy can be shown to be unchanged."""
    definitions: list[Definition]
    view_contents: dict[str, str]

    def clone(self) -> Database:
        clone = self.database.clone()
        statements = []
        for setting in (*self.settings, _ALWAYS):
            name, _, value = setting.partition("=")
            if name not in _LISTS:
                value = literal(value)
            statements.append(f"ALTER DATABASE {clone.name} SET {name} = {value}")
        # REFRESH … CONCURRENTLY makes a temporary table as the view's owner, which is the template's role.
        statements.append(f"GRANT TEMPORARY ON DATABASE {clone.name} TO {self.database.name}")
        with clone.server.admin() as admin:
            admin.execute("; ".join(statements))
        return clone
