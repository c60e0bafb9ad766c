"""Google's ADK."""

from google.adk.agents import Agent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.tools import ToolContext
from google.genai import types
from library import tools


def adk_lend(book_id: int, tool_context: ToolContext) -> dict:
    """Lends a book."""
    return tools.lend_book(book_id, tool_context.state["member"])


class Model(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        contents = llm_request.contents
        heard = "".join(part.text or "" for one in contents if one.role == "user" for part in one.parts)
        part = types.Part.from_function_call(name="adk_lend", args={"book_id": 12})
        if contents[-1].parts[-1].function_response:
            part = types.Part(text=f"heard {heard}")
        yield LlmResponse(content=types.Content(role="model", parts=[part]))


root_agent = Agent(name="desk", model=Model(model="scripted"), tools=[adk_lend])
