import codecs
import subprocess

import pytest

from orchestrator.draft.changes import FileChange, current_text, write_changes
from orchestrator.errors import InputError


def change(path, after):
    return FileChange(path, current_text(path), after)


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def test_git_applies_the_diffs_and_ends_where_writing_does(tmp_path):
    for side in ("written", "patched"):
        (tmp_path / side).mkdir()
        (tmp_path / side / "old.txt").write_text("gone\n")
        (tmp_path / side / "kept.txt").write_text("one\ftwo\nno line end")
    repo = tmp_path / "written"
    after = {"old.txt": None, "kept.txt": "one\ftwo\nthree\n", "a/new.txt": "new\n"}
    changes = [change(repo / name, text) for name, text in after.items()]
    diff = "".join(one.diff(repo) for one in changes)
    subprocess.run(["git", "apply"], input=diff, text=True, cwd=tmp_path / "patched", check=True)
    write_changes(repo, changes)
    for side in ("written", "patched"):
        assert {name: current_text(tmp_path / side / name) for name in after} == after
        assert listing(tmp_path / side) == ["a", "a/new.txt", "kept.txt"]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("bom", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_a_file_keeps_its_mode_encoding_and_line_ends(tmp_path, bom, encoding, ending):
    file = tmp_path / "orch.yaml"
    file.write_bytes(bom + f"a: é{ending}".encode(encoding))
    file.chmod(0o640)
    write_changes(tmp_path, [FileChange(file, "a: é\n", "a: é\nb: ü\n")])
    assert file.read_bytes() == bom + f"a: é{ending}b: ü{ending}".encode(encoding)
    assert file.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("before", [None, "as it was\n"])
def test_nothing_is_written_if_one_file_has_changed(tmp_path, before):
    (tmp_path / "b").write_text("edited meanwhile\n")
    with pytest.raises(InputError, match="b has changed since"):
        write_changes(tmp_path, [change(tmp_path / "a", "new\n"), FileChange(tmp_path / "b", before, "new\n")])
    assert listing(tmp_path) == ["b"]
    assert (tmp_path / "b").read_text() == "edited meanwhile\n"


def test_nothing_is_left_if_one_file_cannot_be_written(tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(InputError, match=r"cannot be written.*Nothing was written"):
        write_changes(tmp_path, [change(tmp_path / "new/a", "a\n"), change(tmp_path / "file/b", "b\n")])
    assert listing(tmp_path) == ["file"]


def test_a_link_within_the_repo_stays_a_link(tmp_path):
    (tmp_path / "real").write_text("old\n")
    (tmp_path / "link").symlink_to("real")
    write_changes(tmp_path, [change(tmp_path / "link", "new\n")])
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new\n"


@pytest.mark.parametrize("name", ["../outside/x", "folder/x", "dangling"])
def test_nothing_is_written_outside_the_repo(tmp_path, name):
    repo, outside = tmp_path / "repo", tmp_path / "outside"
    repo.mkdir()
    outside.mkdir()
    (repo / "folder").symlink_to(outside)
    (repo / "dangling").symlink_to(outside / "x")
    with pytest.raises(InputError, match="outside the repo"):
        write_changes(repo, [change(repo / name, "new\n")])
    assert listing(outside) == []
