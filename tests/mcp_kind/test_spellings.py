import shlex
import sys

import pytest

from orchestrator.worker.intercepts import choose, identify


@pytest.fixture
def port_for(repo, monkeypatch):
    """Which of these worlds, counted from 1, a command would be connected to."""
    for name in ("depot/server.py", "depot/other.py", "manage.py"):
        repo.write(name, "")
    wrapper = "#!/usr/bin/python\nimport sys\nfrom depot.server import main\nsys.exit(main())\n"
    repo.write("bin/depot-mcp", wrapper).chmod(0o755)
    monkeypatch.setenv("PATH", str(repo.path / "bin"))
    monkeypatch.syspath_prepend(repo.path)

    def program(command):
        return identify(["sh", "-c", command.replace("ROOT", str(repo.path))], str(repo.path))

    return lambda command, *worlds: choose(program(command), [(program(run), n) for n, run in enumerate(worlds, 1)])


@pytest.mark.parametrize(
    "command",
    [
        "python3.12 -u ./depot/server.py",
        f"{shlex.quote(sys.executable)} -X utf8 ROOT/depot/server.py --db mine.db",
        "python -m depot.server stdio",
        "uv run --with mcp python depot/server.py",
        "uv --directory depot run server.py",
        "uv run -m depot.server",
        "uv run mcp run depot/server.py:server",
        "poetry run depot-mcp",
        "cd depot && LEVEL=debug exec python server.py",
        "bash -lc 'env A=1 ./depot/server.py'",
    ],
)
def test_every_spelling_of_a_program_is_the_same_program(port_for, command):
    assert port_for(command, "python depot/other.py", "python depot/server.py --db world.db") == 2
    assert port_for("python depot/server.py", command.removesuffix(" stdio")) == 1


@pytest.mark.parametrize("command", ["python server.py", "cat depot/server.py", "python manage.py migrate"])
def test_another_program_or_subcommand_is_left_alone(port_for, command):
    assert port_for(command, "python depot/server.py", "python manage.py mcp") is None


def test_arguments_decide_between_worlds_that_share_a_program(port_for):
    worlds = "python manage.py --area north", "python manage.py --area south"
    assert port_for("python3 manage.py --area south", *worlds) == 2
