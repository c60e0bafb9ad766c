import pytest
from support import Repo

from orchestrator.discover import discover
from orchestrator.registry import installed

TOOL = 'from langchain_core.tools import tool\n@tool\ndef ping():\n    "Answers."\n'
PROJECT = '[project]\nname = "shop"\ndependencies = []\n'

LAYOUTS = {
    "a subfolder with its own dependencies": (
        {
            "api/app/tools.py": TOOL,
            "api/main.py": "import app.tools",
            "api/requirements.txt": "",
            "requirements.txt": "",
        },
        {"root": "api", "install": "api/requirements.txt"},
        "app.tools:ping",
    ),
    "a subfolder with the dependencies above it": (
        {"api/tools.py": TOOL, "requirements.txt": ""},
        {"root": "api", "install": "requirements.txt"},
        "tools:ping",
    ),
    "packages in src": (
        {"src/shop/tools.py": TOOL, "src/shop/__init__.py": "", "pyproject.toml": PROJECT},
        {"install": "pyproject.toml"},
        "shop.tools:ping",
    ),
    "a root with a stray __init__.py": (
        {
            **{f"api/{name}": "" for name in ("__init__.py", "shop/__init__.py", "requirements.txt")},
            "api/shop/tools.py": TOOL,
            "api/shop/crew.py": "from . import tools",
            "api/main.py": "import shop.crew",
        },
        {"root": "api", "install": "api/requirements.txt"},
        "shop.tools:ping",
    ),
    "a package whose name Python cannot import": (
        {"the-api/__init__.py": "", "the-api/tools.py": TOOL},
        {"root": "the-api"},
        "tools:ping",
    ),
    "a lock file over requirements": (
        {"tools.py": TOOL, "pyproject.toml": PROJECT, "uv.lock": "", "requirements.txt": ""},
        {"install": "pyproject.toml"},
        "tools:ping",
    ),
    "a pyproject.toml that only configures tools": (
        {"tools.py": TOOL, "pyproject.toml": "[tool.ruff]\n", "requirements-app.txt": ""},
        {"install": "requirements-app.txt"},
        "tools:ping",
    ),
    "a Python that rules out orch's": (
        {"tools.py": TOOL, "pyproject.toml": PROJECT + 'requires-python = ">=3.9,<3.11"\n'},
        {"install": "pyproject.toml", "python": "3.10"},
        "tools:ping",
    ),
}


@pytest.mark.parametrize(("files", "runtime", "entry"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_root_and_the_dependencies_are_found(discovered, files, runtime, entry):
    draft = discovered(files)
    assert (draft.get("runtime"), draft.get("tools", "ping")) == (runtime, entry)


def test_a_folder_with_no_dependency_file_is_pointed_to_the_checkout_that_has_one(repo):
    for name, text in {"demos/shop/tools.py": TOOL, "pyproject.toml": PROJECT, ".git/HEAD": ""}.items():
        repo.write(name, text)
    question = discover(repo.path / "demos/shop", installed()).questions[1].question
    assert "imports langchain_core, and no file lists its dependencies" in question
    assert "repo/ has some" in question


def test_no_contract_is_written_in_a_folder_that_is_only_part_of_a_package(repo):
    for name, text in {"shop/__init__.py": "", "shop/desk/__init__.py": "", "shop/desk/prices.py": ""}.items():
        repo.write(name, text)
    repo.write("shop/desk/tools.py", f"import shop.desk.prices\n{TOOL}")
    desk = Repo(repo.path / "shop/desk")
    assert "imported as shop.desk, so it cannot run alone. Put orch.yaml in repo/" in desk.do("provision").error
    assert not (desk.path / "orch.yaml").exists()
