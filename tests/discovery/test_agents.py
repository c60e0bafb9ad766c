"""What discovery takes for the agent's entrypoint."""

import textwrap

import pytest
from discovery_support import STORE, asked, found

GRAPH = "from langgraph.prebuilt import create_react_agent\ndef lend(book): ...\n"
CHAT = """
    from fastapi import Depends, FastAPI
    from pydantic import BaseModel
    app, graph = FastAPI(), create_react_agent(model, [lend])
    class Body(BaseModel):
        question: str
        thread_id: str
        member: int
        verbose: bool = False
    @app.post("/ask")
    def ask(body: Body): return graph.invoke(body.question)
"""
PATTERNS = {
    "the outermost function that runs it, and not a helper": (
        """
        graph = create_react_agent(model, [lend])
        def classify(text): return model.invoke(text)
        def once(query): return graph.invoke(query)
        def answer(message): return once(message)
        """,
        {"answer": "app:answer"},
    ),
    "a function that takes a conversation's id and history too": (
        """
        graph = create_react_agent(model, [lend])
        def turn(session_id: str, user_input: str, history: list): return graph.invoke(user_input)
        """,
        {
            "turn": {
                "entry": "app:turn",
                "message": "user_input",
                "inject": {"session_id": {"value": "1"}, "history": {"value": []}},
            }
        },
    ),
    "a class with a usual method": (
        """
        class Desk:
            def __init__(self): self.graph = create_react_agent(model, [lend])
            def chat(self, message): return self.graph.invoke(message)
        """,
        {"Desk": {"from": "app:Desk"}},
    ),
    "a method of an object that the module keeps": (
        """
        class Desk:
            def serve(self, message): return client.create(tools=[lend])
        desk = Desk()
        """,
        {"Desk": "app:desk.serve"},
    ),
    "the agent that leads the others, by its usual name": (
        """
        from google.adk.agents import Agent
        loans = Agent(tools=[lend])
        desk = Agent(sub_agents=[loans])
        root_agent = desk
        """,
        {"root_agent": "app:root_agent"},
    ),
    "an object, with the context that its tools take": (
        """
        from pydantic_ai import Agent, RunContext
        class Deps: ...
        def renew(ctx: RunContext[Deps]): ...
        agent = Agent(deps_type=Deps, tools=[renew])
        """,
        {"agent": {"entry": "app:agent", "inject": {"deps": "app:Deps"}}},
    ),
    "a factory that wants a checkpointer": (
        "def build(checkpointer): return create_react_agent(model, [lend], checkpointer=checkpointer)",
        {"build": {"from": "app:build", "inject": {"checkpointer": {"value": None}}}},
    ),
    "a route": (
        CHAT,
        {
            "ask": {
                "http": "POST /ask",
                "run": "python -m uvicorn app:app --port ${port}",
                "message": "question",
                "session": "thread_id",
                "args": {"member": "${member}"},
            }
        },
    ),
    "the object behind a route whose `messages` is one text": (
        CHAT.replace("question", "messages"),
        {"graph": "app:graph"},
    ),
    "the object behind a route that wants a login": (
        CHAT.replace("body: Body", "body: Body, user=Depends(get_current_user)"),
        {"graph": "app:graph"},
    ),
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_agent_is(repo, pattern):
    source, expected = PATTERNS[pattern]
    assert found(repo, GRAPH + textwrap.dedent(source)).get("agents") == expected


def test_a_script_that_draws_a_page_is_not_the_agent(repo):
    page = "import streamlit\nfrom app import build\ngraph = build()\ndef ask(message): return graph.invoke(message)"
    files = {"app.py": GRAPH + "def build(): return create_react_agent(model, [lend])", "page.py": page}
    assert found(repo, files).get("agents") == {"build": {"from": "app:build"}}


@pytest.mark.parametrize("loop", ["while True: desk.chat(input())", "def main(): desk.chat(input())\nmain()"])
def test_a_script_that_waits_for_a_person_as_it_is_imported_is_not_the_way_to_the_agent(repo, loop):
    desk = "class Desk:\n    def chat(self, message): return create_react_agent(model, [lend]).invoke(message)"
    script = f"from app import Desk\ndesk = Desk()\ndef ask(message): return desk.chat(message)\n{loop}"
    assert found(repo, {"app.py": GRAPH + desk, "cli.py": script}).get("agents") == {"Desk": {"from": "app:Desk"}}


def test_equal_agents_are_all_written_and_asked_about(repo):
    draft = found(repo, GRAPH + "north = create_react_agent(model, [lend])\nsouth = create_react_agent(model, [lend])")
    assert list(draft.get("agents")) == ["north", "south"]
    assert "north, south" in asked(draft, "is the agent?").question


def test_no_agent_is_a_question_with_the_line_to_fill_in(repo):
    draft = found(repo, GRAPH + "model.bind_tools([lend])")
    assert (draft.get("agents"), asked(draft, "user's message").fill) == ({}, "agents: {current: MODULE:FUNCTION}")


def test_a_loop_that_asks_a_model_and_calls_the_tools_itself_is_taken_with_a_question(repo):
    source = """
        def lend(book): ...
        def renew(book): ...
        TOOLS = {"lend": lend, "renew": renew}
        def by_keyword(text): return TOOLS[text]("Tides")
        def think(user_input):
            wanted = json.loads(client.responses.create(input=user_input).output_text)
            return TOOLS.get(wanted["name"])(**wanted["args"])
    """
    draft = found(repo, source)
    assert draft.get("agents") == {"think": "app:think"}
    assert asked(draft, "think was taken for the agent")


def test_methods_that_are_named_through_their_class_are_run_and_recorded(repo):
    source = """
        import store
        SCHEMAS = [{"name": "note", "input_schema": {"type": "object", "properties": {"text": {"type": "string"}}}}]
        class Client:
            def create(self, message, tools): return tools[0]["name"], {"text": message}
        class Desk:
            def _write(self, text: str): return store.add(text)
            def serve(self, session_id: str, user_input: str):
                name, args = Client().create(user_input, tools=SCHEMAS)
                return f"Noted as {({'note': self._write})[name](**args)['id']}"
    """
    draft = found(repo, {"store.py": STORE, "app.py": source})
    repo.write("orch.yaml", draft.contract)
    repo.contract(tools={"note": {**draft.get("tools", "note"), "example": {"text": "Due"}}})
    checks = [{"inserted": "notes", "count": 1}, {"called": "note", "args": {"text": "Due"}}]
    repo.scenario(instruction="Due", solution=[{"call": "note", "args": {"text": "Due"}}], checks=checks)
    assert [trial.verdict for trial in repo.do("run").trials] == ["passed"]


def test_an_agent_gets_the_context_that_it_declares_though_no_tool_takes_it(discovered):
    source = """
from agents import Agent, function_tool

class Visitor:
    def __init__(self, member_id: int): ...

@function_tool
def hours(): ...

desk = Agent[Visitor](name="desk", instructions=lambda run, _: f"Help {run.context.member_id}", tools=[hours])
"""
    draft = discovered({"tools.py": source})
    assert draft.get("agents", "desk") == {"entry": "tools:desk", "inject": {"context": "tools:Visitor"}}
    assert draft.get("vars") == {"member_id": 1}


def test_a_function_that_was_passed_over_for_a_factory_is_asked_about(repo):
    source = "def build(): return create_react_agent(model, [lend])\n"
    draft = found(repo, GRAPH + source + "def answer(member: int, message: str): return build().invoke(message)")
    assert list(draft.get("agents")) == ["build"]
    assert "app:answer" in asked(draft, "sets up the model").fill
