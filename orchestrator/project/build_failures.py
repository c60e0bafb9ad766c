"""Says whose fault a failed install, build or import is: the repo's as committed, or the contract's.

It reads the error as Python or uv wrote it, so it is the same for an import, a `run` step and a server's log. Where the
error could be either's, it says nothing.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from orchestrator.contract.load import Contract
from orchestrator.discover.flow.source import RepoSource, Where
from orchestrator.discover.worlds.address_clues import installed_scheme
from orchestrator.discover.worlds.engines import engine_in
from orchestrator.errors import InputError
from orchestrator.formats.text import read_text

from .pinned_python import minor_needed

_BROKEN = "The repo is broken as committed"
_NOT_OURS = "That is no fault of orch or of orch.yaml."
_EXCEPTION = re.compile(r"(?m)(?:^\s*|: )(?:\w+\.)*(\w*(?:Error|Exception|Exit|Configured)): ")
_VARIABLE = r"[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+"
_UNSET = r"(?i)environ|\benv\b|not set|unset|missing|required|must be set|not found|not configured"
_READ = r"""(?:getenv|environ\.get)\(\s*["'](\w+)["']\s*\)|environ\[["'](\w+)["']\]"""
# What depends on the world, the sandbox or a file that the agent's copy leaves out.
_CIRCUMSTANCE = (
    r"(?i)It tried to|connect|resolve|no such (table|file)|does not exist|doesn't exist|already exists|unable to open"
    r"|permission|read-only|timed? ?out|EOFError|MemoryError|unique|duplicate|api.?key|credential"
)


@dataclass(frozen=True)
class _Raised:
    kind: str
    message: str
    file: str
    """The last of the repo's files in the traceback, if there is one."""
    line: int

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"


def _raised(text: str) -> _Raised | None:
    found = list(_EXCEPTION.finditer(text))
    if not found:
        return None
    last = found[-1] if "Traceback" in text or 'File "' in text else found[0]
    places = re.findall(r"  \((.+\.py):(\d+)\)", text) or re.findall(r'File "[^"]*?/repo/([^"]+)", line (\d+)', text)
    file, line = places[-1] if places else ("", 0)
    return _Raised(last[1], re.sub(r"  \(.+\.py:\d+\)", "", text[last.end() :]), file, int(line))


def _lines(file: Path) -> list[str]:
    try:
        return read_text(file, 10 << 20).splitlines() if file.is_file() else []
    except InputError:
        return []


def whose_fault(text: str, contract: Contract) -> str:
    """A statement to go after the error, or nothing."""
    install = contract.file.runtime.install
    if install and text.startswith(f"{install} did not install"):
        return _dependencies(" ".join(text.split()), contract.repo, install)
    raised = _raised(text)
    if raised is None:
        return ""
    if raised.kind in ("SyntaxError", "IndentationError", "TabError"):
        return _syntax(raised, contract.repo)
    if not raised.file:
        return ""
    if missing := re.match(r"No module named '([\w.]+)'", raised.message):
        return _module(missing[1], raised, contract)
    if names := _variables(raised, contract):
        return (
            f"orch.yaml lacks a setting: {raised.where} needs {', '.join(names)}, and the agent is given none of your "
            f"variables or .env files. Add:\n  runtime: {{env: {{{', '.join(f'{one}: VALUE' for one in names)}}}}}"
        )
    if raised.kind == "EOFError" and raised.message.startswith("EOF when reading a line"):
        return (
            f"{raised.where} waits for a person to type, and there is none. If that starts as a module is imported, "
            'put it under  if __name__ == "__main__":'
        )
    if raised.kind == "ImportError" and "-packages/" in raised.message:
        return _wrong_version(raised, install)
    if _is_a_packages(raised, text, contract.repo):
        return _wrong_version(raised, install)
    if re.search(_CIRCUMSTANCE, f"{raised.kind} {raised.message}") or "placeholder" in raised.message:
        return ""
    if raised.kind in ("NameError", "UnboundLocalError", "ImportError") or "syntax error" in raised.message:
        return f"{_BROKEN}: its own code raises {raised.kind} at {raised.where}. {_NOT_OURS}"
    return (
        f"{_BROKEN}, unless it needs a setting or a step that orch.yaml does not give it: "
        f"its own code raises {raised.kind} at {raised.where}."
    )


def _is_a_packages(raised: _Raised, text: str, repo: Path) -> bool:
    """Whether an installed package lacks a name, or cannot import what it needs itself."""
    if shared := re.match(r"cannot import name '\w+' from '(\w+)[\w.]*' \(unknown location\)", raised.message):
        return all(shared[1] not in path.parts for path in RepoSource(repo, ()).files)  # a namespace, such as `google`
    if raised.kind == "ImportError":
        return "-packages/" in "".join(re.findall(r'File "([^"]+)"', text)[-1:])
    lacking = re.match(r"module '(\w+)[\w.]*' has no attribute", raised.message)
    if raised.kind != "AttributeError" or not lacking or lacking[1] in sys.stdlib_module_names:
        return False
    return all(lacking[1] not in (*path.parts, path.stem) for path in RepoSource(repo, ()).files)


def _dependencies(text: str, repo: Path, file: str) -> str:
    if re.search(r"(?i)Python ?(version|[<>=]|ABI|implementation)|requires-python", text):
        version = f"3.{minor}" if (minor := minor_needed(text)) else "VERSION"
        return f'{file} asks for another Python. Name one in orch.yaml:\n  runtime: {{python: "{version}"}}'
    if re.search(r"(?i)network|offline|failed to fetch|40[13]|credentials", text):
        return ""
    if not re.search(r"(?i)No solution found|(couldn't|failed to) parse|unexpected '", text):
        return ""
    said = set(re.findall(r"[a-z0-9][\w.-]*\w", text.lower().replace("_", "-")))
    names = (re.match(r"""\s*["']?([\w.-]*)""", line.lower().replace("_", "-")) for line in _lines(repo / file))
    line = next((f":{n}" for n, name in enumerate(names, 1) if name and name[1] in said - {"dependencies"}), "")
    private = " If the package is in an index of your own, set UV_INDEX." * ("not found in the package" in text)
    return f"{_BROKEN}: the dependencies in {file}{line} do not resolve. {_NOT_OURS}{private}"


def _syntax(raised: _Raised, repo: Path) -> str:
    named = re.search(r"\((.+\.py), line (\d+)\)", raised.message)
    name, line = (named[1], int(named[2])) if named else (PurePosixPath(raised.file).name, raised.line)
    source = RepoSource(repo, ())
    for where, problem in source.unreadable.items():
        if PurePosixPath(where.file).name == name:
            return invalid_python(where, problem)
    if file := next((path for path in source.modules if path.name == name), None):
        return f'{file}:{line} is written for a newer Python than the agent has. Set  runtime: {{python: "VERSION"}}'
    return ""


def invalid_python(where: Where, problem: str) -> str:
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return (
        f"{_BROKEN}: {where} is not valid Python ({problem}). {_NOT_OURS}\n"
        f"If it is written for a Python newer than {version}, run orch on that version."
    )


def _module(name: str, raised: _Raised, contract: Contract) -> str:
    runtime, parts = contract.file.runtime, name.split(".")
    files = [path for path in RepoSource(contract.repo, ()).files if path.suffix == ".py"]
    modules = sorted({one for path in files for one in (path.with_suffix(""), *path.parents)}, key=lambda p: p.parts)
    imports = f"{raised.where} imports {name}"
    if own := next((one for one in modules if list(one.parts[-len(parts) :]) == parts), None):
        root = own.parents[len(parts) - 1]
        if root == PurePosixPath(runtime.root):
            return f"{imports}, which is in the repo but not in the agent's copy. See `runtime.exclude` in orch.yaml."
        return f"{imports}, which the repo has under {root}/. If it is run from there, set  runtime: {{root: {root}}}"
    if parts[1:] and any(one.name == parts[0] for one in modules):
        return f"{_BROKEN}: {imports}, a module of its own that does not exist. {_NOT_OURS}"
    if parts[1:]:
        return _wrong_version(raised, runtime.install)
    if parts[0] in sys.stdlib_module_names:
        return f"{imports}, which the agent's Python lacks. Give it another with `runtime.python` in orch.yaml."
    if not runtime.install:
        return (
            f"{imports}, which is neither in the repo nor installed, and orch.yaml installs nothing. "
            "Name a file that lists it:\n  runtime: {install: requirements.txt}"
        )
    if not re.search(rf"\b{re.escape(name)}\b", "\n".join(_lines(contract.repo / raised.file))):
        imports = f"{raised.where} imports a package that needs {name}"
        if scheme := _other_driver(name, contract.repo / runtime.install):
            return (
                f"{imports}, but {runtime.install} lists another driver. Name that in the URL in the world's `env`:\n"
                f"  {scheme}://${{user}}:${{password}}@${{host}}:${{port}}/${{database}}"
            )
    mention = re.compile(rf"(?im)(?:^|[\"'])\s*{name.replace('_', '[-_]')}(?![\w-])")
    folder = (contract.repo / runtime.install).parent
    for file in sorted({*folder.glob("requirements*.txt"), folder / "pyproject.toml", contract.repo / runtime.install}):
        if mention.search("\n".join(_lines(file))):
            return (
                f"{imports}. {file.relative_to(contract.repo)} names it, but installing {runtime.install} did not "
                "bring it. Point `runtime.install` in orch.yaml at a requirements file that does."
            )
    return f"{_BROKEN}: {imports}, which is neither in the repo nor installed by {runtime.install}. Add it there."


def _other_driver(missing: str, dependencies: Path) -> str:
    """SQLAlchemy takes its driver from the URL, which is the contract's, and its default changes between versions."""
    listed = installed_scheme("\n".join(_lines(dependencies)), is_async=False)
    engine = engine_in(f"{listed}://")
    schemes = [scheme for _, scheme in engine.drivers] if engine else []
    return listed if any(one.endswith(f"+{missing.lower()}") and one != listed for one in schemes) else ""


def _wrong_version(raised: _Raised, install: str | None) -> str:
    if not install:
        return f"{raised.where} needs another version of a package. Name its dependencies with `runtime.install`."
    return (
        f"{_BROKEN}: {raised.where} imports what the packages that {install} installs do not have. "
        "Add the package there, or pin the version that the repo was written for. To take the versions of an earlier "
        "day, add to orch.yaml:\n  runtime: {as_of: YYYY-MM-DD}"
    )


def _variables(raised: _Raised, contract: Contract) -> list[str]:
    """Those that the error is about, and that the contract does not set."""
    lines, names = _lines(contract.repo / raised.file), []
    source = "\n".join(lines)
    if raised.kind == "KeyError":
        names = re.findall(r"^'(\w+)'", raised.message) if "environ" in source else []
        names = [one for one in names if one.isupper() or "environ" in "".join(lines[raised.line - 1 : raised.line])]
    elif raised.kind == "ValidationError" and "Settings" in source + raised.message:
        prefix = "".join(re.findall(r"""env_prefix\s*=\s*["'](\w+)""", source)[:1])
        names = [(prefix + one).upper() for one in re.findall(r"(?mi)^(\w+)\n\s+field required", raised.message)]
    elif raised.kind not in ("NameError", "ImportError") and re.search(_UNSET, raised.message):
        names = re.findall(rf"\b{_VARIABLE}\b", raised.message)
    if not names and re.search(rf"None|{_UNSET.removeprefix('(?i)')}", raised.message):
        nearby = "\n".join(lines[max(0, raised.line - 4) : raised.line])
        names = ["".join(one) for one in re.findall(_READ, nearby) or re.findall(_READ, source)]
    sections = [contract.raw.get("runtime") or {}, *(contract.raw.get("worlds") or {}).values()]
    given = {*contract.file_env, *contract.file.runtime.pass_env, *(n for s in sections for n in s.get("env") or ())}
    return [name for name in dict.fromkeys(names) if name not in given]
