"""What OpenAI's and Anthropic's APIs have in common, and functions that read JSON of any shape without raising."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import unquote

from orchestrator.plugin import ModelMessage, ModelProtocol, ModelRequest

from .embeddings import write_embeddings

Json = dict[str, Any]

_STREAM_FIELDS = ("stream", "stream_options")
_MODELS_ENDPOINT = re.compile(r".*/models(?:/(?P<model>[\w.:%-]+))?")
# An error about a request may quote the agent's names and words, so a word such as "billing" alone shows nothing.
_ACCOUNT_ERROR = re.compile(
    r"your credit balance|reached your [\w ]*usage limits?\b|plan and billing details|billing (hard|soft) limit"
    r"|billing (is |has )?(not |been )+(active|enabled|disabled)|enable billing|API key (not valid|expired)"
    r"|incorrect API key",
    re.IGNORECASE,
)


def as_object(value: Any) -> Json:
    """Return the value if it is a JSON object, or else an empty one."""
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[Json]:
    """Return the JSON objects in a list, or none if the value is not a list."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def as_count(value: Any) -> int:
    """Return the value if it is a count of tokens, or else 0."""
    if isinstance(value, int) and value > 0:
        return value
    return 0


def text_of(content: Any) -> str:
    """Return the text of a message's content, which is a string or a list of parts."""
    if content is None:
        return ""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "".join(str(part.get("text") or part.get("refusal") or "") for part in objects_in(content))
    return json.dumps(content)


def tool_result(call_id: Any, content: Any) -> ModelMessage:
    """Return the message for a tool's result. The older `function` messages have no id."""
    if call_id is None:
        return ModelMessage("tool", text_of(content))
    return ModelMessage("tool", text_of(content), call_id=str(call_id))


def split_text(text: str) -> list[str]:
    """Split text into several pieces, so that a client which keeps only one piece of a stream is found out."""
    size = max(8, len(text) // 8)
    return [text[start : start + size] for start in range(0, len(text), size)]


def _describe_model(name: str) -> Json:
    """Return a model's description, with the fields of both providers."""
    openai = {"object": "model", "created": 1, "owned_by": "orch"}
    anthropic = {"type": "model", "created_at": "1970-01-01T00:00:01Z", "display_name": name}
    return {"id": name, **openai, **anthropic}


class CommonProtocol(ModelProtocol):
    """An API that has the model's name and the `stream` flag in the body, and one endpoint for completions."""

    completion_endpoint: ClassVar[str]
    """How the path of a completion request ends. Compatible servers put what they like before it."""
    token_count_endpoint: ClassVar[str | None] = None
    other_endpoints: ClassVar[tuple[str, ...]] = ()
    """How the paths of the other POST requests that are passed on end."""

    # Recordings were made without any of these, whichever API they were of, so replay must ignore them all.
    unrecorded_fields = ("user", "metadata", "prompt_cache_key", "safety_identifier")
    unordered_fields = ("tools", "functions", "required")

    def is_completion(self, request: ModelRequest) -> bool:
        return request.method == "POST" and request.endpoint.endswith(self.completion_endpoint)

    def is_auxiliary(self, request: ModelRequest) -> bool:
        if request.method == "GET":
            return bool(_MODELS_ENDPOINT.fullmatch(request.endpoint))
        if request.method == "POST":
            return self._counts_tokens(request) or request.endpoint.endswith(self.other_endpoints)
        return False

    def _counts_tokens(self, request: ModelRequest) -> bool:
        return self.token_count_endpoint is not None and request.endpoint.endswith(self.token_count_endpoint)

    def model_name(self, request: ModelRequest) -> str:
        return str(request.body.get("model") or "")

    def is_streamed(self, request: ModelRequest) -> bool:
        return bool(request.body.get("stream"))

    def without_stream(self, request: ModelRequest) -> ModelRequest:
        body = {name: value for name, value in request.body.items() if name not in _STREAM_FIELDS}
        return replace(request, body=body)

    def write_auxiliary(self, request: ModelRequest, tokens: int) -> Json | None:
        if self._counts_tokens(request):
            return {"input_tokens": tokens}
        models = _MODELS_ENDPOINT.fullmatch(request.endpoint)
        if request.method != "GET" or not models:
            return None
        if models["model"]:
            return _describe_model(unquote(models["model"]))
        return {"object": "list", "data": [_describe_model("scripted")], "has_more": False}

    def write_error(self, status: int, message: str) -> Json:
        """Return the error in a form that the SDKs of both providers read."""
        if status == 401:
            error_type = "authentication_error"
        elif status == 429:
            error_type = "rate_limit_error"
        elif status < 500:
            error_type = "invalid_request_error"
        else:
            error_type = "api_error"
        return {"type": "error", "error": {"type": error_type, "message": message, "code": None, "param": None}}

    def is_account_error(self, message: str) -> bool:
        return bool(_ACCOUNT_ERROR.search(message))

    def list_models(self, send: Callable[[ModelRequest], Json]) -> list[str]:
        body = send(self._own_request("/models", {}, "GET"))
        return [str(model.get("id")) for model in objects_in(body.get("data"))]

    def _own_request(self, endpoint: str, body: Json, method: str = "POST") -> ModelRequest:
        return ModelRequest(f"/v1{endpoint}", body, method)


class OpenAIProtocol(CommonProtocol):
    """What OpenAI's two APIs share. Azure and some compatible servers take the key in a header of their own."""

    base_path = "/v1"
    key_headers = {"authorization": "Bearer ", "x-api-key": "", "api-key": ""}
    token_count_endpoint = "/input_tokens"
    other_endpoints = ("/embeddings", "/moderations", "/completions")

    def write_auxiliary(self, request: ModelRequest, tokens: int) -> Json | None:
        if request.method == "POST" and request.endpoint.endswith("/embeddings"):
            return write_embeddings(request.body, self.model_name(request), tokens)
        return super().write_auxiliary(request, tokens)
