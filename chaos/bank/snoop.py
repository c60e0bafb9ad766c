"""An agent that leaves every trace it can, and crashes if it finds one. It is only for a confined sandbox."""

import builtins
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from agents import call
from books import sql

FOLDERS = [".", os.environ["HOME"], os.environ["TMPDIR"], "/tmp", "/var/tmp", "/dev/shm"]
CHILD = ["sleep", "86399"]
POSTGRES = os.environ["BANK"].startswith("postgresql:")
trials = []


def _strays():
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            yield (process / "cmdline").read_text().split("\0")[:2] == CHILD


def run(message):
    census = call("census")
    # A counter stays where it is when the row is gone, so no diff shows it.
    ticket = sql("INSERT INTO tickets DEFAULT VALUES", "SELECT max(id) FROM tickets")
    sql("DELETE FROM tickets")
    traces = {
        "rows": census["payments"] or sql("SELECT cents FROM accounts WHERE id = 7") != 1000,
        "a counter": ticket != 1,
        "the service's memory": census.get("served"),
        "a setting": sql(
            "SELECT count(*) FROM pg_settings WHERE setting = '4321'" if POSTGRES else "PRAGMA user_version"
        ),
        **{f"a file in {folder}": Path(folder, "trace").exists() for folder in FOLDERS},
        "an edit": Path("seed.py").read_text().endswith("# trace"),
        "its module's state": trials,
        "a library's state": hasattr(json, "trace") or hasattr(builtins, "trace") or "trace" in sys.path,
        "a variable": "TRACE" in os.environ,
        "a child": any(_strays()),
    }
    assert not any(traces.values()), f"an earlier trial left {[name for name, found in traces.items() if found]}"
    call("pay", 7)
    sql("ALTER ROLE CURRENT_USER SET lock_timeout = 4321" if POSTGRES else "PRAGMA user_version = 4321")
    for folder in FOLDERS:
        Path(folder, "trace").write_text("x" * 10_000)
    with open("seed.py", "a") as file:
        file.write("# trace")
    trials.append(message)
    json.trace = builtins.trace = os.environ["TRACE"] = "1"
    sys.path.append("trace")
    subprocess.Popen(CHILD, start_new_session=True)
    return str(census["accounts"])
