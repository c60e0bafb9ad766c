"""Which tools discovery finds, and how the contract reaches each."""

import pytest
from discovery_support import STORE, asked, found, tools_of

ENTRY = {"lend": {"entry": "app:lend"}}
FROM_BUILD = {"lend": {"from": "app:build"}}
PATTERNS = {
    "a decorator under another name": (
        """
        from langchain_core.tools import tool as make
        @make("lend")
        def lend_book(book: int): ...
        model.bind_tools([lend_book])
        """,
        {"lend": {"entry": "app:lend_book"}},
    ),
    "lists that are joined and added to": (
        """
        from google.adk.agents import Agent
        def lend(book): ...
        def renew(book): ...
        def helper(): ...
        base = [lend]
        more = []
        more.append(renew)
        root_agent = Agent(tools=base + [*more])
        """,
        {**ENTRY, "renew": {"entry": "app:renew"}},
    ),
    "one place of a returned tuple": (
        """
        def lend(book): ...
        def audit(): ...
        def parts():
            return [lend], [audit]
        given, hooks = parts()
        model.bind_tools(given)
        """,
        ENTRY,
    ),
    "an agent's own decorator": (
        """
        from pydantic_ai import Agent, RunContext
        class Deps: ...
        agent = Agent("test")
        @agent.tool
        def lend(ctx: RunContext[Deps], book: int): ...
        """,
        {"lend": {"entry": "app:lend", "inject": {"ctx": "app:Deps"}}},
    ),
    "closures of a factory": (
        """
        from agents import Agent, function_tool
        def build():
            @function_tool
            def lend(book: int): ...
            return [lend]
        agent = Agent(tools=build())
        """,
        FROM_BUILD,
    ),
    "closures of a method": (
        """
        from langchain_core.tools import tool
        class Desk:
            def build(self):
                @tool
                def lend(book: int): ...
                return [lend]
        model.bind_tools(Desk().build())
        """,
        {"lend": {"from": "app:Desk.build", "inject": {"self": "app:Desk"}}},
    ),
    "a private method that is wrapped under a public name": (
        """
        from langchain_core.tools import StructuredTool
        class Desk:
            def _lend(self, book): ...
            def build(self):
                return [StructuredTool.from_function(func=self._lend, name="lend")]
        def main():
            model.bind_tools(Desk().build())
        """,
        {"lend": {"from": "app:Desk.build", "inject": {"self": "app:Desk"}}},
    ),
    "a lambda in a module's list": (
        """
        from langchain.agents import Tool, initialize_agent
        kit = [Tool(name="lend", func=lambda book: book)]
        initialize_agent(kit, model)
        """,
        {"lend": {"from": "app:kit"}},
    ),
    "a class for each tool": (
        """
        from crewai import Agent
        from crewai.tools import BaseTool
        class Lend(BaseTool):
            name: str = "lend"
            def _run(self, book): ...
        def main():
            Agent(tools=[Lend()])
        """,
        {"lend": {"from": "app:Lend"}},
    ),
    "the methods of an agent's class": (
        """
        from livekit.agents import Agent, function_tool
        class Desk(Agent):
            @function_tool
            async def lend(self, book: int): ...
            async def on_enter(self): ...
        """,
        {"lend": {"from": "app:Desk"}},
    ),
    "a toolkit that registers its methods": (
        """
        from agno.agent import Agent
        from agno.tools import Toolkit
        class Desk(Toolkit):
            def __init__(self):
                self.register(self.lend)
            def lend(self, book): ...
        agent = Agent(tools=[Desk()])
        """,
        {"lend": {"from": "app:Desk"}},
    ),
    "a raw schema and a table of functions": (
        """
        SCHEMAS = [{"type": "function", "function": {"name": "lend", "parameters": {"properties": {"book": {}}}}}]
        def do_it(book): ...
        TABLE = {"lend": do_it}
        client.chat.completions.create(tools=SCHEMAS)
        """,
        {"lend": {"entry": "app:do_it", "schema": "app:SCHEMAS"}},
    ),
    "a raw schema and a method's chain of ifs": (
        """
        SCHEMAS = [{"name": "lend", "input_schema": {"properties": {"book": {}}}}]
        class Desk:
            def execute(self, name, args):
                if name == "lend": ...
        client.messages.create(tools=SCHEMAS)
        """,
        {"lend": {"dispatch": "app:Desk.execute", "inject": {"self": "app:Desk"}, "schema": "app:SCHEMAS"}},
    ),
    "a decorator of the repo's own": (
        """
        from kit import registry
        @registry.register(name="lend")
        def lend_book(book): ...
        def helper(): ...
        """,
        {"lend": {"entry": "app:lend_book"}},
    ),
    "a plugin of Semantic Kernel": (
        """
        from semantic_kernel.functions import kernel_function
        class Desk:
            @kernel_function(description="Lends")
            def lend(self, book): ...
        kernel.add_plugin(Desk(), plugin_name="desk")
        """,
        {"lend": {"from": "app:Desk"}},
    ),
    "a function that is registered with AutoGen": (
        """
        from autogen import register_function
        def lend(book): ...
        register_function(lend, caller=assistant, executor=user)
        """,
        ENTRY,
    ),
    "syntax that is newer than orch's Python": (
        """
        from strands import Agent, tool
        type Row = dict
        def first[T](rows: list[T]) -> T: ...
        @tool
        def lend(book):
            return f"lent {book["title"]} {{"  # it's fine
        agent = Agent(tools=[lend])
        """,
        ENTRY,
    ),
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_tool_is_found_and_reached_through(repo, pattern):
    source, expected = PATTERNS[pattern]
    assert tools_of(found(repo, source)) == expected


def test_unused_tools_templates_and_a_local_file_named_for_a_framework_are_decoys(repo):
    lend = "from agents import Agent, function_tool\n@function_tool\ndef {0}(): ...\nAgent(tools=[{0}])\n"
    files = {
        "app.py": lend.format("lend") + "@function_tool\ndef spare(): ...\n",
        "templates/app.py": lend.format("sample"),
        "desk/__init__.py": "",
        "desk/agents.py": "",
    }
    draft = found(repo, files)
    assert list(draft.get("tools")) == ["lend"]
    assert asked(draft, "spare is a tool that no agent").where == "app.py:6"


def test_sub_agents_in_folders_without_an_init_file_are_one_program(repo):
    part = "from google.adk.agents import Agent\ndef {0}(): ...\nagent = Agent(tools=[{0}])\n"
    files = {
        "desk/__init__.py": "",
        "desk/agent.py": "from .parts.loans.agent import agent as a\nfrom .parts.fines.agent import agent as b\n",
        "desk/parts/loans/__init__.py": "",
        "desk/parts/loans/agent.py": part.format("lend"),
        "desk/parts/fines/agent.py": part.format("waive"),
    }
    assert found(repo, files).get("tools") == {
        "waive": "desk.parts.fines.agent:waive",
        "lend": "desk.parts.loans.agent:lend",
    }


def test_a_function_that_makes_a_librarys_tool_is_no_tool(repo):
    tools = 'from langchain_tavily import TavilySearch\ndef search():\n    "Makes it."\n    return TavilySearch()\n'
    draft = found(repo, {"tools.py": tools, "app.py": "from tools import search\nmodel.bind_tools([search()])"})
    assert (draft.get("tools"), asked(draft, "langchain_tavily.TavilySearch").where) == ({}, "tools.py:4")


def test_a_tool_whose_function_is_missing_is_a_question(repo):
    source = "from langchain.agents import Tool\nfrom gone import send\nmodel.bind_tools([Tool('mail', func=send)])"
    question = asked(found(repo, source), "The tool mail")
    assert (question.fill, question.where) == ("tools: {mail: MODULE:FUNCTION}", "app.py:3")


@pytest.mark.parametrize(("above", "below"), [("@server.list_tools()", ""), ("", "server.list_tools()(offer)")])
def test_a_low_level_mcp_server_has_the_tools_that_it_lists(repo, above, below):
    source = f"""
        from mcp import Tool
        from mcp.server import Server
        server = Server("desk")
        {above}
        def offer(): return [Tool(name="lend", inputSchema={{}})]
        {below}
        if __name__ == "__main__": ...
    """
    draft = found(repo, source)
    assert (tools_of(draft), draft.get("worlds", "server", "run")) == ({"lend": {"world": "server"}}, "python -m app")


def test_an_mcp_server_from_a_factory_becomes_a_world_over_the_store(repo):
    server = """
        import store
        from mcp.server.fastmcp import FastMCP
        def build():
            server = FastMCP("desk")
            @server.tool()
            def note(text: str): return store.add(text)
            return server
    """
    draft = found(repo, {"store.py": STORE, "app.py": server})
    run = "python -c 'from app import build; build().run()'"
    assert draft.get("worlds", "server") == {"kind": "mcp", "run": run, "uses": ["db"]}
    assert tools_of(draft) == {"note": {"world": "server"}}


@pytest.mark.parametrize(
    "content",
    [
        b"print 'Python 2'\n",
        b"name = '\xe9'\n",
        "x = 1\n".encode("utf-16"),
        b"x = 1\0\n",
        b"# coding: nonesuch\n",
        b"x = " + b"(" * 5000 + b")" * 5000,
        b"x = " + b'f"{' * 5000,
        b"x = 1\n" * 200_000,
    ],
    ids=["python 2", "latin-1", "utf-16", "nul", "unknown coding", "deep", "deep f-string", "huge"],
)
def test_a_file_that_cannot_be_read_is_a_question_and_the_rest_is_found(repo, content):
    draft = found(repo, {"odd.py": content, "app.py": "def lend(): ...\nmodel.bind_tools([lend])"})
    assert tools_of(draft) == ENTRY
    assert asked(draft, "was not read").where.startswith("odd.py:")


def test_circles_and_long_chains_end(repo):
    chain = "".join(f"v{n + 1} = v{n}\n" for n in range(2000))
    branches = "def pick(x):\n    if x: ...\n" + "".join(f"    elif x == {n}: ...\n" for n in range(400))
    circle = "class A(A): ...\ndef f(): return [f(), *g]\ng = f() + g\ns = " + " + ".join(["'a'"] * 900)
    source = f"v0 = []\n{chain}{branches}{circle}\ndef lend(): ...\nmodel.bind_tools([lend, *g, *v2000, A()])"
    assert tools_of(found(repo, source)) == ENTRY


def test_a_decorator_of_an_unknown_librarys_agent_hands_over_a_tool_but_an_event_handler_does_not(discovered):
    source = """
from parlour import DeskAgent, Queue

desk, jobs = DeskAgent(), Queue()

@desk.function("reserve")
def reserve_title(title: str): ...

@desk.tool
def hours(): ...

@desk.on("hangup")
def tidy(): ...

@jobs.function
def nightly(): ...
"""
    draft = discovered({"tools.py": source})
    assert draft.get("tools") == {"reserve": "tools:reserve_title", "hours": "tools:hours"}
