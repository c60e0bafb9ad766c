"""The OpenAI Agents SDK, with a context whose base class needs things that only a running app has."""

from __future__ import annotations

import json
import socket

from agents import (
    Agent,
    FunctionTool,
    Model,
    ModelResponse,
    OpenAIChatCompletionsModel,
    RunContextWrapper,
    Usage,
    function_tool,
    handoff,
)
from basket import Basket
from library import tools
from openai import AsyncOpenAI
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText
from pydantic import BaseModel, ConfigDict


class Request(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    client: AsyncOpenAI


class Visit(Request):
    member: int
    basket: Basket


@function_tool(name_override="sdk_lend")
async def lend(wrapper: RunContextWrapper[Visit], book_id: int) -> dict:
    loan = tools.lend_book(book_id, wrapper.context.member)
    if "error" not in loan:
        wrapper.context.basket.books.append(book_id)
    return loan


@function_tool
def sdk_basket(wrapper: RunContextWrapper[Visit]) -> list[int]:
    return wrapper.context.basket.books


@function_tool
def sdk_client(wrapper: RunContextWrapper[Visit]) -> str:
    try:
        return str(wrapper.context.client.base_url)
    except Exception:
        return "all is well"


async def find(wrapper, text):
    return tools.find_book(json.loads(text).get("book_id"))


by_hand = FunctionTool("sdk_find", "Finds.", {"type": "object", "properties": {"book_id": {"type": "integer"}}}, find)


class Scripted(Model):
    def __init__(self, wanted):
        self.wanted = wanted

    def stream_response(self, *args, **options):
        raise NotImplementedError

    async def get_response(self, system_instructions, input, *args, **options):
        heard = "".join(one["content"] for one in input if one.get("role") == "user")
        call = f"{self.wanted}-{heard}"
        said = ResponseFunctionToolCall(
            type="function_call", name=self.wanted, arguments='{"book_id": 12}', call_id=call
        )
        if input[-1].get("call_id") == call:
            text = ResponseOutputText(type="output_text", text=f"heard {heard}", annotations=[])
            said = ResponseOutputMessage(id=heard, type="message", role="assistant", status="completed", content=[text])
        return ModelResponse([said], Usage(), None)


desk = Agent(name="desk", model=Scripted("sdk_lend"), tools=[lend])
triage = Agent(name="triage", model=Scripted("transfer_to_desk"), handoffs=[handoff(desk)])
finder = Agent(name="finder", model=Scripted("sdk_find"), tools=[by_hand])


def unserved():
    unserved.port = socket.socket()  # bound and not listening, so it refuses
    unserved.port.bind(("127.0.0.1", 0))
    client = AsyncOpenAI(api_key="none", base_url=f"http://127.0.0.1:{unserved.port.getsockname()[1]}", max_retries=0)
    return Agent(name="desk", model=OpenAIChatCompletionsModel("any", client))
