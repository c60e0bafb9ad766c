"""Agents that ask for a book by something that their framework turns down, and then by its number."""

import asyncio
import json
from contextlib import suppress

ASKED = [{"book_id": "twelve"}, {"book_id": 12}]


def langchain(message):
    from lang import Find
    from pydantic import create_model

    for args in ASKED:
        Find(args_schema=create_model("Wish", book_id=int), handle_validation_error=True).invoke(args)


def openai_agents(message):
    from agents.tool_context import ToolContext
    from basket import Basket
    from sdk import Visit, lend

    for text in map(json.dumps, ASKED):
        visit = Visit.model_construct(member=2, basket=Basket())
        context = ToolContext(visit, tool_name=lend.name, tool_call_id="1", tool_arguments=text)
        asyncio.run(lend.on_invoke_tool(context, text))


def pydantic_ai(message):
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from typed import Deps, Desk, agent

    answers = iter([*(ToolCallPart("typed_lend", args) for args in ASKED), TextPart("done")])
    model = FunctionModel(lambda messages, info: ModelResponse([next(answers)]))
    agent.run_sync(message, deps=Deps(2, Desk()), model=model)


def mcp(message):
    from mcp import Client
    from served import official

    asyncio.run(_ask_server(Client(official), "mcp_lend"))


def fastmcp(message):
    from fastmcp import Client
    from served import fast

    asyncio.run(_ask_server(Client(fast), "fast_lend"))


async def _ask_server(client, tool):
    async with client:
        for args in ASKED:
            with suppress(Exception):
                await client.call_tool(tool, args)


def crewai(message):
    from crew import Lend

    for args in ASKED:
        with suppress(ValueError):
            Lend().to_structured_tool().invoke(args)


def smolagents(message):
    from smol import calling

    for args in ASKED:
        with suppress(Exception):
            calling.execute_tool_call("smol_lend", args)


def adk(message):
    from types import SimpleNamespace

    from google.adk.tools.function_tool import FunctionTool
    from kit import adk_lend

    for args in [{}, ASKED[1]]:  # ADK checks only that arguments are there
        asyncio.run(FunctionTool(adk_lend).run_async(args=args, tool_context=SimpleNamespace(state={"member": 2})))
