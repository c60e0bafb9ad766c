"""Google's ADK, CrewAI, smolagents and LiveKit, on the real packages: `make test-frameworks`."""

import pytest

pytestmark = pytest.mark.frameworks

BOOK = {"book_id": 12}
STATE = {"value": {"member": 2}}
TOOLS = {
    "adk_lend": {"entry": "kit:adk_lend", "inject": {"tool_context": STATE}},
    "crew_lend": {"from": "crew:Lend"},
    "lend_a_book": {"entry": "crew:decorated"},
    "smol_lend": {"entry": "smol:smol_lend"},
    "smol_class": {"from": "smol:coding"},
}
AGENTS = {
    "adk": ("adk_lend", {"entry": "kit:root_agent", "inject": {"state": STATE}}),
    "crewai_agent": ("crew_lend", {"from": "crew:agent"}),
    "crewai_crew": ("crew_lend", {"from": "crew:crew"}),
    "smol_calling": ("smol_lend", "smol:calling"),
    "smol_coding": ("smol_class", "smol:coding"),
}
MISFITS = {"adk": "adk_lend", "crewai": "crew_lend", "smolagents": "smol_lend"}


@pytest.fixture(scope="module")
def bench(open_bench):
    tools = {name: {**tool, "example": BOOK, "writes": True} for name, tool in TOOLS.items()}
    agents = {name: one for name, (_, one) in AGENTS.items()}
    agents |= {f"misfit_{name}": f"misfits:{name}" for name in MISFITS}
    return open_bench("larger.txt", tools=tools, agents=agents)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_is_called_through_its_framework(bench, tool):
    assert bench.arguments(tool) == ["book_id"]
    right, missing, wrong = bench.calls((tool, BOOK), (tool, {}), (tool, {"book_id": "twelve"}))
    assert right.status == "ok" and right.result["days"] == 14, right.detail
    assert (missing.status, wrong.status) == ("refused", "refused")
    assert "book_id" in missing.detail
    assert tool == "adk_lend" or "integer" in wrong.detail  # ADK checks no types


@pytest.mark.parametrize("name", AGENTS)
def test_an_agents_calls_are_recorded_by_declared_name_and_it_remembers_the_conversation(bench, name):
    conversation, calls = bench.talk(name)
    assert conversation.replies == ["heard a", "heard b" if name == "crewai_crew" else "heard ab"], conversation
    assert calls == [(turn, AGENTS[name][0], BOOK) for turn in (1, 2)]


def test_the_gate_passes(bench):
    assert bench.gate() == ({}, set(TOOLS))


def check_livekit(bench, recorded):
    assert bench.arguments("voice_lend") == ["book_id"]
    right, wrong = bench.calls(("voice_lend", BOOK), ("voice_lend", {"book_id": "twelve"}))
    assert right.status == "ok" and right.result["days"] == 14, right.detail
    assert wrong.status == "refused" and wrong.detail.startswith("Invalid: ")
    assert bench.talk("desk")[1] == [(turn, recorded, BOOK) for turn in (1, 2)]
    tools = bench.testbed.contract.file.tools
    assert bench.gate() == ({}, set(tools))


def test_livekits_methods_and_raw_tools_are_validated_recorded_and_gated(open_bench):
    lend = {"from": "voice:Desk", "inject": {"member": {"value": 2}}, "example": BOOK}
    tools = {"voice_lend": lend, "voice_raw": "voice:find"}
    check_livekit(open_bench("livekit.txt", tools=tools, agents={"desk": "voice:agent"}), "voice_raw")


def test_livekits_tools_from_before_version_1_are_too(open_bench):
    tools = {"voice_lend": {"from": "voice0:Desk", "example": BOOK}}
    check_livekit(open_bench("livekit0.txt", tools=tools, agents={"desk": "voice0:agent"}), "voice_lend")


@pytest.mark.parametrize("name", MISFITS)
def test_a_call_that_the_framework_turns_down_is_noted_apart_from_those_that_are_made(bench, name):
    tool = MISFITS[name]
    assert bench.attempts(f"misfit_{name}") == [
        [(tool, {} if name == "adk" else {"book_id": "twelve"})],
        [(tool, BOOK)],
    ]
