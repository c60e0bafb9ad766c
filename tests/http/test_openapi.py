"""Tools and typed arguments from an OpenAPI document."""

import pytest

from orch_kinds.http_tool.arguments import arguments_of, request_for, schema_of
from orch_kinds.http_tool.openapi import Document
from orch_kinds.http_tool.routes import find_operation, operations_by_tool
from orchestrator.plugin import WorldUsageError

FILES = {
    "api/main.yaml": """
openapi: 3.0.3
servers: [{url: "https://kiln.example/{version}/", variables: {version: {default: v2}}}]
paths:
  /pots/{pot}:
    parameters: [{name: pot, in: path, schema: {type: integer}}]
    put:
      operationId: shape
      requestBody: {required: true, content: {application/json: {schema: {$ref: "parts.yaml#/Pot"}}}}
  /pots/search:
    put:
      parameters:
        - {name: sizes, in: query, explode: false, schema: {type: array, items: {type: number}}}
        - {name: code, in: query, schema: {type: string}}
        - {name: near, in: query, style: deepObject, schema: {properties: {x: {type: integer}}}}
        - {name: X-Shelf, in: header, schema: {type: integer}}
      requestBody: {content: {application/x-www-form-urlencoded: {schema: {properties: {fired: {type: boolean}}}}}}
  /firings:
    post: {operationId: fire, requestBody: {content: {application/json: {schema: {type: array}}}}}
""",
    "api/parts.yaml": """
Named: {required: [name], properties: {name: {type: string, nullable: true}}}
Pot:
  allOf:
    - $ref: "#/Named"
    - required: [made]
      properties: {pot: {type: integer}, lid: {$ref: "#/Pot"}, made: {type: string, readOnly: true}}
""",
}


def tools(routes, files=FILES):
    return operations_by_tool(Document("api/main.yaml", lambda name: files[name].encode()).operations(), routes)


def test_a_schema_is_flat_and_has_no_references():
    schema = schema_of(tools({})["shape"])
    assert schema["required"] == ["pot", "name"]
    assert schema["properties"] == {
        "pot": {"type": "integer"},
        "name": {"type": ["string", "null"]},
        "lid": {"type": "object"},
    }


@pytest.mark.parametrize(
    ("tool", "args", "target", "body"),
    [
        ("shape", {"pot": 7, "name": "jug"}, "/v2/pots/7", b'{"pot": 7, "name": "jug"}'),
        ("shape", {"pot": "a/b?é %2F", "body_pot": 8}, "/v2/pots/a%2Fb%3F%C3%A9%20%252F", b'{"pot": 8}'),
        (
            "put_pots_search",
            {"sizes": [1, 2.5], "code": "12", "near": {"x": 3}, "X-Shelf": 4, "fired": True},
            "/v2/pots/search?sizes=1%2C2.5&code=12&near%5Bx%5D=3",
            b"fired=true",
        ),
        ("light", {"body": [1, 2]}, "/v2/firings", b"[1, 2]"),
    ],
)
def test_arguments_become_a_request_that_is_recorded_as_the_same_call(tool, args, target, body):
    operations = tools({"light": "POST /firings"})
    request = request_for(operations[tool], args, {})
    assert (request.target, request.body) == (target, body)
    found = find_operation(operations.values(), request)
    assert (found.name, arguments_of(found, request)) == (tool, args)


@pytest.mark.parametrize(
    ("ref", "words"), [("https://kiln.example/a.yaml", "never asked"), ("#/no", "nowhere"), ("#/paths/~1a", "itself")]
)
def test_a_reference_that_cannot_be_followed_is_named(ref, words):
    with pytest.raises(WorldUsageError, match=f"api/main.yaml: the .ref {ref} .*{words}"):
        tools({}, {"api/main.yaml": f'{{"openapi": "3.1.0", "paths": {{"/a": {{"$ref": "{ref}"}}}}}}'})


SERVICE = """
from fastapi import FastAPI, Form, UploadFile
from pydantic import BaseModel

app = FastAPI()


class Glaze(BaseModel):
    colour: str


@app.post("/pots/{pot_id}/glaze")
def glaze(pot_id: int, body: Glaze, coats: int = 1):
    return [pot_id, body.colour, coats]


@app.post("/photos", operation_id="upload")
async def upload(photo: UploadFile, width: int = Form()):
    return [(await photo.read()).decode(), width]
"""


def test_fastapis_own_document_gives_the_tools(repo):
    repo.write("kiln.py", SERVICE)
    world = {"kind": "http_tool", "run": "python -m uvicorn kiln:app --port ${port}", "openapi": "/openapi.json"}
    repo.contract(worlds={"api": world}, tools={"glaze": {"world": "api", "http": "POST /pots/{pot}/glaze"}})
    with repo.project() as project, project.lease() as world:
        assert world.call("glaze", pot=3, colour="teal", coats=2).result == [3, "teal", 2]
        assert world.call("glaze", pot=3).detail.startswith("HTTP 422")
        assert world.call("upload", photo="dots", width=4).result == ["dots", 4]
