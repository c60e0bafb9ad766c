"""Where an agent starts a world's server itself, connects it to the world's own instead.

The agent's copy would not be recorded, and often would not know where the worlds are, as MCP clients strip its
environment. asyncio, anyio and trio all start processes through `subprocess.Popen`, so that is where we look.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from typing import Any, NamedTuple

_BRIDGE = """
import os, socket, sys, threading
world = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
world.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
def upward():
    for data in iter(lambda: os.read(0, 65536), b""):
        world.sendall(data)
    world.shutdown(socket.SHUT_WR)
threading.Thread(target=upward, daemon=True).start()
for data in iter(lambda: world.recv(65536), b""):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
os._exit(0)
"""
_RUNNERS = {"uv", "poetry", "pipenv", "pdm", "hatch", "rye", "mcp", "fastmcp"}
_TAKE_A_VALUE = {
    *("--directory", "--project", "--package", "--python", "-p", "--with", "--with-editable", "--with-requirements"),
    *("--extra", "--group", "--env-file", "--transport", "-t", "-W", "-X"),
}


class Program(NamedTuple):
    name: str
    """The file that would run, where that can be told."""
    args: list[str]


def _split(command: str, cwd: str) -> tuple[list[str], str]:
    """The last command of a shell's line, and the folder in which it runs."""
    lexer = shlex.shlex(command.strip().replace("\\\n", " ").replace("\n", " ; "), posix=True, punctuation_chars=";&")
    lexer.whitespace_split = True
    commands: list[list[str]] = [[]]
    for word in lexer:
        if word in ("&&", ";"):
            commands.append([])
        else:
            commands[-1].append(word)
    for words in commands:
        if words[:1] == ["cd"]:
            cwd = os.path.join(cwd, words[-1])
    return next(words for words in reversed(commands) if words), cwd


def _past_options(words: list[str], cwd: str) -> tuple[list[str], str]:
    while words[0].startswith("-") and not words[0].startswith(("-m", "--module")) and words[0] != "-c":
        option, equals, value = words.pop(0).partition("=")
        if option in _TAKE_A_VALUE and not equals:
            value = words.pop(0)
        if option == "--directory":
            cwd = os.path.join(cwd, value)
    return words, cwd


def _module(name: str, folders: list[str]) -> str:
    """Found without importing anything."""
    for folder in folders:
        for ending in (".py", "/__main__.py"):
            if os.path.isfile(path := os.path.join(folder, name.replace(".", "/") + ending)):
                return os.path.realpath(path)
    return name


def _python(words: list[str], cwd: str) -> Program:
    words, cwd = _past_options(words, cwd)
    first, *rest = words
    if first == "-c":
        return Program(rest[0], rest[1:])
    if first.startswith("-"):
        name = rest.pop(0) if first in ("-m", "--module") else first[2:]
        return identify([name, *rest], cwd) if name in _RUNNERS else Program(_module(name, [cwd, *sys.path]), rest)
    path = os.path.realpath(os.path.join(cwd, first.partition(":")[0]))
    return Program(os.path.join(path, "__main__.py") if os.path.isdir(path) else path, rest)


def _console_script(path: str | None) -> str | None:
    """The module that an installer's wrapper calls."""
    with contextlib.suppress(OSError), open(path or "", errors="replace") as file:
        text = file.read(1000)
        if text.startswith("#!") and "sys.exit(" in text and (found := re.search(r"^from (\S+) import", text, re.M)):
            return _module(found[1], sys.path)
    return None


def identify(words: list[str], cwd: str) -> Program:
    """The same for every spelling of one program."""
    first, *rest = words
    name = os.path.basename(first)
    if name in ("exec", "env") or re.match(r"\w+=", first):
        return identify(rest, cwd)
    if name in ("sh", "bash") and re.fullmatch(r"-\w*c", rest[0]):
        return identify(*_split(rest[1], cwd))
    if name in _RUNNERS and "run" in rest:
        rest.remove("run")
        return identify(*_past_options(rest, cwd))
    if first == sys.executable or re.fullmatch(r"(python|pypy)[\d.]*", name):
        return _python(rest, cwd)
    if first.startswith("-") or re.search(r"\.py(:\w+)?$", name):
        return _python(words, cwd)
    if name in ("sh", "bash", "node", "npx", "uvx", "tsx", "bun", "ruby"):
        return _python(rest, cwd)
    path = os.path.realpath(os.path.join(cwd, first)) if "/" in first else shutil.which(first)
    return Program(_console_script(path) or name, rest)


def _subcommand(program: Program) -> str | None:
    return next((word for word in program.args[:1] if re.fullmatch(r"[A-Za-z][\w-]*", word)), None)


def choose(started: Program, servers: list[tuple[Program, int]]) -> int | None:
    """Other arguments may differ, as the world's own name its store. They only decide between worlds."""
    fitting = [
        (len(set(server.args) ^ set(started.args)), port)
        for server, port in servers
        if server.name == started.name and _subcommand(server) in (None, _subcommand(started))
    ]
    return min(fitting)[1] if fitting else None


def _identified(command: Any, shell: bool, cwd: str) -> Program | None:
    with contextlib.suppress(ValueError, IndexError, TypeError, StopIteration):
        words = [os.fsdecode(word) for word in (command if isinstance(command, (list, tuple)) else [command])]
        return identify(*_split(words[0], cwd)) if shell else identify(words, cwd)
    return None


def install(intercepts: list[dict[str, Any]]) -> None:
    """Each command starts by changing to its folder, or else is relative to this process's."""
    if not intercepts:
        return
    root = os.getcwd()
    original = subprocess.Popen.__init__
    signature = inspect.signature(original)

    @functools.wraps(original)
    def start(*args: Any, **kwargs: Any) -> None:
        bound = signature.bind(*args, **kwargs)
        given = bound.arguments
        if all(given.get(end) not in (None, subprocess.DEVNULL) for end in ("stdin", "stdout")):
            cwd = os.path.abspath(os.fsdecode(given.get("cwd") or "."))
            started = _identified(given["args"], given.get("shell", False), cwd)
            known = [(_identified(one["command"], True, root), one["port"]) for one in intercepts]
            if port := started and choose(started, [(server, port) for server, port in known if server]):
                bridge = [sys.executable, "-I", "-S", "-c", _BRIDGE, str(port)]
                given.update(args=bridge, shell=False, executable=None, env=None)
        original(*bound.args, **bound.kwargs)

    subprocess.Popen.__init__ = start  # type: ignore[method-assign]
