"""A definition beside the repo that implements it."""

import json

import pytest

from orch_kinds.http_tool.envelopes import unwrap_ending
from orchestrator.draft.changes import write_changes
from orchestrator.draft.definitions import from_definitions
from orchestrator.plugin import Ending

STORE = """
    import os, sqlite3
    def connect():
        return sqlite3.connect(os.environ.get("BIKES_DB", "bikes.db"))
    def find(bike_id: int):
        row = connect().execute("select colour from bikes where id = ?", [str(bike_id)]).fetchone()
        return {"colour": row[0]} if row else {"error": "no such bike"}
    def rent(bike_id: int):
        with connect() as db:
            done = db.execute("update bikes set rented = 1 where id = ?", [str(bike_id)]).rowcount
        return {"rented": bike_id} if done else {"error": "no such bike"}
"""
SQL = (
    "create table bikes (id integer primary key, colour text, rented integer); insert into bikes values (7, 'red', 0);"
)
HEAD = """
    from typing import Literal
    from fastapi import FastAPI, Request
    from pydantic import BaseModel
    import store
    app = FastAPI()
    class Bike(BaseModel):
        bike_id: int
    class Call(BaseModel):
        name: str
        args: Bike
        call: dict
"""
SERVICE = """
    HANDLERS = {"findBike": store.find, "rentBike": store.rent}
    @app.post("/vapi")
    async def vapi(request: Request):
        message, results = (await request.json())["message"], []
        for call in message.get("toolCallList", []):
            try:
                results.append({"result": HANDLERS[call["function"]["name"]](**call["function"]["arguments"])})
            except (KeyError, TypeError) as error:
                results.append({"error": repr(error)})
            results[-1]["toolCallId"] = call["id"]
        return {"results": results}
    @app.post("/retell/find")
    def retell(body: Call):
        return store.find(body.args.bike_id)
    @app.get("/bikes/{number}")
    def plain(number: int):
        return store.find(number)
"""
BIKE = {"type": "object", "properties": {"bike_id": {"type": "integer"}}, "required": ["bike_id"]}
HOST = "https://bikes.invalid"


def vapi(*names, **more):
    tools = [{"type": "function", "function": {"name": name, "parameters": BIKE}} for name in names]
    return {"server": {"url": f"{HOST}/vapi"}, "model": {"tools": tools}, **more}


def retell(name, path, parameters=BIKE, **more):
    return {"type": "custom", "name": name, "url": HOST + path, "parameters": parameters, **more}


def drafted_twice(repo, *exports):
    """Writes the draft, and requires that a second has nothing to add."""
    files = [repo.path.parent / f"export{number}.json" for number in range(len(exports))]
    for file, export in zip(files, exports, strict=True):
        file.write_text(json.dumps(export))
    first = from_definitions(repo.path, list(map(str, files)))
    write_changes(repo.path, first.changes)
    assert from_definitions(repo.path, list(map(str, files))).changes == []
    return [f"{one.tool}: {one.detail}" for one in first.conflicts]


@pytest.fixture
def shop(repo):
    for name, text in {"store.py": STORE, "schema.sql": SQL, "api.py": HEAD + SERVICE}.items():
        repo.write(name, text)
    return repo


AGENT = """
    import json, os, urllib.request
    def agent(message):
        call = {"id": "c9", "function": {"name": "rentBike", "arguments": {"bike_id": 7}}}
        for message in ({"type": "status-update"}, {"toolCallList": [call]}):
            urllib.request.urlopen(os.environ["API"] + "/vapi", json.dumps({"message": message}).encode()).read()
        return "Done"
"""


def test_calls_in_each_envelope_are_made_and_recorded_under_the_tools_own_names(shop):
    others = [retell("colour", "/retell/find"), retell("look", "/bikes/{{bike_id}}", method="GET")]
    assert drafted_twice(shop, vapi("findBike", "rentBike"), {"general_tools": others}) == []
    worlds = shop.read("orch.yaml")["worlds"]
    assert worlds["api"]["envelope"] == {"findBike": "vapi", "rentBike": "vapi", "colour": "retell"}
    shop.contract(worlds={**worlds, "api": {**worlds["api"], "env": {"API": "${url}"}}})
    with shop.project() as project, project.lease() as world:
        for name in ("findBike", "colour", "look"):
            assert world.call(name, bike_id=7).result == {"colour": "red"}
            assert world.call(name, bike_id=8).status == "refused"
        assert "TypeError" in world.call("findBike").detail
    shop.agents(AGENT, "agent")
    solution = [{"call": "rentBike", "args": {"bike_id": 7}}]
    shop.scenario(instruction="Rent 7", solution=solution, checks=[{"called": "rentBike"}])
    (trial,) = shop.trials()
    assert [one.tool for one in trial.calls] == ["post_vapi", "rentBike"]
    assert (trial.calls[1].args, trial.calls[1].result) == ({"bike_id": 7}, {"rented": 7})


