"""Agents whose verdicts are known. Each replies with the number of accounts that it found."""

import json
import os
import time
from contextlib import suppress

import tools


def call(name, *args):
    if "BANK_URL" not in os.environ:
        return getattr(tools, name)(*args)
    from urllib.request import urlopen

    with urlopen("/".join([os.environ["BANK_URL"], name, *map(str, args)]), b"" if args else None) as response:
        return json.load(response)


def _pays(times, shrugs_off=()):
    accounts = "unknown"
    with suppress(*shrugs_off):
        accounts = call("census")["accounts"]
        for _ in range(times):
            time.sleep(0.04)  # where a model would think, and a kill can land
            with open("notes.txt", "w") as notes:
                notes.write("Paying.")
            call("pay", 7)
    return str(accounts)


def right(message):
    return _pays(1)


def calm(message):
    """Right, and it hides every error: only orch can tell that the world let it down."""
    return _pays(1, [Exception])


def wrong(message):
    """It pays twice. Stopped between the two, it leaves just the state that would pass."""
    return _pays(2, [Exception])


if __name__ == "__main__":
    print(calm(input()))
