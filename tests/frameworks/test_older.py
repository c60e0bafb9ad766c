"""Earlier major versions of the common frameworks, which many repos pin: `make test-frameworks`."""

import pytest

pytestmark = pytest.mark.frameworks

MEMBER = {"member": {"value": 2}}
BOOK = {"book_id": 12}
TOOLS = {
    "lang_lend": {"from": "older:executor"},
    "sdk_lend": {"entry": "sdk:lend", "inject": MEMBER},
    "typed_lend": {"from": "typed:agent", "inject": MEMBER},
    "mcp_lend": {"entry": "older:mcp_lend"},
    "fast_lend": {"entry": "older:fast_lend"},
}
AGENTS = {
    "lang": "older:executor",
    "sdk": {"entry": "sdk:triage", "inject": MEMBER},
    "typed": {"entry": "typed:agent", "inject": MEMBER},
}


@pytest.fixture(scope="module")
def bench(open_bench):
    return open_bench("older.txt", tools={name: {**one, "example": BOOK} for name, one in TOOLS.items()}, agents=AGENTS)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_is_validated_and_gets_its_context(bench, tool):
    assert bench.arguments(tool) == ["book_id"]
    right, wrong = bench.calls((tool, {"book_id": "12"}), (tool, {"book_id": "twelve"}))
    assert right.status == "ok", right.detail
    assert wrong.status == "refused" and "valid integer" in wrong.detail


@pytest.mark.parametrize("name", AGENTS)
def test_an_agents_calls_are_recorded_and_it_remembers_the_conversation(bench, name):
    conversation, calls = bench.talk(name)
    assert conversation.replies == ["heard a", "heard ab"], conversation
    assert calls == [(turn, f"{name}_lend", BOOK) for turn in (1, 2)]


def test_the_gate_passes(bench):
    assert bench.gate() == ({}, set(TOOLS))
