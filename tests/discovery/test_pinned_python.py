import sys
import zipfile

import pytest

from orchestrator.project.pinned_python import fit_python

OWN = sys.version_info.minor


@pytest.mark.parametrize(("needs", "written"), [(OWN + 1, f"3.{OWN + 1}"), (OWN, None)])
def test_the_first_contract_names_a_newer_python_if_a_pin_needs_it(
    discovered, repo, tmp_path, monkeypatch, needs, written
):
    (page := tmp_path / "index" / "quill").mkdir(parents=True)
    name = "quill-1.0-py3-none-any.whl"
    (page / "index.html").write_text(f'<a href="{name}" data-requires-python="&gt;=3.{needs}">{name}</a>')
    with zipfile.ZipFile(page / name, "w") as wheel:
        wheel.writestr("quill-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: quill\nVersion: 1.0\n")
    monkeypatch.setenv("UV_DEFAULT_INDEX", page.parent.as_uri())
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_NO_CACHE", "1")
    draft = discovered({"requirements.txt": "quill==1.0\n", "store.py": "def connect(): ..."})
    fit_python(repo.path, draft)
    assert (draft.get("runtime", "python") or None) == written
