import pytest

SQLITE = "import os, sqlite3\nfrom pathlib import Path\ndef connect():\n    return sqlite3.connect({})\n"
ENGINE = "import os\nfrom sqlalchemy import create_engine\ndef connect():\n    return create_engine({})\n"
OPEN = ENGINE.format('os.getenv("SHOP_URL")')
LOGIN = "${user}:${password}@${host}:${port}/${database}"
SETTINGS = """
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy.ext.asyncio import create_async_engine
class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SHOP_")
    url: str = "postgresql+asyncpg://me@localhost/shop"
def connect():
    return create_async_engine(Settings().url)
"""
SPLIT = """
import os, psycopg2
def connect():
    return psycopg2.connect(host=os.getenv("H"), port=os.getenv("P"), user=os.getenv("U"), password=os.getenv("W"),
                            dbname=os.getenv("D"))
"""
DJANGO = """
import os
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "HOST": os.getenv("H"), "PORT": os.getenv("P"),
                         "USER": os.getenv("U"), "PASSWORD": os.getenv("W"), "NAME": os.getenv("D")}}
"""
PARTS = {"H": "${host}", "P": "${port}", "U": "${user}", "W": "${password}", "D": "${database}"}
COMPOSE = """
services:
  data: {image: "pgvector/pgvector:pg16"}
  app: {build: ., environment: ["SHOP_URL=postgresql://me@data/shop"]}
"""
TWO_CALLERS = """
import sqlite3
def open_file(path):
    return sqlite3.connect(path)
def connect():
    return open_file("shop.db")
def other():
    return open_file("{}")
"""


def sqlite(**keys):
    return {"kind": "sqlite", **keys}


def postgres(**keys):
    return {"kind": "postgres", **keys}


STORES = {
    "a variable": ({"store.py": SQLITE.format('os.getenv("SHOP", "a.db")')}, sqlite(env={"SHOP": "${path}"})),
    "a fixed file": ({"store.py": SQLITE.format('Path(__file__).parent / "data" / "a.db"')}, sqlite(path="data/a.db")),
    "a fixed address": (
        {"store.py": ENGINE.format('"postgresql://me:pw@pg:6543/shop"')},
        postgres(listen="pg:6543"),
    ),
    "a settings class": ({"store.py": SETTINGS}, postgres(env={"SHOP_URL": f"postgresql+asyncpg://{LOGIN}"})),
    "a variable for each part": ({"store.py": SPLIT}, postgres(env=PARTS)),
    "Django's settings": ({"store.py": DJANGO}, postgres(env=PARTS)),
    "Compose over the source": (
        {"store.py": ENGINE.format('os.getenv("SHOP_URL", "sqlite:///dev.db")'), "compose.yaml": COMPOSE},
        postgres(image="pgvector/pgvector:pg16", env={"SHOP_URL": "${url}"}),
    ),
    "an example file": (
        {"store.py": OPEN, ".env.example": "SHOP_URL=postgresql://me@localhost/shop\n"},
        postgres(env={"SHOP_URL": "${url}"}),
    ),
    "the README": (
        {"store.py": OPEN, "README.md": "Set `SHOP_URL=sqlite:///a.db`.", "requirements.txt": "psycopg2\n"},
        sqlite(env={"SHOP_URL": "${url}"}),
    ),
    "the listed driver": (
        {"store.py": OPEN, "requirements.txt": "sqlalchemy\n# pymysql\npsycopg2-binary\n"},
        postgres(env={"SHOP_URL": f"postgresql+psycopg2://{LOGIN}"}),
    ),
    "no listed driver": ({"store.py": OPEN, "requirements.txt": "sqlalchemy\n"}, sqlite(env={"SHOP_URL": "${url}"})),
    "a caller that is a test": ({"store.py": TWO_CALLERS.format("test.db")}, sqlite(path="shop.db")),
    "a URL that is made of parts": (
        {"store.py": "from sqlalchemy import URL\n" + ENGINE.format('URL.create("sqlite", database="a.db")')},
        sqlite(path="a.db"),
    ),
    "a variable that is only the file's name": (
        {"store.py": ENGINE.format('"sqlite:///./data/" + os.getenv("SHOP", "a.db")')},
        sqlite(path="data/a.db"),
    ),
    "a variable that is the path in a URL": (
        {"store.py": ENGINE.format('"sqlite:///" + os.getenv("SHOP", "a.db")')},
        sqlite(env={"SHOP": "${path}"}),
    ),
    "Django's settings, in two files": (
        {
            "store.py": 'from places import MAIN\nDATABASES = {"default": MAIN}\n',
            "places.py": 'import os\nMAIN = {"ENGINE": "django.db.backends.sqlite3", "NAME": os.getenv("SHOP")}\n',
        },
        sqlite(env={"SHOP": "${path}"}),
    ),
}


