"""What discovery knows of each database engine: the signs of it in a repo, and what its world needs.

A kind cannot be asked for this, as an engine has to be recognised even when no kind for it is installed.
"""

from dataclasses import dataclass

from orchestrator.formats.database_images import default_port


@dataclass(frozen=True)
class Engine:
    """A database engine."""

    kind: str
    connectors: str = ""
    """A pattern for the dotted names of the calls that connect to it."""
    schemes: tuple[str, ...] = ()
    """Words in the scheme of its URLs, or in the name of its Django backend."""
    plain_image: str = ""
    """The start of the name of an image that adds nothing to the default, if its kind takes an `image`."""
    dialect: str = ""
    """A pattern for SQL that only it takes."""
    drivers: tuple[tuple[str, str], ...] = ()
    """The packages that connect to it, each with the scheme under which SQLAlchemy uses that package."""
    async_scheme: str = ""
    is_file: bool = False
    has_schema: bool = True
    plugin: str = ""
    """The distribution that has its kind."""

    @property
    def port(self) -> int:
        return default_port(self.kind) or 0

    @property
    def is_sql_server(self) -> bool:
        """Whether a URL that SQLAlchemy is given may lead to its container."""
        return bool(self.drivers) and not self.is_file


ENGINES = (
    Engine(
        "postgres",
        connectors=r"(psycopg2?|asyncpg|pg8000|psycopg_pool)\b.*\.(connect|create_pool|\w*ConnectionPool)"
        r"|.*\.PostgresqlDatabase",
        schemes=("postgres", "postgis"),
        plain_image="postgres",
        dialect=r"\bSERIAL\b|TIMESTAMPTZ|JSONB|CREATE EXTENSION|AS IDENTITY|pg_catalog",
        drivers=tuple((name, f"postgresql+{name}") for name in ("psycopg2", "psycopg", "asyncpg", "pg8000")),
        async_scheme="postgresql+asyncpg",
    ),
    Engine(
        "mysql",
        connectors=r"(pymysql|MySQLdb|mysql\.connector|aiomysql|asyncmy|mariadb)\b.*\.(connect|create_pool)",
        schemes=("mysql", "mariadb"),
        dialect=r"AUTO_INCREMENT|ENGINE\s*=",
        drivers=(
            ("pymysql", "mysql+pymysql"),
            ("mysqlclient", "mysql+mysqldb"),
            ("mysql.connector.python", "mysql+mysqlconnector"),
            ("aiomysql", "mysql+aiomysql"),
        ),
        async_scheme="mysql+aiomysql",
        plugin="orch-mysql",
    ),
    Engine(
        "sqlite",
        connectors=r"(sqlite3|aiosqlite)\.(connect|Connection)|.*\.SqliteDatabase|sqlite_utils\.Database",
        schemes=("sqlite",),
        dialect=r"AUTOINCREMENT|\bPRAGMA\b",
        drivers=(("aiosqlite", "sqlite+aiosqlite"),),
        async_scheme="sqlite+aiosqlite",
        is_file=True,
    ),
    Engine(
        "redis",
        connectors=r"(redis|aioredis|valkey)\b.*\.((Strict)?Redis|Valkey|from_url)",
        schemes=("redis",),
        has_schema=False,
        plugin="orch-redis",
    ),
    Engine("mongodb", connectors=r"(pymongo|motor)\b.*Client", schemes=("mongodb",)),
    Engine("supabase", connectors=r"supabase\..*create_client"),
    Engine("duckdb", connectors=r"duckdb\.connect"),
    Engine("mssql"),
    Engine("neo4j", connectors=r"neo4j\..*driver"),
    Engine("firestore", connectors=r".*firestore\.([cC]lient|AsyncClient)"),
)


def engine_in(text: str) -> Engine | None:
    """Return the engine that a URL or the name of a Django backend stands for."""
    if "://" not in text and "backends" not in text:
        return None
    scheme = text.partition("://")[0].lower()
    for engine in ENGINES:
        if any(word in scheme for word in engine.schemes):
            return engine
    return None
