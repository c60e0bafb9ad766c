import os

import pytest

from orchestrator.errors import InputError
from orchestrator.sandbox import repo_archive
from orchestrator.sandbox.repo_archive import RepoArchive


def test_a_huge_file_is_refused_unread_with_an_exclusion_that_spares_its_neighbours(library):
    os.truncate(library.write("library/data/a, b.bin", b""), 50 << 30)
    with pytest.raises(InputError, match="over the limit of 2 GB") as refusal:
        RepoArchive(library.path, (), [])
    library.write("advice.yaml", str(refusal.value).splitlines()[-1].strip())
    copy = RepoArchive(library.path, (), library.read("advice.yaml")["runtime"]["exclude"])
    copy.close()
    assert "library/tools.py" in copy.names


def test_too_many_files_are_refused_by_the_folder_that_has_them(repo, monkeypatch):
    monkeypatch.setattr(repo_archive, "MAX_FILES", 50)
    for number in range(60):
        repo.write(f"src/cache/{number}", b"")
    with pytest.raises(InputError, match=r'(?s)limit of 50 files.*exclude: \["/src/cache"\]'):
        RepoArchive(repo.path, (), [])


def test_a_reply_past_the_limit_fails_the_agent_and_a_result_past_it_does_not(library):
    library.write("dump.py", "def dump():\n    return 'x' * 10_000_001\n")
    library.agents(
        """
        import dump
        from library import tools

        def reads(message):
            tools.lend_book(book_id=10, member_id=1, days=7)
            return str(len(dump.dump()))

        def rambles(message):
            return reads(message) + "x" * 10_000_000
        """,
        "reads",
        "rambles",
    )
    library.contract(tools={**library.read("orch.yaml")["tools"], "dump": "dump:dump"})
    reads, rambles = library.trials()
    assert (reads.verdict, reads.reply) == ("passed", "10000001")
    assert reads.calls[1].result == "<a str of more than 10,000,000 characters>"
    assert (rambles.verdict, rambles.stopped) == ("failed", "no_answer")
    assert rambles.reason == "the agent was stopped: its reply has more than 10,000,000 characters"