def questions(draft):
    return "\n".join(one.question for one in draft.questions)


@pytest.mark.parametrize(("files", "world"), STORES.values(), ids=STORES)
def test_the_store_and_what_points_at_it_are_found(discovered, files, world):
    assert discovered(files).get("worlds") == {"db": world}


def test_two_files_that_one_function_opens_are_two_worlds(discovered):
    worlds = discovered({"store.py": TWO_CALLERS.format("latest.db")}).get("worlds")
    assert worlds == {"db": sqlite(path="shop.db"), "latest": sqlite(path="latest.db")}


def test_a_file_that_is_only_named_is_taken_with_a_question(discovered):
    draft = discovered({"store.py": SQLITE.format("lookup(OPTIONS)") + 'OPTIONS = ["shop.db"]\n'})
    assert draft.get("worlds") == {"db": sqlite(path="shop.db")}
    assert "Is this database shop.db?" in questions(draft)


@pytest.mark.parametrize(
    ("store", "question"),
    [
        (OPEN + "def other():\n    return create_engine(os.getenv('B'))\n", "Which database is this?"),
        (SQLITE.format('":memory:"'), "only in memory"),
        ("import pymongo\ndef connect():\n    return pymongo.MongoClient()\n", "uses mongodb"),
    ],
)
def test_a_store_that_is_not_settled_is_one_question_and_no_world(discovered, store, question):
    draft = discovered({"store.py": store})
    assert (draft.get("worlds"), questions(draft).count(question)) == ({}, 1)


def test_a_dict_that_the_tools_change_is_a_world(discovered):
    draft = discovered({"store.py": "ORDERS = {1: {}}\ndef connect():\n    order = ORDERS[1]\n    order['paid'] = 1\n"})
    assert draft.get("worlds") == {"state": {"kind": "in_process", "entry": {"orders": "store:ORDERS"}}}


def test_a_file_that_the_tools_write_is_a_world(discovered):
    draft = discovered({"store.py": "def connect():\n    open('notes/all.txt', 'a').write('x')\n"})
    assert draft.get("worlds") == {"files": {"kind": "files", "paths": ["notes/all.txt"]}}


def test_a_file_outside_the_repo_is_no_world_wherever_orch_is_run(discovered, monkeypatch):
    monkeypatch.chdir("/")
    store = "import os\ndef connect():\n    open(os.path.expanduser('~/a.txt'), 'a'), open('/srv/b.txt', 'a')\n"
    assert discovered({"store.py": store}).get("worlds") == {}


@pytest.mark.parametrize("store", [SQLITE.format('"/srv/shop.db"'), ENGINE.format('"sqlite:////srv/shop.db"')])
def test_a_database_that_is_fixed_outside_the_repo_is_a_question_with_the_edit_that_it_needs(discovered, store):
    asked = next(one for one in discovered({"store.py": store}).questions if "database" in one.question)
    assert "fixed at /srv/shop.db" in asked.question
    assert "path:" not in asked.fill


