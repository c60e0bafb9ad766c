"""Recognise a database server by the name of its image, for discovery and for the Compose services of a world."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class DatabaseServer:
    kind: str
    """The kind of world that would stand for it, whether or not that is installed."""
    image_names: tuple[str, ...]
    port: int
    """The port at which it listens by default."""


SERVERS = (
    DatabaseServer("postgres", ("postgres", "postgresql", "postgis", "pgvector", "timescaledb", "paradedb"), 5432),
    DatabaseServer("mysql", ("mysql", "mariadb", "percona"), 3306),
    DatabaseServer("redis", ("redis", "valkey", "keydb", "dragonfly"), 6379),
    DatabaseServer("mongodb", ("mongo", "mongodb", "percona-server-mongodb"), 27017),
    DatabaseServer("mssql", ("mssql", "azure-sql-edge"), 1433),
    DatabaseServer("oracle", ("oracle-xe", "oracle-free"), 1521),
    DatabaseServer("cockroachdb", ("cockroach",), 26257),
    DatabaseServer("cassandra", ("cassandra", "scylla"), 9042),
    DatabaseServer("clickhouse", ("clickhouse",), 8123),
    DatabaseServer("couchdb", ("couchdb",), 5984),
    DatabaseServer("dynamodb", ("dynamodb",), 8000),
    DatabaseServer("elasticsearch", ("elasticsearch", "opensearch"), 9200),
    DatabaseServer("influxdb", ("influxdb",), 8086),
    DatabaseServer("neo4j", ("neo4j",), 7687),
    DatabaseServer("qdrant", ("qdrant",), 6333),
    DatabaseServer("weaviate", ("weaviate",), 8080),
)
# Only these words may follow a server's name, which rules out mongo-express, redis-commander and postgres-exporter.
_EDITION = (
    r"(?:-(?:server|stack|community|enterprise|local|alpine|ha|repmgr|cluster|galera|atlas|linux|postgis|pgvector"
    r"|[\d.]+))*"
)


def _bare_name(image: str) -> str:
    """Return `mssql` for `registry.test:5000/mssql/server:2022@sha256:…`."""
    repository = re.sub(r":[^/]*$", "", image.partition("@")[0])
    return repository.removesuffix("/server").rpartition("/")[2]


def server_in(image: str) -> DatabaseServer | None:
    """Return the database server that an image runs, or None for any other image."""
    name = _bare_name(image)
    for server in SERVERS:
        names = "|".join(server.image_names)
        if re.fullmatch(rf"(?:\w+-)?(?:{names}){_EDITION}", name):
            return server
    return None


def default_port(kind: str) -> int | None:
    """Return the port at which the server for a kind of world listens by default."""
    for server in SERVERS:
        if server.kind == kind:
            return server.port
    return None
