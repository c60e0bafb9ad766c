import sqlite3

import pytest

STORE = 'import sqlite3\ndef connect():\n    return sqlite3.connect("shop.db")\n'
POSTGRES = 'import os, psycopg\ndef connect():\n    return psycopg.connect(os.environ["SHOP_URL"])\n'
TABLE, ROW = "CREATE TABLE orders (id INTEGER)", "INSERT INTO orders VALUES (1)"
MAKES = f'def init_db():\n    connect().execute("{TABLE}")\n'
MOUNTED = "services:\n  data: {image: 'postgres:16', volumes: ['./boot:/docker-entrypoint-initdb.d']}\n"
MANAGE = 'import os\nos.environ.setdefault("DJANGO_SETTINGS_MODULE", "store")\n'
MIGRATE = {"run": "python manage.py migrate --run-syncdb"}
CREATE_ALL = """
from sqlalchemy import MetaData, create_engine
engine = create_engine("sqlite:///shop.db")
def connect():
    return engine.connect()
def create_tables():
    MetaData().create_all(engine)
"""
LIFESPAN = """
from contextlib import asynccontextmanager
from fastapi import FastAPI
import store, tools
def open_pool(): ...
@asynccontextmanager
async def lifespan(app):
    open_pool()
    store.init_db()
    yield
app = FastAPI(lifespan=lifespan)
"""
SCRIPT = f'import store\nif __name__ == "__main__":\n    store.connect().executescript("{TABLE}; {ROW}")\n'

BUILDS = {
    "SQL files, the schema first": (
        {"store.py": STORE, "sql/a_rows.sql": ROW, "sql/b_tables.sql": TABLE, "sql/drop.sql": TABLE},
        [{"file": "sql/b_tables.sql"}, {"file": "sql/a_rows.sql"}],
    ),
    "each migration up, whatever its name holds": (
        {
            "store.py": STORE,
            "1_latest.sql": TABLE,
            "2_downloads.up.sql": TABLE,
            "2_downloads.down.sql": TABLE,
            "3_drop_note.sql": "ALTER TABLE orders DROP COLUMN note",
            "4_test_rows.sql": ROW,
        },
        [{"file": "1_latest.sql"}, {"file": "2_downloads.up.sql"}, {"file": "3_drop_note.sql"}],
    ),
    "a seed, though a trigger inserts": (
        {
            "store.py": f'{STORE}def seed():\n    connect().execute("{ROW}")\n',
            "tables.sql": f"{TABLE}; CREATE TRIGGER log AFTER DELETE ON orders BEGIN {ROW}; END;",
        },
        [{"file": "tables.sql"}, {"entry": "store:seed"}],
    ),
    "the files of its own dialect": (
        {"store.py": STORE, "one.sql": TABLE, "two.sql": "CREATE TABLE orders (id SERIAL)"},
        [{"file": "one.sql"}],
    ),
    "a container's init files": (
        {"store.py": POSTGRES, "compose.yaml": MOUNTED, "boot/2.sql": ROW, "boot/1.sql": TABLE, "other.sql": TABLE},
        [{"file": "boot/1.sql"}, {"file": "boot/2.sql"}],
    ),
    "Alembic": (
        {"store.py": STORE + MAKES, "alembic.ini": "", "migrations/versions/first.py": ""},
        [{"run": "python -m alembic upgrade head"}],
    ),
    "not Alembic without revisions": ({"store.py": STORE + MAKES, "alembic.ini": ""}, [{"entry": "store:init_db"}]),
    "Django and its fixtures": (
        {"store.py": STORE, "manage.py": MANAGE, "shop/fixtures/orders.json": "[]"},
        [MIGRATE, {"run": "python manage.py loaddata orders.json"}],
    ),
    "migrations after a container's extension": (
        {"store.py": POSTGRES, "compose.yaml": MOUNTED, "boot/1.sql": "CREATE EXTENSION citext", "manage.py": MANAGE},
        [{"file": "boot/1.sql"}, MIGRATE],
    ),
    "create_all": ({"store.py": CREATE_ALL}, [{"entry": "store:create_tables"}]),
    "an init function and a seed function": (
        {"store.py": f'{STORE}{MAKES}def seed():\n    connect().execute("{ROW}")\n'},
        [{"entry": "store:init_db"}, {"entry": "store:seed"}],
    ),
    "not a function that merely writes": (
        {"store.py": f'{STORE}{MAKES}def add_order():\n    connect().execute("{ROW}")\n'},
        [{"entry": "store:init_db"}],
    ),
    "an import": ({"store.py": f"{STORE}{MAKES}init_db()\n"}, [{"run": "python -c 'import store'"}]),
    "a script": ({"store.py": STORE, "scripts/seed.py": SCRIPT}, [{"run": "python -m scripts.seed"}]),
    "a script that Python cannot import, beside src": (
        {
            "pyproject.toml": "[project]\ndependencies = []\n",
            "src/tools.py": "from agents import function_tool\nimport store\n@function_tool\ndef ping(): ...\n",
            "src/store.py": STORE,
            "scripts/seed-db.py": SCRIPT,
        },
        [{"run": "python scripts/seed-db.py"}],
    ),
    "a lifespan that opens a pool first": (
        {"store.py": STORE + MAKES, "web.py": LIFESPAN},
        [{"entry": "web:lifespan", "inject": {"app": "web:app"}}],
    ),
}


@pytest.mark.parametrize(("files", "steps"), BUILDS.values(), ids=BUILDS)
def test_the_world_is_built_in_the_repos_own_way(discovered, files, steps):
    assert discovered(files).get("worlds", "db", "build") == steps


def test_a_committed_database_is_the_baseline(discovered, repo):
    connection = sqlite3.connect(repo.path / "shop.db")
    connection.executescript(TABLE)
    connection.close()
    assert discovered({"store.py": STORE}).get("worlds", "db", "build") == [{"file": "shop.db"}]


def test_a_schema_is_asked_for_and_never_invented(discovered):
    draft = discovered({"store.py": STORE, "rows.sql": ROW, "README.md": TABLE})
    assert not draft.get("worlds", "db", "build")
    assert any("does not invent a schema. README.md shows some" in one.question for one in draft.questions)
