"""What the model is told in `orch draft contract`, and the arguments of its actions. It sees these docstrings too."""

from typing import Any

from ..actions import Arguments

BRIEF = """
Complete the contract, orch.yaml, from the repo's source. Read the tools' code and the agent's prompt. Then:
1. Settle each open question. If the source does not settle one, use ask_user; never guess.
2. Add tools and agents that are missing, and remove any that the agent is not given.
3. Give `arguments` where the source knows more than a signature does, above all the permitted values.
4. Record each rule that the agent must keep, whether its prompt states it or a tool enforces it.

`contract` is a JSON merge patch: give only what changes, and null to remove. A list is replaced whole. Its keys:
runtime: {root: FOLDER, python: "3.12", env: {NAME: VALUE}}
vars: {NAME: VALUE}, for "${NAME}" and for factories' parameters of that name
worlds: {NAME: {kind, build: [STEP], env: {VARIABLE: "${path}" or "${url}"}}}; a STEP is {file: SQL_GLOB}, \
{rows: {TABLE: CSV_FILE}}, {entry: "module:function"} or {run: COMMAND}, always the repo's own. Of the kinds, sqlite \
takes path (a hard-coded file); postgres takes listen (a hard-coded host:port); in_process takes entry \
("module:mapping"); files takes paths; http_tool and mcp take run (a command, which may use ${port}) and uses: \
[WORLD]. Give http_tool its health (a path) and openapi (such as /openapi.json, or a file), which types its arguments.
tools: {NAME: {entry: "module:function"}}; or from: "module:factory" for a method or closure; or dispatch: \
"module:function"; or world: NAME with http: "POST /path/{id}". Also inject: {PARAMETER: "module:factory"}, \
writes: true or false, refusals: [REGEX] for refusals that are returned as plain text, and \
arguments: {NAME: {type, enum, format, pattern, minimum, maximum, description}}. tool_defaults has keys for all tools.
agents: {NAME: {entry: "module:attribute"}}, a function of the message or a framework's agent; or from: a factory of \
one; or command; or http: "POST /chat" with run: COMMAND. Also args, inject, message and reply (the fields' names).
A COMMAND is plain words with no shell syntax: python with a script or module of the repo, alembic, uvicorn \
or the like."""


class Cited(Arguments):
    quote: str
    """Exact words that show it: from `file`, or else from what the user said."""
    file: str = ""


class StatedRule(Cited):
    says: str
    """The rule, in one sentence."""
    tool: str = ""
    refusal: str = ""
    """If that tool enforces it: a few fixed words of its refusal."""


class Settled(Cited):
    number: int
    answer: str


class Submit(Arguments):
    """Change the contract. Entrypoints are loaded and quotations are looked up; if anything fails, nothing is kept."""

    contract: dict[str, Any] = {}
    rules: dict[str, StatedRule | None] = {}
    """By a short name. null removes one."""
    settled: list[Settled] = []
    """Open questions that are now answered."""


class AskUser(Arguments):
    """Ask the user what the source does not settle."""

    question: str
    number: int = 0
    """If it is one of the open questions."""
