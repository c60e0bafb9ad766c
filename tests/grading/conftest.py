import shutil

import pytest
from support import FIXTURES, Repo

SCHEMA = """
CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT, extra TEXT);
CREATE TABLE pins (note_id INTEGER REFERENCES notes (id), place TEXT);
CREATE TABLE holds (token TEXT PRIMARY KEY, title TEXT, due TEXT, made INTEGER);
CREATE TABLE chat (line TEXT);
CREATE TABLE spare (x);
CREATE TABLE bans (member_id INTEGER PRIMARY KEY);
"""
TOOLS = """
import uuid
from library.store import sql

def hold(days: int):
    sql("INSERT INTO holds VALUES (?, 'Tides', datetime('now', ?), strftime('%s'))", str(uuid.uuid4()), f"{days} days")

def renew(days: int):
    if isinstance(days, int):
        sql("UPDATE loans SET days = ?", days)

def file_note(id: int):
    if sql("SELECT 1 FROM notes WHERE id = ?", id):
        raise ValueError("taken")
    sql("INSERT INTO notes (id, body) VALUES (?, 'filed')", id)

def file_form(form: dict):
    file_note(form["id"])
"""
AGENT = """
import os, time
from library.store import sql
from library.tools import find_book, lend_book, set_phone
from more import file_form, file_note, hold, renew

def lend(days=7):
    lend_book(book_id=10, member_id=1, days=days)

def run(message):
    names = {**globals(), "reply": "done"}
    exec(message, names)
    return names["reply"]
"""


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    """The library, with an agent whose instruction is the Python that it runs."""
    repo = Repo(shutil.copytree(FIXTURES / "library", tmp_path_factory.mktemp("stage") / "repo"))
    (repo.path / "scenarios/lend.yaml").unlink()
    repo.write("db/rows.sql", (repo.path / "db/rows.sql").read_text() + SCHEMA)
    repo.write("more.py", TOOLS)
    repo.agents(AGENT, "run")
    contract = repo.read("orch.yaml")
    repo.contract(
        worlds={"db": {**contract["worlds"]["db"], "ignore": ["chat", "notes.extra"]}},
        tools={
            **contract["tools"],
            **{name: f"more:{name}" for name in ("hold", "renew", "file_note")},
            "file_form": {"entry": "more:file_form", "example": {"form": {"id": 5}}},
        },
        goals={"lent": {"inserted": "loans"}},
    )
    return repo
