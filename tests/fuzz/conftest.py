import pytest
from pg_support import binaries
from support import Repo, require

from orch_mysql import MySQL
from orchestrator.plugin import WorldUnavailable


@pytest.fixture(scope="session")
def engines(tmp_path_factory):
    """A project with an empty world of each SQL kind, named after it. Starting the servers is most of the cost."""
    binaries()
    try:
        MySQL.diagnose()
    except WorldUnavailable:
        require(False, "MariaDB's server")
    repo = Repo(tmp_path_factory.mktemp("engines"))
    repo.contract(worlds={kind: {"kind": kind} for kind in ("sqlite", "postgres", "mysql")}, limits={"query_time": 5})
    with repo.project() as project:
        yield project


@pytest.fixture(scope="module")
def worlds(engines):
    with engines.lease() as world:
        yield world
