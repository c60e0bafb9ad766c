"""A request that comes while another world's tool is running may be that tool's, or the agent's own."""

import pytest

SERVICE = """
import os, sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen


class Service(BaseHTTPRequestHandler):
    def do_POST(self):
        if self.path == "/order" and os.path.exists("calls_stock"):
            urlopen(os.environ["STOCK"] + "/count", b"")
        elif self.path == "/order" and os.path.exists(os.environ["TMPDIR"] + "/agent"):
            open(os.environ["TMPDIR"] + "/agent").read()  # a pipe, which the agent closes after its second call
        self.send_response(204)
        self.end_headers()


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Service).serve_forever()
"""
AGENT = """
import os, threading
from urllib.request import urlopen


def run(message):
    if os.path.exists("calls_stock"):
        return str(urlopen(os.environ["SHOP"] + "/order", b"").status)
    os.mkfifo(pipe := os.environ["TMPDIR"] + "/agent")
    order = threading.Thread(target=urlopen, args=(os.environ["SHOP"] + "/order", b""))
    order.start()
    with open(pipe, "w"):
        urlopen(os.environ["STOCK"] + "/count", b"")
    order.join()
    return "done"
"""


@pytest.mark.parametrize(("uses", "recorded"), [([], ["order", "count"]), (["stock"], ["order"])])
def test_a_call_is_an_inner_one_only_while_a_world_that_uses_its_own_is_at_work(repo, uses, recorded):
    repo.write("service.py", SERVICE)
    if uses:
        repo.write("calls_stock", "")
    service = {"kind": "http_tool", "run": "python -S service.py ${port}"}
    repo.contract(
        worlds={
            "shop": {**service, "uses": uses, "env": {"SHOP": "${url}"}},
            "stock": {**service, "env": {"STOCK": "${url}"}},
        },
        tools={"order": {"world": "shop", "http": "POST /order"}, "count": {"world": "stock", "http": "POST /count"}},
    )
    repo.agents(AGENT, "run")
    repo.scenario(instruction="Order.", solution=[{"call": "order"}], checks=[{"called": "order"}])
    [trial] = repo.trials()
    assert [call.tool for call in trial.calls] == recorded, trial.reason
