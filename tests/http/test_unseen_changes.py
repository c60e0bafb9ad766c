"""Changes that a service could hide: on a later page, in a header, in a slow body, or by wiping the set-up."""

import pytest
from worlds_support import by_name, shop, verdicts

from orch_kinds.http_tool.pages import next_page, paging_fields
from orchestrator.errors import BuildError

PAGED = """
import json, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

NOTES = [{"id": 1}, {"id": 2}]

class Notes(BaseHTTPRequestHandler):
    def do_GET(self):
        start = int(self.path.partition("offset=")[2] or 0) if self.path.startswith("/notes") else 0
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"items": NOTES[start : start + 1], "total": len(NOTES), "limit": 1}).encode())

    def do_POST(self):
        NOTES.append({"id": len(NOTES) + 1})
        self.do_GET()

HTTPServer(("127.0.0.1", int(sys.argv[1])), Notes).serve_forever()
"""
SLOW_CLIENT = """
import http.client, os, time

def pay_slowly():
    def body():
        yield b'{"cents": '
        time.sleep(0.6)
        yield b"50}"

    client = http.client.HTTPConnection("127.0.0.1", int(os.environ["PORT"]))
    headers = {"X-Account": "ann", "Idempotency-Key": "1", "Content-Type": "application/json"}
    client.request("POST", "/pay", body(), headers)
    return client.getresponse().status
"""


@pytest.mark.parametrize(
    ("link", "answer", "expected"),
    [
        ('</n?page=1>; rel="prev", <https://api.test/n?page=3>; rel="next"', [], "/n?page=3"),
        ("", {"results": [], "next": "http://api.test/n?page=2"}, "/n?page=2"),
        ("", {"data": [], "links": {"next": "?after=7"}}, "/n?after=7"),
        ("", {"data": [], "meta": {"nextCursor": "a&b"}}, "/n?all=1&cursor=a%26b"),
        ("", {"items": [], "page": 1, "total": 9}, "/n?all=1&page=2"),
        ("", {"items": [], "has_more": True}, "/n?all=1&offset=5"),
        ("", {"items": [], "next": None, "page": 1, "total": 5}, None),
        ("", {"items": [], "total": 4999}, None),
    ],
)
def test_the_usual_ways_to_name_a_next_page_lead_to_the_service_itself(link, answer, expected):
    assert next_page("/n?all=1", link, paging_fields(answer), 5) == expected


def paged(repo, route):
    repo.write("notes.py", PAGED)
    world = {"kind": "http_tool", "run": "python -S notes.py ${port}", "state": {"notes": route}}
    repo.contract(worlds={"api": world}, tools={"add": {"world": "api", "http": "POST /notes"}})
    return repo


def test_a_row_on_a_later_page_is_a_change(repo):
    with paged(repo, "GET /notes").project() as project, project.lease() as world:
        assert world.call("add").status == "ok"
        assert [change.after for change in world.changes()] == [{"id": 3}]


def test_pages_that_cannot_be_followed_are_an_error(repo):
    paged(repo, "GET /stuck")
    with pytest.raises(BuildError, match="repeats an earlier page"), repo.project() as project, project.lease():
        pass


def test_a_stand_ins_change_has_the_headers_that_are_arguments_and_the_whole_of_a_slow_body(repo):
    parameters = [{"name": name, "in": "header"} for name in ("X-Account", "Idempotency-Key")]
    pay = {"operationId": "pay", "parameters": parameters, "responses": {}}
    repo.write("api.yaml", {"openapi": "3.1.0", "paths": {"/pay": {"post": pay}}})
    repo.write("tools.py", SLOW_CLIENT)
    world = {"kind": "http_tool", "openapi": "api.yaml", "responses": {"POST /pay": {}}, "env": {"PORT": "${port}"}}
    repo.contract(worlds={"bank": world}, tools={"pay_slowly": "tools:pay_slowly"})
    with repo.project() as project, project.lease() as world:
        assert world.call("pay_slowly").status == "ok"
        [change] = world.changes()
    assert (change.after["headers"], change.after["body"]) == ({"x-account": "ann"}, {"cents": 50})


def test_rows_of_the_set_up_outlast_a_service_that_wipes_its_store_as_it_starts(repo):
    tools = """
        def refund(cents):
            sql("INSERT INTO refunds SELECT id, ? FROM orders WHERE id = 7", cents)
    """
    agents = {"right": "refund(50)", "wrong": "refund(5)"}
    shop(repo, agents, tools, setup=[{"rows": {"orders": [{"id": 7, "status": "paid"}]}}])
    wipe = "python -c 'import tools; tools.sql(\"DELETE FROM orders\")'"
    api = {"kind": "http_tool", "run": wipe + "; python -m http.server -b 127.0.0.1 ${port}", "uses": ["db"]}
    repo.contract(worlds={**repo.read("orch.yaml")["worlds"], "api": api})
    assert verdicts(repo) == by_name(agents)
