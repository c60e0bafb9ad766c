"""Recognises the database engines in a file. orch never starts one from there, as it could not grade or reset it."""

import re
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.plugin import InputError, WorldError, read_text

from .definition import Definition


@dataclass(frozen=True)
class Engine:
    kind: str
    images: str
    port: int


_ENGINES = (
    Engine("postgres", "postgres|postgresql|postgis|pgvector|timescaledb|paradedb", 5432),
    Engine("mysql", "mysql|mariadb|percona", 3306),
    Engine("redis", "redis|valkey|keydb|dragonfly", 6379),
    Engine("mongodb", "mongo|mongodb", 27017),
    Engine("mssql", "mssql|azure-sql-edge", 1433),
    Engine("oracle", "oracle-xe|oracle-free", 1521),
    Engine("cockroachdb", "cockroach", 26257),
    Engine("cassandra", "cassandra|scylla", 9042),
    Engine("clickhouse", "clickhouse", 8123),
    Engine("couchdb", "couchdb", 5984),
    Engine("dynamodb", "dynamodb", 8000),
    Engine("elasticsearch", "elasticsearch|opensearch", 9200),
    Engine("influxdb", "influxdb", 8086),
    Engine("neo4j", "neo4j", 7687),
    Engine("qdrant", "qdrant", 6333),
    Engine("weaviate", "weaviate", 8080),
)
# The servers' own editions, and not mongo-express, redis-commander or postgres-exporter.
_EDITION = r"(?:-(?:server|stack|community|enterprise|local|alpine|ha|repmgr|cluster|[\d.]+))*"
_LARGEST_DOCKERFILE = 10 << 20


def _image(service: Definition) -> str:
    if not service.build:
        return str(service.keys.get("image", ""))
    with suppress(InputError, WorldError):  # the cause is given later, if the service is one to be started
        text = read_text(service.dockerfile(), _LARGEST_DOCKERFILE)
        return str(["", *re.findall(r"^\s*FROM\s+(?:--\S+\s+)*(\S+)", text, re.MULTILINE | re.IGNORECASE)][-1])
    return ""


def engine_of(service: Definition) -> Engine | None:
    path = re.sub(r"(:[^/@]*)?(@.*)?$", "", _image(service)).removesuffix("/server")
    name = path.rpartition("/")[2]
    return next((one for one in _ENGINES if re.fullmatch(rf"(?:\w+-)?(?:{one.images}){_EDITION}", name)), None)
