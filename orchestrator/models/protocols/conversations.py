"""The conversations that OpenAI holds for the Responses API, as a scripted run keeps them.

A protocol has no state, so a conversation is worked out from the trial's earlier requests and their answers.
"""

import re
from collections.abc import Sequence
from urllib.parse import parse_qsl

from orchestrator.plugin import ModelRequest

from .common import Json, as_object, objects_in

_ENDPOINT = re.compile(r".*/conversations(?:/(?P<id>[\w-]+)(?P<items>/items(?:/(?P<item>[\w-]+))?)?)?")
_USUAL_PAGE = 20

Earlier = Sequence[tuple[ModelRequest, Json]]


def is_about_one(request: ModelRequest) -> bool:
    """Return True for a request that makes a conversation or names one. A list of the user's is neither."""
    path = _ENDPOINT.fullmatch(request.endpoint)
    return path is not None and (bool(path["id"]) or request.method == "POST")


def id_in_path(request: ModelRequest) -> str:
    path = _ENDPOINT.fullmatch(request.endpoint)
    if path and path["id"]:
        return path["id"]
    return ""


def write_answer(request: ModelRequest, earlier: Earlier) -> Json | None:
    path = _ENDPOINT.fullmatch(request.endpoint)
    if not path or not is_about_one(request):
        return None
    conversation = path["id"] or f"conv_orch{len(earlier)}"
    if path["items"] and not path["item"]:
        if request.method == "POST":
            return _list(_as_items(request.body.get("items"), len(earlier)), has_more=False)
        return _page(_items_of(conversation, earlier), dict(parse_qsl(request.path.partition("?")[2])))
    if path["item"] and request.method == "GET":
        return next((item for item in _items_of(conversation, earlier) if item["id"] == path["item"]), None)
    if request.method == "DELETE" and not path["item"]:
        return {"id": conversation, "object": "conversation.deleted", "deleted": True}

    metadata = {}
    for asked, answer in [*earlier, (request, {"id": conversation})]:
        if answer.get("id") == conversation and "metadata" in asked.body:
            metadata = as_object(asked.body["metadata"])
    return {"id": conversation, "object": "conversation", "created_at": 1, "metadata": metadata}


def _items_of(conversation: str, earlier: Earlier) -> list[Json]:
    items: list[Json] = []
    for number, (request, answer) in enumerate(earlier):
        named = request.body.get("conversation")
        if conversation in (named, as_object(named).get("id")) and "output" in answer:
            items += _as_items(request.body.get("input"), number) + objects_in(answer["output"])
        elif conversation not in (id_in_path(request), answer.get("id")):
            continue
        elif request.method == "DELETE":
            items = [item for item in items if not request.endpoint.endswith(f"/items/{item['id']}")]
        else:
            items += _as_items(request.body.get("items"), number)
    return items


def _as_items(given: object, request_number: int) -> list[Json]:
    """Return input as a conversation lists it: each item has an id and a type, and a message's content has parts."""
    if isinstance(given, str):
        given = [{"role": "user", "content": given}]
    items = []
    for index, written in enumerate(objects_in(given)):
        item = {"id": f"item_orch{request_number}_{index}", "type": "message", "status": "completed", **written}
        if isinstance(item.get("content"), str):
            part: Json = {"type": "input_text", "text": item["content"]}
            if item.get("role") == "assistant":
                part |= {"type": "output_text", "annotations": []}
            item["content"] = [part]
        items.append(item)
    return items


def _page(items: list[Json], query: dict[str, str]) -> Json:
    if query.get("order") != "asc":
        items = items[::-1]
    ids = [item["id"] for item in items]
    if query.get("after") in ids:
        items = items[ids.index(query["after"]) + 1 :]
    size = _USUAL_PAGE
    if query.get("limit", "").isdecimal():
        size = int(query["limit"])
    return _list(items[:size], has_more=len(items) > size)


def _list(items: list[Json], has_more: bool) -> Json:
    ids = [item["id"] for item in items] or [None]
    return {"object": "list", "data": items, "first_id": ids[0], "last_id": ids[-1], "has_more": has_more}