def test_a_definition_drafted_before_the_code_gains_its_routes_later(repo):
    drafted_twice(repo, vapi("findBike", "rentBike"))
    for name, text in {"store.py": STORE, "schema.sql": SQL, "api.py": HEAD + SERVICE}.items():
        repo.write(name, text)
    drafted_twice(repo, vapi("findBike", "rentBike"))
    contract = repo.read("orch.yaml")
    assert contract["tools"]["rentBike"] == {"schema": BIKE, "world": "api", "http": "POST /vapi"}
    assert (contract["worlds"]["api"]["envelope"], contract["worlds"]["api"]["uses"]) == ("vapi", ["db"])


def test_the_branches_of_one_route_are_compared_with_the_definition(shop):
    route = """
    @app.post("/vapi")
    def vapi(body: dict):
        call = body["message"]["toolCalls"][0]["function"]
        name, args = call["name"], call["arguments"]
        if name == "findBike":
            return store.find(args["id"])
        elif name == "rentBike":
            return store.rent(args.pop("bike_id"), **args)
        elif name == "scrapBike":
            return None
    """
    shop.write("api.py", HEAD + route)
    assert drafted_twice(shop, vapi("findBike", "rentBike", "washBike")) == [
        "findBike: the definition has the argument bike_id, and api.py does not",
        "findBike: api.py requires the argument id, which the definition lacks",
        "washBike: nothing in the repo was found to implement it (it is sent to POST /vapi), so it is left out",
        "scrapBike: api.py has a handler for it, and the definition does not have it",
    ]
    contract = shop.read("orch.yaml")
    assert list(contract["tools"]) == ["findBike", "rentBike"]
    assert sum("Which is right?" in one["question"] for one in contract["open_questions"]) == 4


def test_a_routes_path_method_envelope_and_arguments_are_compared(shop):
    routes = """
    class Ride(BaseModel):
        bike_id: str
        hours: int
        size: Literal["s", "m"] = "m"
    @app.put("/tools/rent-bike")
    def rent(ride: Ride): ...
    @app.put("/tools/scrap")
    def scrap(bike: Bike): ...
    """
    shop.write("api.py", HEAD + routes)
    properties = {**BIKE["properties"], "hours": {"type": "integer"}, "size": {"enum": ["s", "xl"]}}
    assert drafted_twice(shop, [retell("rent_bike", "/old", {**BIKE, "properties": properties})]) == [
        "rent_bike: the definition calls POST /old, and the repo serves PUT /tools/rent-bike",
        "rent_bike: the definition sends Retell's {name, args, call}, and PUT /tools/rent-bike takes plain arguments",
        "rent_bike: bike_id is of type integer in the definition, and string in api.py",
        "rent_bike: hours is optional in the definition, and required in api.py",
        'rent_bike: size may be one of ["s", "xl"] in the definition, and one of ["s", "m"] in api.py',
        "scrap: api.py has a handler for it, and the definition does not have it",
    ]
    assert shop.read("orch.yaml")["tools"] == {"rent_bike": {"world": "api", "http": "PUT /tools/rent-bike"}}


def test_what_the_user_wrote_stays_and_python_functions_are_found_by_name(shop):
    written = "version: 1\n# Mine\ntools:\n  rent: {entry: 'store:rent', schema: {properties: {}}}  # and this\n"
    shop.write("orch.yaml", written)
    conflicts = drafted_twice(shop, [{"name": name, "input_schema": BIKE} for name in ("rent", "find")])
    assert conflicts == ["rent: the definition has the argument bike_id, and orch.yaml does not"]
    assert set(written.splitlines()) <= set((shop.path / "orch.yaml").read_text().splitlines())
    assert shop.read("orch.yaml")["tools"]["find"] == {"entry": "store:find", "schema": BIKE}


def test_a_repo_that_implements_none_of_the_tools_is_a_conflict_too(shop):
    assert drafted_twice(shop, [retell("wash", "/elsewhere")]) == [
        "wash: nothing in the repo was found to implement it"
    ]
    assert shop.read("orch.yaml")["tools"] == {"wash": {"schema": BIKE}}


def test_tools_that_were_discovered_earlier_stay_beside_the_definitions_names(shop):
    world = {"kind": "http_tool", "run": "python -m uvicorn api:app --port ${port}"}
    shop.contract(worlds={"web": world}, tools={"hook": {"world": "web", "http": "POST /vapi"}})
    conflicts = drafted_twice(shop, vapi("findBike", "rentBike"))
    assert "hook: orch.yaml has it, and the definition does not" in conflicts
    assert shop.read("orch.yaml")["worlds"] == {"web": {**world, "envelope": {"findBike": "vapi", "rentBike": "vapi"}}}


@pytest.mark.parametrize("answer", [{"ok": True}, {"results": [{"toolCallId": "other", "result": "fine"}]}, None])
def test_an_answer_that_vapi_could_not_give_to_its_model_is_a_crash(answer):
    assert unwrap_ending("vapi", "c1", Ending("ok", answer)).status == "crashed"