def test_an_image_whose_tag_compose_takes_from_a_variable_is_a_question(discovered):
    draft = discovered({"store.py": OPEN, "compose.yaml": COMPOSE.replace("pg16", "pg${MAJOR}")})
    assert draft.get("worlds") == {"db": postgres(env={"SHOP_URL": "${url}"})}
    assert "Which image" in questions(draft)


@pytest.mark.parametrize(
    ("text", "where", "why"),
    [
        ("services:\n  data:\n\timage: postgres\n", "compose.yaml:3", "not valid YAML"),
        ("include: [other.yaml]\n", "compose.yaml:1", "no `services`"),
        ("- data\n", "compose.yaml:1", "no `services`"),
    ],
)
def test_a_compose_file_that_is_not_read_is_a_question(discovered, repo, text, where, why):
    repo.path.joinpath("compose.yaml").write_text(text)
    (asked,) = [one for one in discovered({"store.py": OPEN}).questions if "Compose" in one.question]
    assert asked.where == where
    assert why in asked.question
    assert str(repo.path) not in asked.question


def test_the_context_that_the_tools_set_is_the_world_and_a_table_that_they_only_read_is_not(discovered):
    tools = """
    from dataclasses import dataclass
    from agents import RunContextWrapper, function_tool
    FARES = {"north": 3}
    @dataclass
    class Ticket:
        fare: int = 0
    @dataclass
    class Visit:
        ticket: Ticket
    @function_tool
    def ride(context: RunContextWrapper[Visit], line: str):
        context.context.ticket.fare = FARES[line]
    """
    draft = discovered({"tools.py": tools})
    assert draft.get("worlds") == {"context": {"kind": "in_process", "entry": "tools:Ticket"}}
    assert draft.get("tools", "ride", "inject") == {"context": "tools:Visit", "ticket": "world:context"}


def test_a_database_of_metrics_does_not_hide_the_real_store(discovered):
    store = "import metrics.costs\ndef connect():\n    open('token.json', 'w'), open('visits.csv', 'w')\n"
    draft = discovered({"store.py": store, "metrics/costs.py": SQLITE.format('"costs.db"')})
    assert draft.get("worlds") == {"files": {"kind": "files", "paths": ["visits.csv"]}}


@pytest.mark.parametrize(
    "file", ['Path.home() / ".shop" / "a.db"', 'os.path.expanduser("~/a.db")', 'os.path.join(gettempdir(), "a.db")']
)
def test_a_file_in_the_users_own_folders_is_brought_into_the_world(discovered, repo, file):
    store = f"from tempfile import gettempdir\n{SQLITE.format(file)}def add():\n    with connect() as db:\n"
    store += "        db.execute('INSERT INTO orders VALUES (1)')\n"
    draft = discovered({"store.py": store, "schema.sql": "CREATE TABLE orders (id INTEGER)"})
    repo.contract(runtime=draft.get("runtime"), worlds=draft.get("worlds"), tools={"add": "store:add"})
    with repo.project() as project, project.lease() as world:
        assert (world.call("add").status, world.state("orders")) == ("ok", [{"id": 1}])


def test_create_all_is_run_with_the_models_that_its_own_module_does_not_import(discovered):
    store = """
from sqlalchemy import create_engine
from sqlalchemy.orm import declarative_base

Base, engine = declarative_base(), create_engine("sqlite:///shop.db")
"""
    tables = "from base import Base, engine\n\ndef create_tables():\n    Base.metadata.create_all(engine)\n"
    files = {
        "base.py": store,
        "store.py": "from orders import Order\nfrom base import engine\n\ndef connect():\n    return engine.connect()",
        "orders.py": "from base import Base\n\nclass Order(Base):\n    __tablename__ = 'orders'\n",
        "tables.py": tables,
    }
    command = "python -c 'import orders; from tables import create_tables; create_tables()'"
    assert discovered(files).get("worlds", "db", "build") == [{"run": command}]
    imported = discovered({**files, "tables.py": f"import orders\n{tables}"})
    assert imported.get("worlds", "db", "build") == [{"entry": "tables:create_tables"}]
