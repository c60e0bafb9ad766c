import pytest

TOOL = """
from typing import Literal
from langchain_core.tools import tool

@tool
def refund(order_id: int, {parameter}):
    "Refund an order."
    {body}
"""


@pytest.mark.parametrize(
    ("parameter", "body", "proposed"),
    [
        ("reason: str", "print(reason)", ["reason"]),
        ("internal_note: str | None = None", "return internal_note is None", ["internal_note"]),
        ("reason: Literal['late', 'broken']", "print(reason)", []),
        ("reason: str", "assert reason.lower() in ('late', 'broken')", []),
        ("note_id: str", "print(note_id)", []),
        ("address: str", "print(address)", []),
    ],
)
def test_only_an_argument_that_an_agent_words_for_itself_is_proposed(discovered, parameter, body, proposed):
    draft = discovered({"tools.py": TOOL.format(parameter=parameter, body=body)})
    entry = draft.get("tools", "refund")
    assert entry == ({"entry": "tools:refund", "free_text": proposed} if proposed else "tools:refund")
