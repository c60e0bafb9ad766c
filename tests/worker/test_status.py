TOOLS = """
    import functools, json, sqlite3, sys, os

    def gives(value):
        return value

    def does(what):
        if what == "raise":
            raise KeyError("no")
        assert what != "assert"
        if what == "translate":
            try:
                {}["k"]
            except KeyError as error:
                raise ValueError("no") from error
        if what.startswith("re-raise"):
            try:
                {}["k"]
            except KeyError as error:
                if what == "re-raise":
                    raise
                raise error
        return {
            "subscript": lambda: {}["k"],
            "driver": lambda: sqlite3.connect(":memory:").execute("nonsense"),
            "library": lambda: json.loads("{"),
            "own misfit": lambda: gives(),
            "http 404": lambda: answered(404),
            "http 500": lambda: answered(500),
            "exit": lambda: sys.exit(3),
            "die": lambda: os._exit(3),
        }[what]()

    def answered(status):
        from urllib.request import HTTPDefaultErrorHandler, Request
        HTTPDefaultErrorHandler().http_error_default(Request("http://localhost/"), None, status, "no", {})

    def logged(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs)
        return wrapper

    @logged
    def decorated(number: int):
        return number + 1

    def hides(path):
        try:
            open(path, "w")
        except OSError:
            raise ValueError("could not save")
"""
REFUSALS = [
    *({key: True} for key in ("error", "is_error")),
    *({key: False} for key in ("ok", "success", "found")),
    {"status": "ERROR"},
    '{"error": "no"}',
    "Error: no",
    "Sorry, no",
    {"note": "Sorry, no"},
]
ANSWERS = [None, False, [], {"error": None}, {"error": ""}, {"ok": True}, {"found": None}, {"status": "x"}, "No Error"]
DEEDS = {
    **dict.fromkeys(["raise", "assert", "translate", "http 404"], "refused"),
    **dict.fromkeys(
        ["re-raise", "re-raise by name", "subscript", "driver", "library", "own misfit", "http 500"], "crashed"
    ),
    **dict.fromkeys(["exit", "die"], "crashed"),
}


def test_a_status_follows_from_how_the_call_ended(library, tmp_path):
    library.write("kit.py", TOOLS)
    tools = {name: f"kit:{name}" for name in ("does", "decorated", "hides")}
    library.contract(tools={**tools, "gives": {"entry": "kit:gives", "refusals": ["Sorry"]}})
    with library.project() as project, project.lease() as world:
        assert [value for value in REFUSALS if world.call("gives", value=value).status != "refused"] == []
        assert [value for value in ANSWERS if world.call("gives", value=value).status != "ok"] == []
        assert {what: world.call("does", what=what).status for what in DEEDS} == DEEDS
        for tool in ("gives", "decorated", "unknown"):
            assert [world.call(tool).status, world.call(tool, stray=1).status] == ["refused", "refused"]
        assert world.call("decorated", number="one").status == "crashed"
        assert world.call("decorated", number=1.5).result == 2.5
        assert world.call("hides", path=str(tmp_path / "outside")).status == "crashed"
        assert "(kit.py:8)" in world.call("does", what="raise").detail
