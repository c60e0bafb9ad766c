"""What is checked of every example, also of those that no test can run.

Not run, only parsed, are the shell lines that install or build something, need a model, a deployed agent, a cluster or
Docker Compose, or start this test suite: those of README.md that are not `orch`, step 1 of the tutorial, and those of
the pages on clusters, definitions, drafting, external agents, speed, chaos, compose/ and pytest-orch. YAML that no test
names is a part of a file, or needs a repo that the page does not show: tests/contract/test_schema.py holds it to the
schemas.
"""

import re
import shlex
import subprocess
import tomllib

import pytest
from manual_support import PAGES, everywhere, fences, prose
from ruamel.yaml import YAML
from support import ROOT
from typer.main import get_command

from orchestrator.cli import app

PYTHON_IS_RUN_BY = [
    ("docs/discovery.md", "tests/discovery/test_contract.py"),
    ("docs/frameworks.md", "tests/frameworks/test_plugin.py"),
    ("docs/plugins.md", "tests/test_docs.py"),
    ("docs/plugins.md", "tests/plugins/test_checks.py"),
    ("docs/worlds.md", "tests/test_docs.py"),
    ("docs/writing-a-kind.md", "tests/kit/test_kit.py"),
    ("plugins/pytest-orch/README.md", "tests/test_docs.py"),
]
ORCH = get_command(app)


def calls(program):
    """The page and the arguments of each shell line that starts the program."""
    lines = [(name, line) for name, text in everywhere("sh") for line in text.replace("\\\n", " ").splitlines()]
    started = [(name, re.match(rf"(?:\w+=\S*\s+)*{program} (.*)", line)) for name, line in lines]
    return [(name, shlex.split(match[1], comments=True)) for name, match in started if match]


def command_of(words):
    command = ORCH
    while words and words[0] in getattr(command, "commands", {}):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def test_every_block_is_in_a_language_that_is_checked():
    known = {"sh", "yaml", "toml", "python", "diff", "text"}
    assert [(name, own) for name in PAGES for own, _ in fences(name) if own not in known] == []


def test_every_python_example_is_run_by_a_test():
    assert sorted(name for name, _ in everywhere("python")) == sorted(name for name, _ in PYTHON_IS_RUN_BY)
    assert [name for name, test in PYTHON_IS_RUN_BY if name not in (ROOT / test).read_text()] == []


@pytest.mark.parametrize(("language", "load"), [("yaml", YAML(typ="safe").load), ("toml", tomllib.loads)])
def test_every_file_is_a_mapping(language, load):
    assert {type(load(text)) for _, text in everywhere(language)} == {dict}


def test_every_shell_example_is_valid_bash():
    for name, text in everywhere("sh"):
        assert subprocess.run(["bash", "-n"], input=text, text=True).returncode == 0, name


def test_the_real_command_line_accepts_every_orch_command():
    assert len(calls("orch")) > 15
    for name, words in calls("orch"):
        command, args = command_of(words)
        assert not hasattr(command, "commands"), (name, words)
        command.make_context(name, args).close()


def test_every_command_and_flag_in_a_sentence_exists():
    for name in PAGES:
        for span in re.findall(r"`orch ([a-z][^`\n]*)`", prose(name)):
            command, words = command_of(span.split())
            flags = {flag for one in command.params for flag in one.opts} | {"--help"}
            assert command is not ORCH and {word for word in words if word[:2] == "--"} <= flags, (name, span)


def test_every_make_target_and_path_of_this_repository_exists():
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    named = [words[0] for _, words in calls("make")]
    named += [one for name in PAGES for one in re.findall(r"`make ([a-z-]+)", prose(name))]
    assert [one for one in named if one not in targets] == []
    text = " ".join([*map(prose, PAGES), *(text for _, text in everywhere("sh"))])
    paths = re.findall(r"[`\s](?:\./)?((?:examples|plugins|images|compose|benchmarks|orchestrator)/[\w./-]*\w)", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []
