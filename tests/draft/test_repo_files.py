"""What a model sees of files that are not Unicode."""

import pytest

from orchestrator.draft.repo_files import ListFiles, ReadFile, RepoFiles
from orchestrator.errors import InputError


@pytest.mark.parametrize(
    "gitignore",
    [
        pytest.param("# données privées\ncustomers.csv\n".encode("windows-1252"), id="a comment in a code page"),
        pytest.param(b"customers.csv\n" + "build\r\n".encode("utf-16-le"), id="a line that PowerShell appended"),
    ],
)
def test_a_gitignore_that_is_not_unicode_still_hides_its_files(tmp_path, gitignore):
    (tmp_path / ".gitignore").write_bytes(gitignore)
    (tmp_path / "customers.csv").write_text("name\nAda\n")
    assert RepoFiles(tmp_path, (), ()).list_files(ListFiles()) == ".gitignore"


def test_a_file_in_a_code_page_is_searched_and_read_but_a_binary_one_is_not(tmp_path):
    (tmp_path / "schema.sql").write_bytes("-- café\nCREATE TABLE refunds (id);".encode("windows-1252"))
    (tmp_path / "shop.bin").write_bytes(b"\xe9\0refunds")
    files = RepoFiles(tmp_path, (), ())
    assert list(files.hits("refunds")) == ["schema.sql:2: CREATE TABLE refunds (id);"]
    assert files.read_file(ReadFile(path="schema.sql")) == "1 -- caf\ufffd\n2 CREATE TABLE refunds (id);"
    with pytest.raises(InputError, match="not a text file"):
        files.read_file(ReadFile(path="shop.bin"))
