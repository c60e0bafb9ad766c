import json
import select
import socket
import subprocess
import sys
from contextlib import ExitStack

from support import processes_with


def test_the_agent_gets_no_secret_no_answer_and_nothing_outside_its_copy(
    library, inside, isolation, tmp_path, monkeypatch
):
    monkeypatch.setenv("USERS_OWN", "users-own-value")
    withheld = [".env", "library/.env.local", "prod.env", ".git/config", ".netrc"]
    for name in withheld:
        library.write(name, "KEY=1")
    outside = tmp_path / "outside.txt"
    outside.write_text("mine")
    (library.path / "link").symlink_to(outside)
    with library.project() as project, project.lease() as world:
        names = inside(world, "answer = [str(path) for path in pathlib.Path().rglob('*')]").result
        assert "library/tools.py" in names
        assert not {*withheld, "orch.yaml", "scenarios/lend.yaml", ".orch", "link"} & set(names)
        assert "users-own-value" not in json.dumps(inside(world, "answer = dict(os.environ)").result)
        for path in (outside, library.path / ".env", library.path / "scenarios/lend.yaml"):
            call = inside(world, f"open({str(path)!r}).read()")
            assert (call.status, "outside its copy" in call.detail) == ("crashed", True)
        for attempt in ("write_text('theirs')", "unlink()", "with_name('new').touch()", "rename('taken')"):
            assert inside(world, f"pathlib.Path({str(outside)!r}).{attempt}").status == "crashed"
        assert inside(world, "open('library/tools.py', 'w').close()").status == "ok"
    assert outside.read_text() == "mine"
    assert not (tmp_path / "new").exists()
    assert "def find_book" in (library.path / "library/tools.py").read_text()


def test_no_listener_outside_is_reached_by_tcp_udp_or_a_unix_socket(library, inside, isolation, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("unix") / "s")
    with ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        unix = stack.enter_context(socket.create_server(path, family=socket.AF_UNIX))
        attempts = [
            f"socket.socket().connect({tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect({path!r})",
        ]
        for sandbox, reached in (("local", 0), ("unconfined", 3)):
            with library.project(sandbox=sandbox) as project, project.lease() as world:
                for code in attempts:
                    inside(world, code)
            assert len(select.select([tcp, udp, unix], [], [], 0)[0]) == reached


LOOK = """
    import hashlib, stat
    base = pathlib.Path.home().parent
    folders = [base / name for name in ("repo", "home", "tmp", "slot/bin")] + [pathlib.Path(p) for p in SHARED]
    paths = [*base.iterdir(), *(base / "slot").iterdir(), *(path for one in folders for path in one.glob("*"))]
    paths += (base / "repo").rglob("*")
    answer = {
        str(path): [path.lstat().st_mode, path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest()]
        for path in paths
    }
    answer["state"] = [os.environ.get("LEFT"), hasattr(sys, "left")]
"""
LITTER = """
    base = pathlib.Path.home().parent
    for folder in [base, *(base / name for name in ("repo", "home", "tmp", "slot", "slot/bin")), *SHARED]:
        os.makedirs(f"{folder}/left/deep")
        os.chmod(f"{folder}/left", 0)
    source = pathlib.Path("library/store.py")
    before = source.stat()
    source.write_text(source.read_text().swapcase())
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    os.rename("db", "moved")
    os.symlink("library", "db")
    os.chmod("library", 0o500)
    (base / "slot/bin/python").write_text("spoilt")
    os.environ["LEFT"] = sys.left = "1"
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)", MARK], start_new_session=True)
"""


def test_a_lease_leaves_nothing_for_the_next(library, inside, isolation, tmp_path):
    mark = f"{tmp_path}-left"
    given = f"\n    SHARED, MARK = {['/tmp', '/var/tmp', '/dev/shm'] if isolation == 'bubblewrap' else []}, {mark!r}"
    with library.project() as project:
        with project.lease() as world:
            fresh = inside(world, given + LOOK).result
            assert inside(world, given + LITTER).status == "ok"
            assert processes_with(mark)
        assert not processes_with(mark)
        with project.lease() as world:
            assert inside(world, given + LOOK).result == fresh


def test_when_no_sandbox_holds_orch_exits_4_and_names_the_ways_out(library, tmp_path, monkeypatch):
    """Here bwrap does not start, and the agent's Python is one in which Landlock cannot start."""

    bwrap = library.write("../programs/bwrap", "#!/bin/sh\necho 'no user namespaces' >&2\nexit 1\n")
    bwrap.chmod(0o755)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "old.pth").write_text(
        "import os; os.uname = lambda: os.uname_result(['vax'] * 5)\n"
    )
    library.contract(runtime={"interpreter": str(tmp_path / "venv")})
    monkeypatch.setenv("PATH", str(bwrap.parent))
    report = library.do("provision")
    assert report.exit_status == 4
    for words in ("bubblewrap: no user namespaces", "landlock: ", "install bubblewrap", "--sandbox unconfined"):
        assert words in report.error
