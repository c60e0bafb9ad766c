import os
import sqlite3
from contextlib import closing, contextmanager


@contextmanager
def transaction():
    with closing(sqlite3.connect(os.environ.get("SUPPORT_DB", "support.db"))) as connection, connection:
        connection.row_factory = sqlite3.Row
        yield connection
