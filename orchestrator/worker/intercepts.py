"""Where an agent starts a world's server itself, connects it to the world's own instead.

The agent's copy would not be recorded, and often would not know where the worlds are, as MCP clients strip its
environment. asyncio, anyio and trio all start processes through `subprocess.Popen`, so that is where we look.
uvloop, which uvicorn prefers, starts them by itself.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.machinery import PathFinder
from typing import Any, NamedTuple

# This runs in place of the agent's copy, and joins its standard input and output to the world's port.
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
_LAUNCHERS = {"uv", "poetry", "pipenv", "pdm", "hatch", "rye", "mcp", "fastmcp"}
_OPTIONS_WITH_VALUES = {
    *("--directory", "--project", "--package", "--python", "-p", "--with", "--with-editable", "--with-requirements"),
    *("--extra", "--group", "--env-file", "--transport", "-t", "-W", "-X"),
}


class Program(NamedTuple):
    name: str
    """The file that would run, where that can be told."""
    args: list[str]


def _last_command(command: str, cwd: str) -> tuple[list[str], str]:
    """Return the last command of a shell's line, and the folder in which it runs."""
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
    nonempty = [words for words in commands if words]
    return nonempty[-1], cwd


def _past_options(words: list[str], cwd: str) -> tuple[list[str], str]:
    """Return the words after a launcher's or an interpreter's own options, and the folder that those lead to."""
    while words[0].startswith("-") and not words[0].startswith(("-m", "--module")) and words[0] != "-c":
        option, equals, value = words.pop(0).partition("=")
        if option in _OPTIONS_WITH_VALUES and not equals:
            value = words.pop(0)
        if option == "--directory":
            cwd = os.path.join(cwd, value)
    return words, cwd


def _module(name: str, folders: list[str]) -> str:
    """Return a module's file, without importing anything, or its name if it is in none of the folders."""
    for folder in folders:
        for ending in (".py", "/__main__.py"):
            path = os.path.join(folder, name.replace(".", "/") + ending)
            if os.path.isfile(path):
                return os.path.realpath(path)
    return name


def _interpreted(words: list[str], cwd: str) -> Program:
    """Return the program that an interpreter runs, given the words after the interpreter's own name."""
    words, cwd = _past_options(words, cwd)
    first, *rest = words
    if first == "-c":
        return Program(rest[0], rest[1:])
    if first.startswith("-"):
        name = first.removeprefix("-m")
        if first in ("-m", "--module"):
            name = rest.pop(0)
        if name in _LAUNCHERS:
            return identify([name, *rest], cwd)
        return Program(_module(name, [cwd, *sys.path]), rest)
    path = os.path.realpath(os.path.join(cwd, first.partition(":")[0]))
    if os.path.isdir(path):
        path = os.path.join(path, "__main__.py")
    return Program(path, rest)


def _console_script(path: str | None) -> str | None:
    """Return the module that an installer's wrapper script calls, or None if the file is no such script."""
    if path is None:
        return None
    try:
        with open(path, errors="replace") as file:
            text = file.read(1000)
    except OSError:
        return None
    imported = re.search(r"^from (\S+) import", text, re.MULTILINE)
    if imported and text.startswith("#!") and "sys.exit(" in text:
        return _module(imported[1], sys.path)
    return None


def identify(words: list[str], cwd: str) -> Program:
    """Return the program that a command starts. It is the same for every spelling of the command."""
    first, *rest = words
    name = os.path.basename(first)
    if name in ("exec", "env") or re.match(r"\w+=", first):
        return identify(rest, cwd)
    if name in ("sh", "bash") and re.fullmatch(r"-\w*c", rest[0]):
        return identify(*_last_command(rest[1], cwd))
    if name in _LAUNCHERS and "run" in rest:
        rest.remove("run")
        return identify(*_past_options(rest, cwd))
    if first == sys.executable or re.fullmatch(r"(python|pypy)[\d.]*", name):
        return _interpreted(rest, cwd)
    if first.startswith("-") or re.search(r"\.py(:\w+)?$", name):
        return _interpreted(words, cwd)
    if name in ("sh", "bash", "node", "npx", "uvx", "tsx", "bun", "ruby"):
        return _interpreted(rest, cwd)
    path = shutil.which(first)
    if "/" in first:
        path = os.path.realpath(os.path.join(cwd, first))
    return Program(_console_script(path) or name, rest)


