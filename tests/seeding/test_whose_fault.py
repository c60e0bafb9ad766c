"""A repo that is broken as committed is told apart from a contract that lacks something."""

import pytest

from orchestrator.project.build_failures import explain_build_error, whose_fault
from orchestrator.project.workspace import Workspace
from orchestrator.sandbox.environment import InstallFailed

BROKEN = "The repo is broken as committed"
IMPORTS = {
    "syntax": ("import shop.unfinished", f"{BROKEN}: shop/unfinished.py:2 is not valid Python"),
    "own_module": ("import shop.gone", f"{BROKEN}: shop/own_module.py:2 imports shop.gone, a module of its own"),
    "own_name": ("from shop import gone", f"{BROKEN}: its own code raises ImportError at shop/own_name.py:2"),
    "typo": ("LIMIT = limt", f"{BROKEN}: its own code raises NameError at shop/typo.py:2"),
    "key": ("os.environ['SHOP_REGION']", "runtime: {env: {SHOP_REGION: VALUE}}"),
    "none": ("int(os.getenv('SHOP_PORT'))", "runtime: {env: {SHOP_PORT: VALUE}}"),
    "told": ("raise RuntimeError('SHOP_MODE is not set')", "runtime: {env: {SHOP_MODE: VALUE}}"),
    "prompt": ("input('> ')", "shop/prompt.py:2 waits for a person"),
    "root": ("import pricing", "runtime: {root: lib}"),
    "package": ("import left_uninstalled", "runtime: {install: requirements.txt}"),
}


def test_each_failed_import_says_whose_fault_it_is_once_for_all_the_tools_that_it_stops(repo):
    repo.write("shop/__init__.py", "")
    repo.write("shop/unfinished.py", "\n".join(["x = 1", "def f(:"]))
    repo.write("lib/pricing.py", "")
    for name, (line, _) in IMPORTS.items():
        repo.write(f"shop/{name}.py", f"import os\n{line}\ndef tool(): pass\n")
    repo.contract(tools={f"{name}_{n}": f"shop.{name}:tool" for name in IMPORTS for n in (1, 2)})
    done = repo.orch("provision")
    assert done.returncode == 3
    told = {part.split()[1].removesuffix("_1,"): part for part in done.stdout.split("✗ ")[1:]}
    for name, (_, statement) in IMPORTS.items():
        assert f"{name}_1, {name}_2  cannot be reached" in told[name]
        assert statement in told[name]
        assert (BROKEN in told[name]) == (BROKEN in statement)
        assert done.stdout.count(statement) == 1


@pytest.mark.parametrize("step", [{"entry": "setup_db:init"}, {"run": "python -c 'import setup_db; setup_db.init()'"}])
def test_init_code_that_raises_is_the_repos_fault(repo, step):
    repo.write("setup_db.py", "def init():\n    return conection\n")
    repo.contract(worlds={"db": {"kind": "sqlite", "build": [step]}})
    error = repo.do("provision").error
    assert "name 'conection' is not defined" in error
    assert f"{BROKEN}: its own code raises NameError at setup_db.py:2" in error


def test_dependencies_that_do_not_resolve_are_the_repos_fault(repo):
    repo.write("requirements.txt", "--no-index\nidna>3\nidna<2\n")
    repo.contract(runtime={"install": "requirements.txt"})
    assert f"{BROKEN}: the dependencies in requirements.txt:2 do not resolve" in repo.do("provision").error


def test_a_package_that_the_dependency_file_lacks_is_the_repos_fault(repo):
    repo.write("requirements.txt", "# nothing\n")
    repo.write("app.py", "import idna\n")
    repo.contract(runtime={"install": "requirements.txt"}, tools={"look": "app:look"})
    (failed,) = [probe for probe in repo.do("provision").probes if probe.status == "failed"]
    assert failed.fix.startswith(f"{BROKEN}: app.py:1 imports idna, which is neither in the repo nor installed by")


def test_a_syntax_error_that_hides_every_tool_is_the_repos_fault(repo):
    repo.write("app.py", "def look(:\n")
    assert f"{BROKEN}: app.py:1 is not valid Python" in repo.do("provision").error


@pytest.mark.parametrize(
    "error",
    [
        "importing it failed: OperationalError: no such table: orders  (app.py:3)",
        "importing it failed: OSError: Network is unreachable  (app.py:3)\nIt tried to reach example.com:443",
        "app:init: TypeError: init() missing 1 required positional argument: 'path'",
    ],
)
def test_the_repo_is_not_blamed_for_what_the_contract_or_the_machine_may_have_caused(repo, error):
    repo.write("requirements.txt", "idna\n")
    repo.contract(runtime={"install": "requirements.txt"})
    assert whose_fault(error, Workspace(repo.path, None).contract) == ""


def test_the_repo_is_not_blamed_for_an_index_that_cannot_be_reached(repo):
    repo.write("requirements.txt", "idna\n")
    repo.contract(runtime={"install": "requirements.txt"})
    error = InstallFailed("error: Failed to fetch: `https://example.com/simple/idna/`")
    assert explain_build_error(error, Workspace(repo.path, None).contract) == ""


def test_a_name_that_a_namespace_package_lacks_is_a_missing_dependency(repo):
    repo.write("requirements.txt", "google-auth\n")
    repo.write("app.py", "from google import genai\n")
    repo.contract(runtime={"install": "requirements.txt"})
    error = "importing it failed: ImportError: cannot import name 'genai' from 'google' (unknown location)  (app.py:1)"
    assert "Add the package there" in whose_fault(error, Workspace(repo.path, None).contract)


def test_a_module_that_only_a_package_imports_is_not_said_to_be_the_repos_import(repo):
    repo.write("requirements.txt", "quill\n")
    repo.write("app.py", "import quill\n")
    repo.contract(runtime={"install": "requirements.txt"})
    error = "importing it failed: ModuleNotFoundError: No module named 'inkpot'  (app.py:1)"
    assert "app.py:1 imports a package that needs inkpot" in whose_fault(error, Workspace(repo.path, None).contract)


def test_a_driver_that_the_worlds_url_chose_is_not_blamed_on_a_repo_that_lists_another(repo):
    repo.write("requirements.txt", "sqlalchemy\npsycopg2-binary\n")
    repo.write("app.py", "import sqlalchemy\n")
    repo.contract(runtime={"install": "requirements.txt"})
    error = "importing it failed: ModuleNotFoundError: No module named 'psycopg'  (app.py:1)"
    said = whose_fault(error, Workspace(repo.path, None).contract)
    assert "postgresql+psycopg2://${user}:" in said
    assert BROKEN not in said


def test_a_requirements_file_in_utf_16_is_blamed_at_its_line(repo):
    (repo.path / "requirements.txt").write_text("quill\r\nidna<0\r\n", "utf-16")
    repo.contract(runtime={"install": "requirements.txt"})
    error = InstallFailed("No solution found: there is no version of idna<0")
    assert "requirements.txt:2 do not resolve" in explain_build_error(error, Workspace(repo.path, None).contract)


def test_an_unset_variable_is_named_also_if_the_source_is_in_a_code_page(repo):
    source = "# coding: latin-1\nimport os\nos.environ['SHOP_REGION']  # région\n"
    (repo.path / "app.py").write_text(source, "latin-1")
    repo.contract()
    error = "importing it failed: KeyError: 'SHOP_REGION'  (app.py:3)"
    assert "runtime: {env: {SHOP_REGION: VALUE}}" in whose_fault(error, Workspace(repo.path, None).contract)
