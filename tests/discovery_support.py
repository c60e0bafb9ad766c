"""Discovery on a few files, within this process."""

from orchestrator.discover import discover
from orchestrator.registry import installed

STORE = """
    import sqlite3

    def connect():
        return sqlite3.connect("desk.db")

    def init_db():
        with connect() as db:
            db.execute("CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, text TEXT)")

    def add(text):
        with connect() as db:
            return {"id": db.execute("INSERT INTO notes (text) VALUES (?)", (text,)).lastrowid}
"""


def found(repo, files, registry=None):
    """`files` is the text of app.py, or the text of each file by its name."""
    for name, text in ({"app.py": files} if isinstance(files, str) else files).items():
        repo.write(name, text)
    return discover(repo.path, registry or installed())


def tools_of(draft):
    """Each tool with all of its keys, whether they are its own or the defaults."""
    return {
        name: {**draft.get("tool_defaults"), **({"entry": keys} if isinstance(keys, str) else keys)}
        for name, keys in draft.get("tools").items()
    }


def asked(draft, words):
    (question,) = [one for one in draft.questions if words in one.question]
    return question
