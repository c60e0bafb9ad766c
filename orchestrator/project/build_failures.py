"""Says whose fault a failed install, build or import is: the repo's as committed, or the contract's.

It reads the error as Python or uv wrote it, so it is the same for an import, a `run` step and a server's log. Where the
error could be either's, it says nothing.
"""

import re
import sys
from pathlib import Path, PurePosixPath

from orchestrator.contract.load import Contract
from orchestrator.discover.flow.source import RepoSource, Where
from orchestrator.discover.worlds.address_clues import installed_scheme
from orchestrator.discover.worlds.engines import engine_in
from orchestrator.errors import BuildError
from orchestrator.lease.endings import SANDBOX_NOTE
from orchestrator.sandbox.environment import InstallFailed

from .missing_variables import missing_variables
from .pinned_python import minor_needed
from .raised_errors import RaisedError, lines_of, raised_error

_BROKEN = "The repo is broken as committed"
_NOT_OURS = "That is no fault of orch or of orch.yaml."
# These errors depend on the world, the sandbox or a file that the agent's copy leaves out.
_CIRCUMSTANTIAL = re.compile(
    rf"(?i){SANDBOX_NOTE}|connect|resolve|no such (table|file)|does not exist|doesn't exist|already exists"
    r"|unable to open|permission|read-only|timed? ?out|EOFError|MemoryError|unique|duplicate|api.?key|credential"
)
_UV_NEEDS_OTHER_PYTHON = re.compile(r"(?i)Python ?(version|[<>=]|ABI|implementation)|requires-python")
_UV_CANNOT_FETCH = re.compile(r"(?i)network|offline|failed to fetch|40[13]|credentials")
_UV_CANNOT_RESOLVE = re.compile(r"(?i)No solution found|(couldn't|failed to) parse|unexpected '")


def explain_build_error(error: BuildError, contract: Contract) -> str:
    """Return a statement to go after the error of a failed install or build, or nothing."""
    install = contract.file.runtime.install
    if install and isinstance(error, InstallFailed):
        return _failed_install(str(error), contract.repo, install)
    return whose_fault(str(error), contract)


def whose_fault(text: str, contract: Contract) -> str:
    """Return a statement to go after a text that reports a Python exception, or nothing."""
    raised = raised_error(text)
    if raised is None:
        return ""
    if raised.kind in ("SyntaxError", "IndentationError", "TabError"):
        return _syntax_error(raised, contract.repo)
    if not raised.file:
        return ""
    missing = re.match(r"No module named '([\w.]+)'", raised.message)
    if missing:
        return _missing_module(missing[1], raised, contract)
    variables = missing_variables(raised, contract)
    if variables:
        return _unset_variables(variables, raised)
    if raised.kind == "EOFError" and raised.message.startswith("EOF when reading a line"):
        return (
            f"{raised.where} waits for a person to type, and there is none. If that starts as a module is imported, "
            'put it under  if __name__ == "__main__":'
        )
    if _is_package_mismatch(raised, contract.repo):
        return _wrong_version(raised, contract.file.runtime.install)
    if _CIRCUMSTANTIAL.search(f"{raised.kind} {raised.message}") or "placeholder" in raised.message:
        return ""
    if raised.kind in ("NameError", "UnboundLocalError", "ImportError") or "syntax error" in raised.message:
        return f"{_BROKEN}: its own code raises {raised.kind} at {raised.where}. {_NOT_OURS}"
    return (
        f"{_BROKEN}, unless it needs a setting or a step that orch.yaml does not give it: "
        f"its own code raises {raised.kind} at {raised.where}."
    )


def invalid_python(where: Where, problem: str) -> str:
    """Return the statement for a file that does not parse."""
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return (
        f"{_BROKEN}: {where} is not valid Python ({problem}). {_NOT_OURS}\n"
        f"If it is written for a Python newer than {version}, run orch on that version."
    )


def _failed_install(output: str, repo: Path, file: str) -> str:
    output = " ".join(output.split())
    if _UV_NEEDS_OTHER_PYTHON.search(output):
        minor = minor_needed(output)
        version = f"3.{minor}" if minor else "VERSION"
        return f'{file} asks for another Python. Name one in orch.yaml:\n  runtime: {{python: "{version}"}}'
    if _UV_CANNOT_FETCH.search(output) or not _UV_CANNOT_RESOLVE.search(output):
        return ""
    statement = f"{_BROKEN}: the dependencies in {_blamed_place(output, repo, file)} do not resolve. {_NOT_OURS}"
    if "not found in the package" in output:
        statement += " If the package is in an index of your own, set UV_INDEX."
    return statement


def _blamed_place(output: str, repo: Path, file: str) -> str:
    """Return the dependency file, with the first line that starts with a package that uv's output names."""
    mentioned = set(re.findall(r"[a-z0-9][\w.-]*\w", output.lower().replace("_", "-"))) - {"dependencies"}
    for number, line in enumerate(lines_of(repo / file), 1):
        package = re.match(r"""\s*["']?([\w.-]*)""", line.lower().replace("_", "-"))
        if package and package[1] in mentioned:
            return f"{file}:{number}"
    return file


def _syntax_error(raised: RaisedError, repo: Path) -> str:
    name = PurePosixPath(raised.file).name
    line = raised.line
    named = re.search(r"\((.+\.py), line (\d+)\)", raised.message)
    if named:
        name = named[1]
        line = int(named[2])
    source = RepoSource(repo, ())
    for where, problem in source.unreadable.items():
        if PurePosixPath(where.file).name == name:
            return invalid_python(where, problem)
    for path in source.modules:
        if path.name == name:  # Discovery could parse it, though the agent's Python could not.
            return (
                f'{path}:{line} is written for a newer Python than the agent has. Set  runtime: {{python: "VERSION"}}'
            )
    return ""


