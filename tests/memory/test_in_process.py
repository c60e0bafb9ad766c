import pytest

from orchestrator import WorldUsageError
from orchestrator.errors import BuildError

SHOP = """
import dataclasses, datetime, os, time, uuid

@dataclasses.dataclass
class Lamp:
    room: str
    fitted: datetime.date
    on: bool = False

DB = {
    "orders": {"o1": {"order_id": "o1", "items": [{"gift": 1}]}, "o2": {"order_id": "o2", "items": []}},
    "lamps": {1: Lamp("hall", datetime.date(2020, 1, 2))},
    "events": [{"id": 1, "what": "opened"}, {"id": 2, "what": "closed"}],
    "stock": {"bolt": 3},
    "tokens": {uuid.uuid4().hex: {"at": time.time()}},
    "next_id": 3,
}
ORDERS, FIRST = DB["orders"], DB["orders"]["o1"]

def do(code: str):
    exec(code, globals())

def ask(code: str):
    return repr(eval(code))

def seed(shop):
    shop["stock"]["nut"] = 7
"""


def shop(repo, *build, **keys):
    repo.write("shop.py", SHOP)
    world = {"kind": "in_process", "entry": "shop:DB", "build": list(build)}
    repo.contract(worlds={"shop": world}, tools={"do": "shop:do", "ask": "shop:ask"}, **keys)
    return repo.project()


def seen(changes):
    return sorted((change.table, change.op, *change.key.values()) for change in changes)


def test_each_shape_of_collection_has_row_level_changes(repo):
    with shop(repo) as project, project.lease() as world:
        keys = {table.name: table.key for table in world.tables()}
        assert (keys["orders"], keys["lamps"], keys["events"]) == (("order_id",), ("id",), ("id",))
        assert world.state("lamps") == [{"id": 1, "room": "hall", "fitted": "2020-01-02", "on": False}]
        world.call("do", code="FIRST['items'][0]['gift'] = True; DB['lamps'][1].on = True; DB['next_id'] += 1")
        world.call("do", code="DB = {**DB, 'events': DB['events'][1:], 'stock': {'bolt': 3, 'nut': [1]}}")
        assert seen(world.changes()) == [
            ("events", "delete", 1),
            ("lamps", "update", 1),
            ("next_id", "update", "next_id"),
            ("orders", "update", "o1"),
            ("stock", "insert", "nut"),
        ]
        world.state("orders")[0]["items"].clear()
        world.changes()[0].after["items"].clear()
        assert world.state("orders")[0]["items"] == [{"gift": True}]


def test_the_build_and_a_random_loader_are_frozen_and_restored_in_place(repo):
    build = [
        {"rows": {"lamps": [{"id": 2, "room": "attic", "fitted": "2021-03-04"}]}},
        {"call": "do", "args": {"code": "FIRST['paid'] = True; del ORDERS['o2']"}},
        {"entry": "shop:seed"},
    ]
    with shop(repo, *build) as project:
        tokens = set()
        for _ in range(2):
            with project.lease() as world:
                tokens.add(world.call("ask", code="DB['tokens']").result)
                asked = "list(ORDERS), FIRST['paid'], DB['lamps'][2].fitted.year, DB['stock']['nut']"
                assert world.call("ask", code=asked).result == "(['o1'], True, 2021, 7)"
                assert world.changes() == []
                world.drop("orders", "o1")
        assert len(tokens) == 1


def test_a_timeout_keeps_its_writes_and_a_crash_keeps_the_last_known_state(repo):
    with shop(repo, limits={"tool_time": "1s"}) as project, project.lease() as world:
        world.change("orders", "o2", {"note": "new"})
        assert world.call("do", code="DB['stock']['bolt'] = 0; time.sleep(60)").status == "timeout"
        assert world.call("do", code="DB['stock']['bolt'] = 9; os._exit(1)").status == "crashed"
        assert world.state("stock") == [{"id": "bolt", "value": 0}]
        assert world.call("ask", code="DB['stock'], ORDERS['o2']['note']").result == "({'bolt': 0}, 'new')"
        with pytest.raises(WorldUsageError, match="already has a row with id"):
            world.put("stock", {"id": "bolt", "value": 1})
        with pytest.raises(WorldUsageError, match="Lamp has no field colour"):
            world.change("lamps", 1, {"colour": "red"})


def test_an_async_loader_may_give_a_pydantic_model(repo):
    source = """
        from pydantic import BaseModel

        class Pet(BaseModel):
            name: str
            age: int = 0

        class Home(BaseModel):
            pets: dict[int, Pet] = {}

        async def load():
            return Home()

        def birthday(home, pet: int):
            home.pets[pet].age += 1
    """
    repo.write("home.py", source)
    tool = {"entry": "home:birthday", "inject": {"home": "world:home"}}
    repo.contract(worlds={"home": {"kind": "in_process", "entry": "home:load"}}, tools={"birthday": tool})
    with repo.project() as project, project.lease() as world:
        world.put("pets", {"id": 4, "name": "Rex"})
        assert world.call("birthday", pet=4).status == "ok"
        assert world.state("pets") == [{"id": 4, "name": "Rex", "age": 1}]


def test_a_loader_that_fails_is_a_build_failure_with_its_own_error(repo):
    repo.write("shop.py", "def load():\n    return open('gone.json')\n")
    repo.contract(worlds={"shop": {"kind": "in_process", "entry": "shop:load"}})
    with pytest.raises(BuildError, match=r"FileNotFoundError.*gone.json.*shop.py:2"), repo.project() as project:
        project.lease().__enter__()


def test_rows_that_cannot_be_pickled_are_still_diffed_and_frozen(repo):
    source = """
        import collections

        CARTS = {"ann": collections.defaultdict(lambda: 0)}

        def load():
            return {"carts": CARTS}

        def add():
            CARTS["ann"]["tea"] += 1

        def clear():
            global CARTS
            CARTS = {}
    """
    repo.write("carts.py", source)
    world = {"kind": "in_process", "entry": "carts:load", "build": [{"call": "add"}]}
    repo.contract(worlds={"shop": world}, tools={"add": "carts:add", "clear": "carts:clear"})
    with repo.project() as project, project.lease() as world:
        (change,) = world.call("add").changes
        assert (change.before["tea"], change.after["tea"]) == (1, 2)
        assert seen(world.call("clear").changes) == [("carts", "delete", "ann")]
