"""The state of an ADK session as a world."""

import pytest

AGENT = """
from google.adk.agents import Agent
from google.adk.tools import ToolContext

def reserve(title: str, tool_context: ToolContext):
    tool_context.state["held"] = [*tool_context.state.get("held", []), title]

def hours():
    return "9 to 5"

root_agent = Agent(name="desk", tools=[reserve, hours])
"""
OPENING = """
OPENING = {"held": []}

def opening():
    return {"held": []}

def start(service):
    service.create_session(app_name="desk", user_id="u", state=%s)
"""


@pytest.mark.parametrize(
    ("state", "entry"),
    [
        ("OPENING", "main:OPENING"),
        ("OPENING.copy()", "main:OPENING"),
        ("opening()", "main:opening"),
        ("None", "builtins:dict"),
    ],
)
def test_the_state_that_tools_change_is_a_world_that_starts_as_the_repos_sessions_do(discovered, state, entry):
    draft = discovered({"tools.py": AGENT, "main.py": OPENING % state})
    assert draft.get("worlds") == {"session": {"kind": "in_process", "entry": entry}}
    assert draft.get("tools") == {
        "reserve": {"entry": "tools:reserve", "inject": {"tool_context": "world:session"}},
        "hours": "tools:hours",
    }
    assert draft.get("agents", "root_agent", "inject") == {"state": "world:session"}
    assert any("starts empty" in one.question for one in draft.questions) == (state == "None")


def test_state_that_is_only_read_is_no_world(discovered):
    draft = discovered({"tools.py": AGENT.replace('tool_context.state["held"] =', "return")})
    assert not draft.get("worlds")
