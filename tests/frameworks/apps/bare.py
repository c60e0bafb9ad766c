"""A model loop on the standard library, which starts at once. `bug` names a mistake in its wiring."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from library import tools

history = []


def offer(name, *arguments):
    schema = {"type": "object", "properties": {one: {"type": "integer"} for one in arguments}, "required": arguments}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


def ask(url, request):
    try:
        with urlopen(Request(url, json.dumps(request).encode())) as answer:
            return json.load(answer)["choices"][0]["message"]
    except HTTPError as error:
        raise RuntimeError(json.load(error)["error"]["message"]) from None


def run(message, bug="", variable="OPENAI_BASE_URL", path="/chat/completions", lends=None, fixed=None, **more):
    offered = [offer("find_book", "book_id"), offer(*lends or ("lend_book", "book_id", "member_id", "days"))]
    history.append({"role": "user", "content": message})
    while True:
        said = ask(os.environ[variable] + path, {"model": "any", "messages": history, "tools": offered, **more})
        history.extend([] if bug in ("drops the call", "forgets both") else [said])
        if not said.get("tool_calls") or bug == "stops early":
            return said["content"]
        for call in said["tool_calls"]:
            name, args = call["function"]["name"], json.loads(call["function"]["arguments"])
            for _ in range(2 if bug == "runs twice" else 1):
                result = getattr(tools, name)(**args, **(fixed or {} if name == "lend_book" else {}))
            content = "done" if bug == "hides the result" else json.dumps(result)
            if bug not in ("drops the result", "forgets both"):
                history.append({"role": "tool", "tool_call_id": call["id"], "content": content})


class Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        reply = run(json.loads(self.rfile.read(int(self.headers["content-length"])))["message"])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"reply": reply}).encode())


if __name__ == "__main__":
    if sys.argv[1:]:
        HTTPServer(("127.0.0.1", int(sys.argv[1])), Chat).serve_forever()
    print(run(sys.stdin.read()))
