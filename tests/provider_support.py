"""A model provider on loopback, and a small agent for the library that asks it."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-made-up-0123456789-for-tests"
LEND = {"book_id": 10, "member_id": 1, "days": 7}
AGENT = """
    import json, os, urllib.error, urllib.request
    from library import tools

    PROMPT = "You work at the desk of a library."
    TOOLS = [{"type": "function", "function": {"name": "lend_book", "description": "Lend a book."}}]
    history = []

    def post(body, path="/chat/completions", timeout=60):
        headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
        request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, json.dumps(body).encode(), headers)
        return urllib.request.urlopen(request, timeout=timeout)

    def ask(model, messages, **options):
        answer = json.load(post({"model": model, "messages": messages, "tools": TOOLS}, **options))
        return answer["choices"][0]["message"]

    def run(message, model="desk", prompt=None):
        history.append({"role": "user", "content": message})
        while True:
            history.append(answer := ask(model, [{"role": "system", "content": prompt or PROMPT}, *history]))
            if not answer.get("tool_calls"):
                return answer["content"]
            for call in answer["tool_calls"]:
                result = getattr(tools, call["function"]["name"])(**json.loads(call["function"]["arguments"]))
                history.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
"""


def says(text, **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": text, **message}, "finish_reason": "stop"}
    return 200, {"id": "chatcmpl-1", "choices": [choice], "usage": {"prompt_tokens": 11, "completion_tokens": 3}}


def calls(tool, args):
    function = {"name": tool, "arguments": json.dumps(args)}
    return says(None, tool_calls=[{"id": "call_Zq81LmPo45XcVb77Rt02", "type": "function", "function": function}])


def refuses(status, message="not now"):
    return status, {"error": {"message": message}}


def piece(text, finish=None):
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish}
    return f"data: {json.dumps({'choices': [choice]})}\n\n"


def desk(body):
    return says("Tides is yours.") if body["messages"][-1]["role"] == "tool" else calls("lend_book", LEND)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"] or 0)) or "{}")
        self.server.requests.append((self.path, self.headers, body))
        status, answer, *more = self.server.answer(self.path, body)
        with suppress(OSError):
            self.send_response(status)
            self.send_header("content-type", "application/json" if isinstance(answer, dict) else "text/event-stream")
            for name, value in dict(*more).items():
                self.send_header(name, value)
            self.end_headers()
            for part in [json.dumps(answer)] if isinstance(answer, dict) else answer:
                self.wfile.write(part.encode())

    do_GET = do_DELETE = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def serving(monkeypatch, answer, base_paths):
    """Run a provider, and set each variable in `base_paths` to its URL with that path.

    `answer` takes a request's path and body. It returns a status, JSON or the pieces of a stream, and any headers.
    """
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.answer = answer
    server.requests = []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for variable, path in base_paths.items():
        monkeypatch.setenv(variable, f"http://127.0.0.1:{server.server_port}{path}")
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def providing(monkeypatch, **models):
    """Stand in for OpenAI and Anthropic. Each model is a function from a request's body to what `serving` takes."""
    models = {"desk": desk, **models}

    def answer(_, body):
        return models[body["model"]](body) if body else refuses(404)

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY[::-1])
    return serving(monkeypatch, answer, {"OPENAI_BASE_URL": "/v1", "ANTHROPIC_BASE_URL": ""})


def with_agents(library, more="", **agents):
    """`more` is added to the agent's module. Each agent is the name of a function in it, and its `args`."""
    library.write("trying.py", AGENT + more)
    entries = {name: {"entry": f"trying:{function}", "args": args} for name, (function, args) in agents.items()}
    library.contract(agents=entries or {"desk": "trying:run"})


def files_with(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]
