"""A plugin for a made-up API. The model and the wish for a stream are in the path, and tool calls have no ids."""

import json
import re
from dataclasses import replace

from orchestrator.plugin import (
    ModelAnswer,
    ModelEvent,
    ModelMessage,
    ModelPrompt,
    ModelProtocol,
    ModelRequest,
    ModelToolCall,
    hookimpl,
)

ENDPOINT = re.compile(r"/v2/models/(?P<model>[\w-]+):(?P<action>compose|streamCompose|measure)")


def action_of(request):
    match = ENDPOINT.fullmatch(request.endpoint)
    return match["action"] if match else None


def text_in(parts):
    return "".join(part.get("text", "") for part in parts)


def calls_in(parts, earlier_calls=0):
    calls = [part["call"] for part in parts if "call" in part]
    return [
        ModelToolCall(f"call{number}", call["name"], json.dumps(call["args"]))
        for number, call in enumerate(calls, earlier_calls)
    ]


def write_parts(text, calls):
    parts = [{"call": {"name": call.name, "args": json.loads(call.arguments)}} for call in calls]
    return [{"text": text}, *parts] if text else parts


class Lyre(ModelProtocol):
    id = "lyre"
    url_variables = ("LYRE_URL",)
    default_url = "https://api.lyre.test"
    key_variable = "LYRE_KEY"
    key_headers = {"x-lyre-key": ""}
    model_prefixes = ("lyre-",)
    unrecorded_fields = ("trace",)

    def is_completion(self, request):
        return action_of(request) in ("compose", "streamCompose")

    def is_auxiliary(self, request):
        return action_of(request) == "measure"

    def model_name(self, request):
        match = ENDPOINT.fullmatch(request.endpoint)
        return match["model"] if match else ""

    def is_streamed(self, request):
        return action_of(request) == "streamCompose"

    def without_stream(self, request):
        return replace(request, path=request.endpoint.replace(":streamCompose", ":compose"))

    def read_prompt(self, request):
        messages = []
        call_count = 0
        result_count = 0
        for entry in request.body["contents"]:
            if "result" in entry:
                messages.append(ModelMessage("tool", entry["result"], call_id=f"call{result_count}"))
                result_count += 1
            else:
                calls = calls_in(entry["parts"], call_count)
                call_count += len(calls)
                role = "assistant" if entry["role"] == "model" else entry["role"]
                messages.append(ModelMessage(role, text_in(entry["parts"]), calls))
        return ModelPrompt(messages, request.body.get("functions", {}))

    def is_answer(self, body):
        return isinstance(body.get("parts"), list)

    def read_answer(self, body):
        return ModelAnswer(text=text_in(body["parts"]), calls=calls_in(body["parts"]), input_tokens=body.get("read", 0))

    def write_answer(self, answer, request):
        return {"parts": write_parts(answer.text, answer.calls), "read": answer.input_tokens, "done": True}

    def write_auxiliary(self, request, tokens):
        return {"size": tokens} if self.is_auxiliary(request) else None

    def split_answer(self, body, request):
        for part in body["parts"]:
            yield ModelEvent({"parts": [part]})
        yield ModelEvent({**body, "parts": []})

    def join_events(self, events):
        body = {"parts": []}
        for event in events:
            body = {**body, **event.data, "parts": body["parts"] + event.data["parts"]}
        return body

    def ends_answer(self, event):
        return event.data.get("done", False)

    def write_error(self, status, message):
        return {"trouble": message}

    def read_error(self, body):
        return body.get("trouble", "")

    def is_account_error(self, message):
        return "out of strings" in message

    def write_request(self, model, prompt, max_tokens):
        contents = []
        for message in prompt.messages:
            if message.role == "tool":
                contents.append({"result": message.text})
            else:
                role = "model" if message.role == "assistant" else message.role
                contents.append({"role": role, "parts": write_parts(message.text, message.calls)})
        return ModelRequest(f"/v2/models/{model}:compose", {"contents": contents, "functions": dict(prompt.tools)})


@hookimpl
def orch_model_protocols():
    return [Lyre]
