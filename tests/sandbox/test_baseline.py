import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from pg_support import on_postgres
from support import Repo

STAMP = {"sql": "CREATE TABLE stamp AS SELECT random() AS value"}


def build_also(library, *steps):
    worlds = library.read("orch.yaml")["worlds"]
    worlds["db"]["build"] += steps
    library.contract(worlds=worlds)


def stamp(library):
    """Differs from one build to the next."""
    with library.project() as project, project.lease() as world:
        return world.state("stamp")[0]["value"]


def test_a_baseline_is_built_again_only_when_what_it_is_made_from_changes(library):
    build_also(library, STAMP)
    first = stamp(library)
    library.write("README.md", "no part of the build")
    assert stamp(library) == first
    library.edit("db/rows.sql", "Tides", "Waves")
    assert stamp(library) != first
    assert len(list(library.path.glob(".orch/baselines/*/"))) == 1


def test_two_runs_at_once_share_one_build(library):
    build_also(library, STAMP)
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(stamp, [library] * 2))) == 1


def test_a_baseline_in_use_outlasts_a_newer_one(library):
    build_also(library, STAMP)
    with library.project() as project:
        library.edit("db/rows.sql", "Tides", "Waves")
        stamp(library)
        with project.lease() as world:
            assert world.state("books")[0]["title"] == "Tides"


def test_a_copy_of_the_repo_follows_its_own_included_files(library, tmp_path):
    on_postgres(library)
    library.write("db/main.sql", "\\ir stamp.inc\n")
    library.write("db/stamp.inc", "CREATE TABLE stamp AS SELECT 1 AS value;")
    build_also(library, {"file": "db/main.sql"})
    assert stamp(library) == 1
    copy = Repo(shutil.copytree(library.path, tmp_path / "copy"))
    copy.edit("db/stamp.inc", "1", "2")
    assert stamp(copy) == 2


def test_steps_run_commands_entries_and_python_in_order_and_follow_the_code(library):
    library.write(
        "seed.py",
        """
        from library.store import sql
        async def add(name): sql("INSERT INTO members (name) VALUES (?)", name)
        if __name__ == "__main__": sql("INSERT INTO members (name) VALUES ('run')")
        """,
    )
    library.write("handle.py", "def add(world): world.put('members', {'name': 'python'})")
    steps = [{"run": "python seed.py"}, {"entry": "seed:add", "args": {"name": "entry"}}, {"python": "handle.py:add"}]
    build_also(library, *steps)
    for first in ("run", "edited"):
        library.edit("seed.py", "'run'", repr(first))
        with library.project() as project, project.lease() as world:
            assert [row["name"] for row in world.state("members")[2:]] == [first, "entry", "python"]


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"run": "echo no seed; exit 7"}, "status 7\nno seed"),
        ({"run": "sleep 600"}, "limits.build_time"),
        ({"entry": "library.store:sql", "args": {"statement": "nonsense"}}, "library/store.py:"),
    ],
)
def test_a_step_that_fails_is_located_and_leaves_no_baseline(library, step, words):
    build_also(library, step)
    library.contract(limits={"build_time": "1s"})
    report = library.do("provision")
    assert report.exit_status == 3
    assert "orch.yaml:" in report.error
    assert words in report.error
    assert not list(library.path.glob(".orch/baselines/*/"))
