"""A leave assistant on LangGraph: a model, its tools, and a checkpointer that keeps the conversation."""

from langchain_anthropic import ChatAnthropic
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from tools import book_leave, cancel_leave, get_leave

RULES = "You book leave for staff. Look at what they have first, and ask before you cancel anything."


def build(loop_back=True):
    offered = [get_leave, book_leave, cancel_leave]
    model = ChatAnthropic(model="claude-haiku-4-5").bind_tools(offered)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke([("system", RULES), *state["messages"]])]})
    graph.add_node("tools", ToolNode(offered))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    if loop_back:
        graph.add_edge("tools", "model")
    return graph.compile(checkpointer=InMemorySaver())


def miswired():
    """One edge is missing, so the model never hears what a tool said. A scripted run finds that with no key."""
    return build(loop_back=False)
