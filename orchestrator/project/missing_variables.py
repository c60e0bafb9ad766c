"""Works out which unset environment variables an exception is about."""

import re

from orchestrator.contract.load import Contract

from .raised_errors import RaisedError, lines_of

_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")
_SAYS_UNSET = r"environ|\benv\b|not set|unset|missing|required|must be set|not found|not configured"
_READ_WITHOUT_DEFAULT = re.compile(r"""(?:getenv|environ\.get)\(\s*["'](\w+)["']\s*\)|environ\[["'](\w+)["']\]""")
_NEARBY_LINES = 4


def missing_variables(raised: RaisedError, contract: Contract) -> list[str]:
    """Return the variables that the error is about, and that the contract does not set."""
    lines = lines_of(contract.repo / raised.file)
    names = _named_by_error(raised, lines)
    if not names and re.search(f"None|{_SAYS_UNSET}", raised.message):
        nearby = lines[max(0, raised.line - _NEARBY_LINES) : raised.line]
        names = _read_in(nearby) or _read_in(lines)
    provided = _provided_by(contract)
    return [name for name in dict.fromkeys(names) if name not in provided]


def _named_by_error(raised: RaisedError, lines: list[str]) -> list[str]:
    source = "\n".join(lines)
    if raised.kind == "KeyError":
        key = re.match(r"'(\w+)'", raised.message)
        failing_line = "".join(lines[raised.line - 1 : raised.line])
        if key and "environ" in source and (key[1].isupper() or "environ" in failing_line):
            return [key[1]]
        return []
    if raised.kind == "ValidationError" and "Settings" in source + raised.message:
        configured = re.search(r"""env_prefix\s*=\s*["'](\w+)""", source)
        prefix = configured[1] if configured else ""
        fields = re.findall(r"(?mi)^(\w+)\n\s+field required", raised.message)
        return [(prefix + field).upper() for field in fields]
    if raised.kind not in ("NameError", "ImportError") and re.search(_SAYS_UNSET, raised.message, re.IGNORECASE):
        return _VARIABLE.findall(raised.message)
    return []


def _read_in(lines: list[str]) -> list[str]:
    return [by_call or by_key for by_call, by_key in _READ_WITHOUT_DEFAULT.findall("\n".join(lines))]


def _provided_by(contract: Contract) -> set[str]:
    provided = {*contract.file_env, *contract.file.runtime.pass_env}
    runtime = contract.raw.get("runtime") or {}
    worlds = contract.raw.get("worlds") or {}
    for section in (runtime, *worlds.values()):
        provided.update(section.get("env") or ())
    return provided
