"""A plain tool-calling loop. It uses no SDK, so that the tutorial has nothing to install."""

import json
import os
from urllib.request import Request, urlopen

from tools import book_class, list_classes

PROMPT = "You work at the desk of an evening school. Book a class only when you are asked to."
FUNCTIONS = {"list_classes": list_classes, "book_class": book_class}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "list_classes",
            "description": "List the classes and their free places.",
            "parameters": {"type": "object", "properties": {}},
        },
    },
    {
        "type": "function",
        "function": {
            "name": "book_class",
            "description": "Book one place in a class.",
            "parameters": {
                "type": "object",
                "properties": {"class_id": {"type": "integer"}, "name": {"type": "string"}},
                "required": ["class_id", "name"],
            },
        },
    },
]


def complete(messages, tools):
    url = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1") + "/chat/completions"
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    body = {"model": "gpt-5-mini", "messages": messages, "tools": tools}
    with urlopen(Request(url, json.dumps(body).encode(), headers)) as response:
        return json.load(response)["choices"][0]["message"]


def run(message: str) -> str:
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": message}]
    while True:
        messages.append(answer := complete(messages, tools=TOOLS))
        if not answer.get("tool_calls"):
            return answer["content"]
        for call in answer["tool_calls"]:
            tool, args = FUNCTIONS[call["function"]["name"]], json.loads(call["function"]["arguments"])
            result = tool(**args)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
