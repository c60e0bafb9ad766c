import shutil
import sys
import textwrap

import pytest
from support import require

from orchestrator.worker import landlock


def landlock_version():
    try:
        return landlock.version() if sys.platform == "linux" else 0
    except OSError:
        return 0


@pytest.fixture(params=["bubblewrap", "landlock"])
def isolation(request, monkeypatch, tmp_path):
    """Each local sandbox in turn. orch takes Landlock when it finds no bwrap."""
    if request.param == "bubblewrap":
        require(shutil.which("bwrap"), "bubblewrap")
    else:
        require(landlock_version() >= 4, "Landlock with TCP rules")
        monkeypatch.setenv("PATH", str(tmp_path / "no-programs"))
    return request.param


@pytest.fixture
def inside(library):
    """Gives the library a tool that runs Python. `inside(world, code)` is the call, whose result is `answer`."""
    library.write(
        "anything.py",
        """
        def run(code):
            scope = {}
            exec("import os, pathlib, socket, subprocess, sys\\n" + code, scope)
            return scope.get("answer")
        """,
    )
    library.contract(tools={"run": "anything:run"})
    return lambda world, code: world.call("run", code=textwrap.dedent(code))
