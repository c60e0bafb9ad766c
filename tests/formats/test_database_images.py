import pytest
from discovery_support import found

from orchestrator.formats.database_images import server_in

CACHE = """
    import os, redis
    from langchain_core.tools import tool

    @tool
    def remember(text: str):
        redis.Redis.from_url(os.environ["REDIS_URL"]).set("note", text)
"""


@pytest.mark.parametrize(
    ("image", "kind"),
    [
        ("postgres", "postgres"),
        ("paradedb/paradedb:latest", "postgres"),
        ("timescale/timescaledb-ha:pg16", "postgres"),
        ("registry.test:5000/team/postgres:${TAG}@sha256:00", "postgres"),
        ("percona/percona-server:8.0", "mysql"),
        ("percona/percona-server-mongodb", "mongodb"),
        ("eqalpha/keydb", "redis"),
        ("redis/redis-stack-server", "redis"),
        ("registry.test/mssql/server:2022-latest", "mssql"),
        ("rediscommander/redis-commander", None),
        ("postgrest/postgrest", None),
        ("mongo-express", None),
        ("team/postgres-exporter", None),
        ("", None),
    ],
)
def test_a_server_is_known_by_its_image_and_its_clients_are_not(image, kind):
    server = server_in(image)
    assert (server.kind if server else None) == kind


def test_discovery_goes_by_the_same_table(repo):
    compose = "services:\n  ui:\n    image: rediscommander/redis-commander\n  cache:\n    image: eqalpha/keydb\n"
    draft = found(repo, {"app.py": CACHE, "compose.yaml": compose})
    (world,) = draft.get("worlds")
    assert draft.sources["worlds", world, "kind"].startswith("compose.yaml:4")
