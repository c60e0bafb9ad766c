import subprocess
import sys

import pytest

# Slow enough to be worth preloading, and with enough modules to be noticed.
LIBRARY = """
import os, time
for number in range(25):
    __import__(f"part{number}")
while time.process_time() < 0.2:
    pass
IMPORTED_IN = os.getpid()
SEEN = []
"""
TOOL = """
import os
{first}
import heavy
MINE = os.getpid()

def look():
    heavy.SEEN.append(1)
    return [heavy.IMPORTED_IN != os.getpid(), MINE == os.getpid(), heavy.SEEN, {more}]
"""


def looks(repo, library="", first="", more="None"):
    venv = repo.path.parent / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (site,) = venv.glob("lib/python*/site-packages")
    for number in range(25):
        (site / f"part{number}.py").touch()
    (site / "heavy.py").write_text(LIBRARY + library)
    repo.write("tool.py", TOOL.format(first=first, more=more))
    repo.contract(runtime={"interpreter": str(venv)}, tools={"look": "tool:look"})
    results = []
    with repo.project() as project:
        for _ in range(3):
            with project.lease() as world:
                results.append(world.call("look").result)
    return results


def test_later_leases_share_the_import_of_a_library_and_nothing_else(repo):
    library = "os.mkdir(os.path.expanduser('~/made'))"
    results = looks(repo, library, more="os.path.isdir(os.path.expanduser('~/made'))")
    assert results == [[preloaded, True, [1], True] for preloaded in (False, True, True)]


@pytest.mark.parametrize(
    ("library", "first"),
    [
        ("import threading; threading.Thread(target=time.sleep, args=[99], daemon=True).start()", ""),
        ("import socket; KEPT = socket.socketpair()", ""),
        ("MODE = os.environ.get('MODE')", "os.environ['MODE'] = 'strict'"),
    ],
)
def test_a_library_with_a_thread_a_connection_or_a_setting_from_the_repo_starts_cold(repo, library, first):
    assert [result[0] for result in looks(repo, library, first)] == [False] * 3


def test_a_file_is_compiled_once_and_again_only_if_its_bytes_differ(repo):
    source = """
        import sys
        compiled = []
        sys.addaudithook(lambda event, args: event == "compile" and compiled.append(str(args[1])))

        def look(text):
            if text:
                open("part.py", "w").write(text)
            import part
            return [part.VALUE, any(name.endswith("part.py") for name in compiled)]
    """
    repo.write("tool.py", source)
    repo.write("part.py", "VALUE = 1\n")
    repo.contract(tools={"look": "tool:look"})
    results = []
    with repo.project() as project:
        for text in ("", "", "VALUE = 2\n", ""):
            with project.lease() as world:
                results.append(world.call("look", text=text).result)
    assert results == [[1, True], [1, False], [2, True], [1, False]]