def _unset_variables(names: list[str], raised: RaisedError) -> str:
    assignments = ", ".join(f"{name}: VALUE" for name in names)
    return (
        f"orch.yaml lacks a setting: {raised.where} needs {', '.join(names)}, and the agent is given none of your "
        f"variables or .env files. Add:\n  runtime: {{env: {{{assignments}}}}}"
    )


def _is_package_mismatch(raised: RaisedError, repo: Path) -> bool:
    """Say whether an installed package lacks a name, or cannot import what it needs itself."""
    if raised.kind == "ImportError" and "-packages/" in raised.message:
        return True
    namespace = re.match(r"cannot import name '\w+' from '(\w+)[\w.]*' \(unknown location\)", raised.message)
    if namespace:  # Several distributions share a package such as `google`.
        return all(namespace[1] not in path.parts for path in RepoSource(repo, ()).files)
    if raised.kind == "ImportError":
        return raised.in_package
    lacking = re.match(r"module '(\w+)[\w.]*' has no attribute", raised.message)
    if raised.kind != "AttributeError" or not lacking or lacking[1] in sys.stdlib_module_names:
        return False
    return all(lacking[1] not in (*path.parts, path.stem) for path in RepoSource(repo, ()).files)


def _wrong_version(raised: RaisedError, install: str | None) -> str:
    if not install:
        return f"{raised.where} needs another version of a package. Name its dependencies with `runtime.install`."
    return (
        f"{_BROKEN}: {raised.where} imports what the packages that {install} installs do not have. "
        "Add the package there, or pin the version that the repo was written for. To take the versions of an earlier "
        "day, add to orch.yaml:\n  runtime: {as_of: YYYY-MM-DD}"
    )


def _missing_module(name: str, raised: RaisedError, contract: Contract) -> str:
    runtime = contract.file.runtime
    parts = tuple(name.split("."))
    imports = f"{raised.where} imports {name}"
    own_modules = _module_paths(contract.repo)
    for path in own_modules:
        if path.parts[-len(parts) :] != parts:
            continue
        root = path.parents[len(parts) - 1]
        if root == PurePosixPath(runtime.root):
            return f"{imports}, which is in the repo but not in the agent's copy. See `runtime.exclude` in orch.yaml."
        return f"{imports}, which the repo has under {root}/. If it is run from there, set  runtime: {{root: {root}}}"
    if len(parts) > 1:
        if any(path.name == parts[0] for path in own_modules):
            return f"{_BROKEN}: {imports}, a module of its own that does not exist. {_NOT_OURS}"
        return _wrong_version(raised, runtime.install)
    if name in sys.stdlib_module_names:
        return f"{imports}, which the agent's Python lacks. Give it another with `runtime.python` in orch.yaml."
    if not runtime.install:
        return (
            f"{imports}, which is neither in the repo nor installed, and orch.yaml installs nothing. "
            "Name a file that lists it:\n  runtime: {install: requirements.txt}"
        )
    return _missing_package(name, raised, contract.repo, runtime.install)


def _module_paths(repo: Path) -> list[PurePosixPath]:
    """Return the repo's Python files without their suffixes, and the folders that hold them."""
    paths: set[PurePosixPath] = set()
    for file in RepoSource(repo, ()).files:
        if file.suffix == ".py":
            paths.update([file.with_suffix(""), *file.parents])
    return sorted(paths, key=lambda path: path.parts)


def _missing_package(name: str, raised: RaisedError, repo: Path, install: str) -> str:
    imports = f"{raised.where} imports {name}"
    is_imported_directly = re.search(rf"\b{re.escape(name)}\b", "\n".join(lines_of(repo / raised.file)))
    if not is_imported_directly:
        imports = f"{raised.where} imports a package that needs {name}"
        scheme = _other_driver(name, repo / install)
        if scheme:
            return (
                f"{imports}, but {install} lists another driver. Name that in the URL in the world's `env`:\n"
                f"  {scheme}://${{user}}:${{password}}@${{host}}:${{port}}/${{database}}"
            )
    mention = re.compile(rf"(?im)(?:^|[\"'])\s*{name.replace('_', '[-_]')}(?![\w-])")
    folder = (repo / install).parent
    for file in sorted({*folder.glob("requirements*.txt"), folder / "pyproject.toml", repo / install}):
        if mention.search("\n".join(lines_of(file))):
            return (
                f"{imports}. {file.relative_to(repo)} names it, but installing {install} did not "
                "bring it. Point `runtime.install` in orch.yaml at a requirements file that does."
            )
    return f"{_BROKEN}: {imports}, which is neither in the repo nor installed by {install}. Add it there."


def _other_driver(missing: str, dependencies: Path) -> str:
    """Return the URL scheme of the listed driver, if the missing module is another driver for the same engine.

    SQLAlchemy takes its driver from the URL, which is the contract's, and its default changes between versions.
    """
    listed = installed_scheme("\n".join(lines_of(dependencies)), is_async=False)
    engine = engine_in(f"{listed}://")
    if engine is None:
        return ""
    for _, scheme in engine.drivers:
        if scheme != listed and scheme.endswith(f"+{missing.lower()}"):
            return listed
    return ""
