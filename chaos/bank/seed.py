"""Doubles the accounts in ten commits, so that a build which is broken off leaves a store that looks sound."""

import time

from books import sql

tenth = sql("SELECT count(*) FROM accounts") // 10
for _ in range(10):
    last = "(SELECT max(id) FROM accounts)"
    sql(f"INSERT INTO accounts SELECT id + {last}, holder, 1000 FROM accounts WHERE id <= {tenth}")
    time.sleep(0.01)
