import pytest

from orchestrator.discover import discover
from orchestrator.registry import installed

TOOL = """
from langchain_core.tools import tool
import store

@tool
def get_order(order_id: int):
    "An order."
    return store.connect()
"""


@pytest.fixture
def discovered(repo):
    """Writes files and gives the draft. Unless one is named tools.py, it adds a tool that calls `store.connect`."""

    def discovered(files):
        has_tools = any(name.endswith("tools.py") for name in files)
        for name, content in ({} if has_tools else {"tools.py": TOOL}).items() | files.items():
            repo.write(name, content)
        return discover(repo.path, installed())

    return discovered
