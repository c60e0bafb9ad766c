import json
import shutil
import subprocess
import sys
from sysconfig import get_path

from support import require


def by_name(document):
    return {check["name"]: check for check in document["checks"]}


def test_doctor_passes_with_one_sandbox_and_locates_a_mistake_in_the_contract(library):
    require(shutil.which("bwrap"), "bubblewrap")
    library.contract(wrlds={})
    result = library.orch("doctor", "--json")
    checks = by_name(result.json)
    assert result.returncode == 0
    assert [name for name in ("bubblewrap", "sqlite", "uv", "plugins") if not checks[name]["ok"]] == []
    assert (checks["contract"]["ok"], "Did you mean worlds" in checks["contract"]["detail"]) == (False, True)
    assert not (library.path / ".orch").exists()


def test_with_no_sandbox_doctor_exits_4_and_says_how_to_fix_each(repo, tmp_path):
    """bwrap is missing, no engine is at DOCKER_HOST, and this Python is one in which Landlock cannot start."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "old.pth").write_text(
        f"import os, site; os.uname = lambda: os.uname_result(['vax'] * 5); site.addsitedir({get_path('purelib')!r})\n"
    )
    env = {"PATH": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none", "ORCH_CACHE_DIR": str(tmp_path / "cache")}
    command = [tmp_path / "venv/bin/python", "-m", "orchestrator", "doctor", "--json", "--repo", repo.path]
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    checks = by_name(json.loads(result.stdout))
    assert (result.returncode, "contract" in checks) == (4, False)
    assert "Install the package bubblewrap" in checks["bubblewrap"]["detail"]
    assert "Linux 5.13" in checks["landlock"]["detail"]
    assert "--sandbox unconfined" in result.stderr
