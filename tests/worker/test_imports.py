import ast
import sys
from pathlib import Path

from orchestrator import worker


def test_the_worker_keeps_to_python_3_9_and_the_standard_library():
    imported = set()
    for path in Path(worker.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"), feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                imported.add("." * node.level + (node.module or ""))
    assert "socket" in imported
    assert {name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names} == set()


def test_a_repo_may_name_its_modules_like_ours_or_the_standard_librarys(library):
    names = ["orchestrator", "probes", "pydantic", "wire", "token", "queue", "json", "select", "struct", "ast"]
    names = [name for name in names if name not in sys.builtin_module_names]
    for name in names:
        library.write(f"{name}.py", "OWN = True")
    library.write(
        "trying.py",
        f"""
        from library import agent

        def run(message):
            assert all(__import__(name).OWN for name in {names})
            return agent.run(message)

        if __name__ == "__main__":
            print(run(""))
        """,
    )
    agents = {
        "forked": "trying:run",
        "cold": {"entry": "trying:run", "env": {"PYTHONHASHSEED": "1"}},
        "command": {"command": "python trying.py"},
    }
    library.contract(agents=agents)
    trials = library.do("run", agents=list(agents)).trials
    assert [(trial.verdict, trial.reason, len(trial.calls)) for trial in trials] == [("passed", "", 2)] * 3
