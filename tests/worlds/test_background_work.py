"""What a tool leaves running is awaited, for the solution and the agent alike."""

from worlds_support import by_name, shop, verdicts

WAYS = """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

    _jobs, _outbox, _pool = queue.SimpleQueue(), [], ThreadPoolExecutor()

    def _late(line):
        time.sleep(0.15)
        log(line)

    async def _later(line):
        await asyncio.sleep(0.15)
        log(line)

    def _consume():
        while True:
            _late(_jobs.get())

    def _poll():
        while True:
            time.sleep(0.15)
            while _outbox:
                log(_outbox.pop())

    def _beat():
        while True:
            time.sleep(0.05)

    def _tick():
        timer = threading.Timer(0.05, _tick)
        timer.daemon = True
        timer.start()

    def _start(target, *args):
        threading.Thread(target=target, args=args, daemon=True).start()

    _start(_consume)
    _start(_poll)

    async def leave(way):
        if way == "timer":
            threading.Timer(0.15, log, [way]).start()
        elif way == "thread":
            _start(_late, way)
        elif way == "pool":
            _pool.submit(_late, way)
        elif way == "queue":
            _jobs.put(way)
        elif way == "poller":
            _outbox.append(way)
        elif way == "task":
            sys.task = asyncio.create_task(_later(way))
        elif way == "callback":
            asyncio.get_running_loop().call_later(0.15, log, way)
        elif way == "shell":
            os.system(f'(sleep 0.15; {sys.executable} -c "import tools; tools.log({way!r})") &')
        elif way == "process":
            multiprocessing.Process(target=_late, args=[way]).start()
        elif way == "process pool":
            sys.pool = ProcessPoolExecutor(1)
            sys.pool.submit(_late, way)
        else:
            _start(_beat)
            _start(threading.Event().wait)
            _tick()
            sys.helper = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
            _start(_late, way)
"""
PAYS_LATER = """
    def refund(cents, delay=0.3):
        timer = threading.Timer(delay, sql, ["INSERT INTO refunds VALUES (1, ?)", cents])
        timer.daemon = True
        timer.start()

    def look():
        pass
"""
SERVER = """
    import json
    from http.server import BaseHTTPRequestHandler, HTTPServer
    from tools import *

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            refund(body.get("cents") or int(sys.argv[2]))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def test_every_way_to_leave_work_is_awaited_and_what_never_ends_is_not(repo):
    ways = [
        "timer",
        "thread",
        "pool",
        "queue",
        "poller",
        "task",
        "callback",
        "shell",
        "process",
        "process pool",
        "idle",
    ]
    with shop(repo, {}, WAYS).project() as project:
        found = {}
        for way in ways:
            with project.lease() as world:
                assert world.call("leave", way=way).status == "ok"
                world._lease.await_background()
                found[way] = [row["line"] for row in world.state("log")], world._lease.unfinished
    assert found == {way: ([way], []) for way in ways}


def test_a_late_write_is_graded_however_the_agent_is_reached(repo):
    repo.write("server.py", SERVER)
    repo.write("cli.py", "from tools import *\nrefund(int(sys.argv[1]))\n")
    agents = {"right_quick": "refund(50)", "right_slow": "refund(50); time.sleep(0.5)", "wrong": "refund(5)"}
    for name, cents in (("right", 50), ("wrong", 5)):
        agents[f"{name}_command"] = {"command": f"python cli.py {cents}"}
        agents[f"{name}_served"] = {"http": "POST /chat", "run": f"python server.py ${{port}} {cents}"}
    assert verdicts(shop(repo, agents, PAYS_LATER)) == by_name(agents)


def test_a_late_write_of_a_service_is_graded(repo):
    post = "import urllib.request as r; r.urlopen(os.environ['API'] + '/refunds', b'{\"cents\": %d}')"
    agents = {"right": post % 50, "right_slow": post % 50 + "; time.sleep(0.5)", "wrong": post % 5}
    shop(repo, agents, PAYS_LATER).write("server.py", SERVER)
    api = {"kind": "http_tool", "run": "python server.py ${port}", "uses": ["db"], "env": {"API": "${url}"}}
    tools = {"refund": {"world": "api", "http": "POST /refunds"}}
    repo.contract(worlds={**repo.read("orch.yaml")["worlds"], "api": api}, tools=tools)
    assert verdicts(repo) == by_name(agents)


def test_work_that_outlasts_the_wait_passes_only_if_the_solutions_calls_started_it(repo):
    tools = PAYS_LATER.replace("delay=0.3):", "delay=3600):\n        log('promised')")
    agents = {"same": "look(); refund(50)", "other": "refund(5)", "idle": "look()"}
    assert verdicts(shop(repo, agents, tools)) == {"same": "passed", "other": "unknown", "idle": "failed"}


def test_free_text_within_an_argument_leaves_unfinished_work_the_solutions(repo):
    tools = PAYS_LATER.replace("delay=0.3):", "note=None, delay=3600):\n        log('promised')")
    agents = {"reworded": "refund(50, {'to': 'ann', 'text': 'Sorry.'})", "other": "refund(50, {'to': 'bob'})"}
    shop(repo, agents, tools)
    declared = repo.read("orch.yaml")["tools"]
    repo.contract(
        tools={**declared, "refund": {"entry": "tools:refund", "example": {"cents": 1}, "free_text": ["note.text"]}}
    )
    repo.scenario(
        "it", solution=[{"call": "refund", "args": {"cents": 50, "note": {"to": "ann", "text": "Refunded."}}}]
    )
    assert verdicts(repo) == {"reworded": "passed", "other": "unknown"}
