import ast
import sys
from pathlib import Path

from orchestrator import inside, worker
from orchestrator.registry import installed
from orchestrator.worker import api


def imported_by(paths):
    """Return the absolute imports in files that must parse as Python 3.9."""
    imported = set()
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text("utf-8"), feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                imported.add("." * node.level + (node.module or ""))
    return imported


def beyond_the_standard_library(names):
    return {name for name in names if name.partition(".")[0] not in sys.stdlib_module_names}


def test_the_worker_keeps_to_python_3_9_and_the_standard_library():
    imported = imported_by(Path(worker.__file__).parent.glob("*.py"))
    assert "socket" in imported
    assert beyond_the_standard_library(imported) == set()


def test_the_built_in_adapters_use_only_what_an_outside_one_can():
    paths = {path for framework in installed().frameworks.values() for path in framework.inside}
    assert beyond_the_standard_library(imported_by(paths)) == {"orchestrator.inside"}


def test_the_inside_api_has_the_same_names_in_the_sandbox_as_for_a_type_checker():
    assert inside.__all__ == api.__all__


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
