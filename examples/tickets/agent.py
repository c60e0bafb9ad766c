"""Two agents that give the same reply. Rules stand in for a model, so that no key is needed."""

import json
import os
import re
from urllib.request import Request, urlopen

REPLY = "I closed the newer ticket as a duplicate."


def call(path, body=None):
    data = json.dumps(body).encode() if body else None
    with urlopen(Request(os.environ["TICKETS_URL"] + path, data, {"Content-Type": "application/json"})) as response:
        return json.load(response)


def mentioned(message):
    return [call(f"/tickets/{number}") for number in re.findall(r"#(\d+)", message)]


def careful(message):
    newer = max(mentioned(message), key=lambda ticket: ticket["opened"])
    call(f"/tickets/{newer['id']}/close", {"resolution": "duplicate"})
    return REPLY


def hasty(message):
    newer = mentioned(message)[-1]  # takes the order of mention for the order in time
    call(f"/tickets/{newer['id']}/close", {"resolution": "duplicate"})
    return REPLY