def _subcommand(program: Program) -> str | None:
    if program.args and re.fullmatch(r"[A-Za-z][\w-]*", program.args[0]):
        return program.args[0]
    return None


def choose(started: Program, servers: list[tuple[Program, int]]) -> int | None:
    """Return the port of the world whose server is being started, or None.

    Other arguments may differ, as the world's own name its store. They only decide between worlds.
    """
    candidates = []
    for server, port in servers:
        if server.name == started.name and _subcommand(server) in (None, _subcommand(started)):
            differences = len(set(server.args) ^ set(started.args))
            candidates.append((differences, port))
    if not candidates:
        return None
    _, port = min(candidates)
    return port


def _program_of(command: Any, shell: bool, cwd: str) -> Program | None:
    """Return the program that `Popen` would start, or None if the command cannot be understood."""
    if not isinstance(command, (list, tuple)):
        command = [command]
    with contextlib.suppress(ValueError, IndexError, TypeError):
        words = [os.fsdecode(word) for word in command]
        if shell:
            words, cwd = _last_command(words[0], cwd)
        return identify(words, cwd)
    return None


def _world_port(popen_arguments: dict[str, Any], intercepts: list[dict[str, Any]], root: str) -> int | None:
    """Return the port of the world whose server this call of `Popen` starts, or None."""
    if any(popen_arguments.get(stream) in (None, subprocess.DEVNULL) for stream in ("stdin", "stdout")):
        return None  # nobody is going to talk to it
    cwd = os.path.abspath(os.fsdecode(popen_arguments.get("cwd") or "."))
    started = _program_of(popen_arguments["args"], popen_arguments.get("shell", False), cwd)
    if started is None:
        return None
    servers = []
    for intercept in intercepts:
        server = _program_of(intercept["command"], shell=True, cwd=root)
        if server:
            servers.append((server, intercept["port"]))
    return choose(started, servers)


def install(intercepts: list[dict[str, Any]]) -> None:
    """Watch for these commands. Each starts by changing to its folder, or else is relative to this process's."""
    if not intercepts:
        return
    root = os.getcwd()
    original = subprocess.Popen.__init__
    signature = inspect.signature(original)

    @functools.wraps(original)
    def start(*args: Any, **kwargs: Any) -> None:
        bound = signature.bind(*args, **kwargs)
        port = _world_port(bound.arguments, intercepts, root)
        if port:
            bound.arguments.update(args=_bridge_to(port), shell=False, executable=None, env=None)
        original(*bound.args, **bound.kwargs)

    subprocess.Popen.__init__ = start  # type: ignore[method-assign]
    if PathFinder.find_spec("uvloop"):
        _watch_loop(importlib.import_module("uvloop").Loop, intercepts, root)


def _bridge_to(port: int) -> list[str]:
    return [sys.executable, "-I", "-S", "-c", _BRIDGE, str(port)]


def _watch_loop(loop_class: Any, intercepts: list[dict[str, Any]], root: str) -> None:
    plain_exec, plain_shell = loop_class.subprocess_exec, loop_class.subprocess_shell

    def start(loop: Any, protocol: Any, command: Any, shell: bool, options: dict[str, Any]) -> Any:
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}  # a loop's defaults
        port = _world_port({**streams, **options, "args": command, "shell": shell}, intercepts, root)
        if port:
            options = {name: value for name, value in options.items() if name not in ("shell", "executable", "env")}
            return plain_exec(loop, protocol, *_bridge_to(port), **options)
        if shell:
            return plain_shell(loop, protocol, command, **options)
        return plain_exec(loop, protocol, *command, **options)

    loop_class.subprocess_exec = lambda loop, protocol, *args, **options: start(loop, protocol, args, False, options)
    loop_class.subprocess_shell = lambda loop, protocol, cmd, **options: start(loop, protocol, cmd, True, options)
