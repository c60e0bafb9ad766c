"""LangChain, LangGraph, the OpenAI Agents SDK, pydantic-ai, MCP and raw schemas, on the real packages."""

import pytest
from support import require_own_network

MEMBER = {"member": {"value": 2}}
BOOK = {"book_id": 12}
LENDING = {
    "lang_lend": {"entry": "lang:lend", "inject": MEMBER},
    "sdk_lend": {"from": "sdk:triage", "inject": {"wrapper": "sdk:Visit", **MEMBER}},
    "typed_lend": {"entry": "typed:lend", "inject": {"run": {"value": {"member": 2}}}},
    "mcp_lend": {"entry": "served:lend"},
    "fast_lend": {"from": "served:fast"},
    "openai_lend": {"entry": "raw:openai_lend", "schema": "raw:OPENAI", "inject": MEMBER},
    "anthropic_lend": {"dispatch": "raw:execute", "schema": "raw:ANTHROPIC", "inject": MEMBER},
}
TOOLS = {
    **{name: {**tool, "example": BOOK, "writes": True} for name, tool in LENDING.items()},
    "lang_find": {"from": "lang:remembering"},
    "lang_state": {"entry": "lang:lang_state", "inject": {"config": {"value": {"branch": "leeds"}}}},
    "sdk_basket": {"entry": "sdk:sdk_basket", "inject": MEMBER},
    "sdk_client": "sdk:sdk_client",
    "sdk_find": "sdk:by_hand",
    "typed_whose": "typed:typed_whose",
}
AGENTS = {
    "graph": ("lang_lend", {"entry": "lang:graph", "inject": MEMBER}),
    "checkpointed": ("lang_find", {"from": "lang:remembering"}),
    "chain": ("lang_find", "lang:chain"),
    "handing_off": ("sdk_lend", {"entry": "sdk:triage", "inject": MEMBER}),
    "by_hand": ("sdk_find", "sdk:finder"),
    "pydantic": ("typed_lend", {"entry": "typed:agent", "inject": {"deps": "typed:Deps", **MEMBER}}),
    "raw": ("anthropic_lend", "raw:agent"),
}
MISFITS = {
    "langchain": "lang_find",
    "openai_agents": "sdk_lend",
    "pydantic_ai": "typed_lend",
    "mcp": "mcp_lend",
    "fastmcp": "fast_lend",
}


@pytest.fixture(scope="module")
def bench(open_bench):
    others = {"asking": "lang:asking", "unserved": {"from": "sdk:unserved"}, "unprovided": "sdk:desk"}
    others |= {f"misfit_{name}": f"misfits:{name}" for name in MISFITS}
    agents = {**{name: one for name, (_, one) in AGENTS.items()}, **others}
    worlds = {"kept": {"kind": "in_process", "entry": "basket:load"}}
    return open_bench("common.txt", worlds=worlds, tools=TOOLS, agents=agents)


@pytest.mark.parametrize("tool", LENDING)
def test_a_tool_gets_its_context_and_the_model_is_not_shown_it(bench, tool):
    assert bench.arguments(tool) == ["book_id"]
    (call,) = bench.calls((tool, BOOK))
    assert call.status == "ok" and call.result["days"] == 14, call.detail


@pytest.mark.parametrize("tool", list(LENDING)[:5])
def test_the_frameworks_validation_converts_and_refuses_arguments(bench, tool):
    converted, wrong, missing = bench.calls((tool, {"book_id": "12"}), (tool, {"book_id": "twelve"}), (tool, {}))
    assert [call.status for call in (converted, wrong, missing)] == ["ok", "refused", "refused"]
    assert "valid integer" in wrong.detail


def test_langchains_config_state_and_call_id_are_supplied(bench):
    assert bench.arguments("lang_state") == []
    assert bench.calls(("lang_state", {}))[0].result == "leeds [] True"


def test_a_context_that_cannot_be_made_whole_still_holds_the_world_of_its_fields_class(bench):
    assert bench.calls(("sdk_lend", BOOK), ("sdk_basket", {}))[1].result == [10, 12]


def test_reading_what_could_not_be_made_names_the_line_even_if_the_tool_hides_it(bench):
    field, whole = bench.calls(("sdk_client", {}), ("typed_whose", {}))
    assert (field.status, whole.status) == ("crashed", "crashed")
    assert "inject: {client: MODULE:FACTORY}" in field.detail
    assert "inject: {run: {value: VALUE}}" in whole.detail


def test_the_gate_fails_only_the_tools_whose_context_is_lacking(bench):
    failed, succeeded = bench.gate()
    assert failed.keys() == {"sdk_client", "typed_whose"}, failed
    assert all("Add to orch.yaml:  inject:" in detail for detail in failed.values())
    assert succeeded == TOOLS.keys() - failed.keys()


@pytest.mark.parametrize("name", AGENTS)
def test_an_agents_calls_are_recorded_by_declared_name_and_it_remembers_the_conversation(bench, name):
    conversation, calls = bench.talk(name)
    assert conversation.replies == ["heard a", "heard ab"], conversation
    assert calls == [(turn, AGENTS[name][0], BOOK) for turn in (1, 2)]


def test_a_graphs_interrupt_is_its_reply_and_the_next_message_resumes_it(bench):
    assert bench.talk("asking")[0].replies == ["sure?", "you said b"]


@pytest.mark.parametrize(
    ("name", "said"), [("unprovided", "inject: {member: {value: VALUE}}"), ("unserved", "APIConnectionError")]
)
def test_a_missing_provider_or_context_is_not_the_agents_failure(bench, name, said):
    require_own_network()
    conversation, _ = bench.talk(name)
    assert conversation.failure == ""
    assert said in conversation.error


@pytest.mark.parametrize("name", MISFITS)
def test_a_call_that_the_framework_turns_down_is_noted_apart_from_those_that_are_made(bench, name):
    tool = MISFITS[name]
    assert bench.attempts(f"misfit_{name}") == [[(tool, {"book_id": "twelve"})], [(tool, BOOK)]]
