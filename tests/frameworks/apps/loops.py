"""Agents on the real SDKs, each as its users write it. None knows where its model is."""

import asyncio
import gc
import json
import os

import agents
import anthropic
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from library import tools
from pydantic import BaseModel

TOOLS = {"find_book": tools.find_book, "lend_book": tools.lend_book}
history = []


class Finding(BaseModel):
    book_id: int


class Lending(Finding):
    member_id: int
    days: int


class Receipt(BaseModel):
    title: str
    days: int


class Screening(BaseModel):
    allowed: bool


SHAPES = {"find_book": Finding, "lend_book": Lending}


def use(name, arguments):
    try:
        return json.dumps(TOOLS[name](**(json.loads(arguments) if isinstance(arguments, str) else arguments)))
    except (ValueError, TypeError) as error:
        return f"Error: {error}"


def chat(message, way="plain", retries=2, **options):
    api = openai.OpenAI(max_retries=retries, **options).chat.completions
    offered = [openai.pydantic_function_tool(shape, name=name) for name, shape in SHAPES.items()]
    history.append({"role": "user", "content": message})
    while True:
        request = {"model": "any", "messages": history, "tools": offered}
        if way == "streamed":
            text, calls = "", {}
            for chunk in api.create(**request, stream=True):
                text += chunk.choices[0].delta.content or ""
                for piece in chunk.choices[0].delta.tool_calls or ():
                    call = calls.setdefault(piece.index, [piece.id, piece.function.name, ""])
                    call[2] += piece.function.arguments
            calls = list(calls.values())
        else:
            if way == "helper":
                with api.stream(**request, stream_options={"include_usage": True}) as stream:
                    answer = stream.get_final_completion()
            else:
                answer = api.parse(**request, response_format=Receipt) if way == "parse" else api.create(**request)
            said = answer.choices[0].message
            assert answer.usage.total_tokens
            text = said.parsed.model_dump_json() if getattr(said, "parsed", None) else said.content
            calls = [(one.id, one.function.name, one.function.arguments) for one in said.tool_calls or ()]
        made = [{"id": id, "type": "function", "function": {"name": n, "arguments": a}} for id, n, a in calls]
        history.append({"role": "assistant", "content": text, **({"tool_calls": made} if made else {})})
        history.extend({"role": "tool", "tool_call_id": id, "content": use(n, a)} for id, n, a in calls)
        if not calls:
            return text


def responses(message, way="plain"):
    """The provider keeps this one's history."""
    api = openai.OpenAI().responses
    offered = [{"type": "function", "name": n, "parameters": shape.model_json_schema()} for n, shape in SHAPES.items()]
    given = message
    while True:
        request = {"model": "any", "input": given, "tools": offered}
        request.update({"previous_response_id": history[-1]} if history else {})
        if way == "streamed":
            events = list(api.create(**request, stream=True))
            answer = events[-1].response
            assert "".join(one.delta for one in events if one.type.endswith("text.delta")) == answer.output_text
        elif way == "helper":
            with api.stream(**request) as stream:
                answer = stream.get_final_response()
        else:
            answer = api.parse(**request, text_format=Receipt) if way == "parse" else api.create(**request)
        history.append(answer.id)
        calls = [one for one in answer.output if one.type == "function_call"]
        given = [
            {"type": "function_call_output", "call_id": c.call_id, "output": use(c.name, c.arguments)} for c in calls
        ]
        if not calls:
            return answer.output_parsed.model_dump_json() if way == "parse" else answer.output_text


def messages(message, way="plain"):
    api = anthropic.Anthropic().messages
    offered = [{"name": name, "input_schema": shape.model_json_schema()} for name, shape in SHAPES.items()]
    history.append({"role": "user", "content": message})
    while True:
        request = {"model": "any", "max_tokens": 500, "messages": history, "tools": offered}
        if way == "streamed":
            blocks, arguments = [], ""
            for event in api.create(**request, stream=True):
                if event.type == "content_block_start":
                    blocks.append(event.content_block)
                elif event.type == "content_block_delta" and event.delta.type == "text_delta":
                    blocks[-1].text += event.delta.text
                elif event.type == "content_block_delta":
                    arguments += event.delta.partial_json
                elif event.type == "content_block_stop" and arguments:
                    blocks[-1].input, arguments = json.loads(arguments), ""
        elif way == "helper":
            with api.stream(**request) as stream:
                blocks = stream.get_final_message().content
        else:
            blocks = api.create(**request).content
        history.append({"role": "assistant", "content": blocks})
        calls = [one for one in blocks if one.type == "tool_use"]
        if not calls:
            return blocks[0].text
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": use(c.name, c.input)} for c in calls]
        history.append({"role": "user", "content": results})


def desk(**options):
    return agents.Agent(name="Desk", tools=[agents.function_tool(one) for one in TOOLS.values()], **options)


def desk_on_chat():
    return desk(model=agents.OpenAIChatCompletionsModel("any", openai.AsyncOpenAI()))


async def desk_streamed(message, on_chat=False):
    run = agents.Runner.run_streamed(
        desk_on_chat() if on_chat else desk(), [*history, {"role": "user", "content": message}]
    )
    events = [one.data async for one in run.stream_events() if one.type == "raw_response_event"]
    history[:] = run.to_input_list()
    return "".join(one.delta for one in events if one.type == "response.output_text.delta")


async def screen(context, agent, message):
    await asyncio.sleep(0.1)  # so that the agent beside it asks first
    verdict = (await agents.Runner.run(agents.Agent(name="Screen", output_type=Screening), message)).final_output
    return agents.GuardrailFunctionOutput(verdict, tripwire_triggered=not verdict.allowed)


def triage():
    reviewed = desk(output_guardrails=[agents.output_guardrail(screen)])
    return agents.Agent(name="Triage", handoffs=[reviewed], input_guardrails=[agents.input_guardrail(screen)])


def typed(model, structured=False):
    return pydantic_ai.Agent(model, tools=list(TOOLS.values()), output_type=Receipt if structured else str)


def graph(provider, remembering=False, **options):
    model = {"openai": ChatOpenAI, "anthropic": ChatAnthropic}[provider](model="any", **options)
    for tool in TOOLS.values():
        tool.__doc__ = "LangChain demands a description."
    return create_agent(model, list(TOOLS.values()), checkpointer=InMemorySaver() if remembering else None)


def graph_streamed():
    return graph("openai", streaming=True)


def graph_on_responses():
    return graph("openai", use_responses_api=True, streaming=True)


def graph_on_anthropic():
    return graph("anthropic", remembering=True, streaming=True)


def warmth(message):
    """Only the process that workers are forked from freezes its objects."""
    chat(message)
    return json.dumps({"forked": gc.get_freeze_count() > 0, "url": os.environ["OPENAI_BASE_URL"]})
