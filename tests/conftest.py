import os
import shutil
import socket
from contextlib import suppress
from fnmatch import fnmatchcase

import pytest
from gate_support import reuse_passed_gates
from hypothesis import HealthCheck, settings
from support import FIXTURES, Repo, require

from orchestrator.errors import OrchError
from orchestrator.registry import installed
from orchestrator.sandbox.docker.engine import find_engine
from orchestrator.sandbox.docker.pulling import image_id

os.environ.setdefault("ORCH_SANDBOX", "local")
# orch never pulls these, so no test reaches a registry.
IMAGES = {"ORCH_PYTHON_IMAGE": "orch-python:offline", "ORCH_POSTGRES_IMAGE": "orch-postgres:offline"}
for variable, image in IMAGES.items():
    os.environ[variable] = os.environ.get(variable) or image
# No test may reach a real provider with the developer's own key.
for variable in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
    del os.environ[variable]
# Nor may one write to the summary of the CI job that runs it, or annotate that job.
for variable in [name for name in os.environ if name.startswith(("GITHUB_", "OTEL_", "CI_PROJECT_DIR"))]:
    del os.environ[variable]
# Where CI is set, orch writes no snapshot. The tests that are about snapshots unset it.
os.environ["CI"] = os.environ.get("CI") or "tests"
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# The gate, or what it proves, is the subject of these tests, so they never reuse another test's gate.
OWN_GATE = ("tests/gate/", "tests/sandbox/", "tests/chaos/", "tests/docker/", "tests/postgres/")

# What `make test-quick` leaves out, as patterns for the start of a test's id. `make test` starts these files first.
SLOW = {
    "containers": ["tests/compose/", "tests/docker/", "tests/test_compose_files.py"],
    "Dask": ["tests/cluster/"],
    "whole examples and documents": [
        "tests/manual/test_tutorial.py",
        "tests/test_examples.py",
        "tests/test_ci_docs.py",
        "tests/test_docs.py",
    ],
    "real frameworks and SDKs": [
        "tests/frameworks/",
        "tests/mcp_kind/",
        "tests/models/test_sdks.py",
    ],
    "database servers": [
        "tests/postgres/",
        "*::*postgres",
        "tests/gate/test_lost_worlds.py",
        "tests/worlds/test_schema_changes.py",
    ],
    "a service or a process for each world": [
        "tests/faults/test_served.py",
        "tests/gate/test_world_errors.py",
        "tests/http/",
        "tests/memory/",
        "tests/models/test_late_requests.py",
    ],
    "installing": ["tests/test_install.py", "tests/kit/"],
    "separate plugins": ["plugins/"],
    "a gate for each attempt": ["tests/draft/", "tests/seeding/"],
    "killing and fuzzing": ["tests/chaos/", "tests/fuzz/", "tests/verdicts/test_small_run.py"],
    "many sandboxes": ["tests/sandbox/", "tests/limits/", "tests/worker/test_entrypoints.py"],
    "beside the trial path": [
        "tests/discovery/",
        "tests/compatibility/test_stored_formats.py",
        "tests/cli/test_clean.py",
        "tests/inputs/",
        "tests/clock/test_stored_instants.py",
        "tests/contract/test_schema.py",
        "tests/faults/test_others.py",
        "tests/grading/test_blame.py",
        "tests/cli/test_commands.py",
        "tests/models/test_live.py",
        "tests/plugins/test_checks.py",
        "tests/reports/test_redaction.py",
        "tests/runs/test_regrading.py",
        "tests/runs/test_resuming.py",
        "tests/runs/test_shards.py",
        "tests/snapshots/test_pinning.py",
        "tests/worlds/test_background_work.py",
        "tests/snapshots/test_commands.py",
        "tests/snapshots/test_near_misses.py",
        "tests/sqlite/test_pages.py",
        "tests/models/test_outside_protocol.py",
        "tests/models/test_provider_sdks.py",
        "tests/models/test_stale_recordings.py",
    ],
    "a browser": ["tests/reports/test_html.py"],
}

# What only `make test-long` runs, so that CI ends within 20 minutes. Each area keeps other tests in `make test`.
LONG = [
    "tests/clock/test_stored_instants.py::test_on_somebody_elses_postgres",
    "tests/cluster/test_containers.py",
    "tests/cluster/test_runs.py::test_a_stopped_or_killed_caller",
    "tests/cluster/test_runs.py::test_recordings_come_back",
    "tests/cluster/test_runs.py::test_workers_replay_each_recording",
    "tests/cluster/test_workers.py::test_a_lost_workers_trials",
    "tests/compose/test_compose_services.py::test_a_service_gets_its_world*local",
    "tests/compose/test_compose_services.py::test_an_image_is_built_again",
    "tests/compose/test_tickets_example.py",
    "tests/docker/test_images.py::test_a_dockerfile_keeps_its_variables",
    "tests/docker/test_images.py::test_installed_packages_and_their_scripts",
    "tests/draft/test_contract_stage.py::test_what_is_invented",
    "tests/draft/test_loop.py::test_a_killed_draft",
    "tests/faults/test_outcomes.py::test_the_response_the_claim*postgres",
    "tests/faults/test_served.py::test_a_late_effect_goes",
    "tests/faults/test_served.py::test_mcp_tools_meet_every_fault",
    "tests/faults/test_served.py::test_the_mcp_sdk_reads_each_fault",
    "tests/frameworks/test_plugin.py::test_its_validation_refuses",
    "tests/mcp_kind/test_agents.py::test_a_stdio_server_records_agents",
    "tests/mcp_kind/test_agents.py::test_the_client_of_sdk_2",
    "tests/memory/test_nested_verdicts.py",
    "tests/models/test_late_requests.py::test_an_outage_while_a_check_waits",
    "tests/plugins/test_checks.py::test_an_outside_check_waits",
    "tests/postgres/test_replica.py::test_no_standby_outlives",
    "tests/postgres/test_servers.py::test_a_server_that_dies",
    "tests/postgres/test_servers.py::test_agents_are_graded_on_sixteen_jobs",
    "tests/postgres/test_servers.py::test_no_server_database_or_role_outlives*False",
    "tests/runs/test_regrading.py::test_edited_checks_and_queries*postgres",
    "tests/test_compose_files.py",
    "tests/test_examples.py::test_a_scripted_run_finds_the_missing_edge",
    "tests/test_examples.py::test_the_parcels_desk",
]


def matches(test_id, patterns):
    return any(fnmatchcase(test_id, f"{pattern}*") for pattern in patterns)


@pytest.hookimpl(tryfirst=True)  # before `-m` looks at the marks
def pytest_collection_modifyitems(config, items):
    slow = [pattern for patterns in SLOW.values() for pattern in patterns]
    for item in items:
        if matches(item.nodeid, slow):
            item.add_marker(pytest.mark.slow)
        if matches(item.nodeid, LONG):
            item.add_marker(pytest.mark.long)

    def rank(item):
        file = item.nodeid.partition("::")[0]
        for position, pattern in enumerate(slow):
            if matches(file, [pattern]):
                return position
        return len(slow)

    # In parallel, a long file that started last would leave the other processes idle.
    if hasattr(config, "workerinput"):
        items.sort(key=rank)


@pytest.fixture(scope="session")
def docker_engine():
    """A `docker.DockerClient` for a real engine that has both images."""
    try:
        engine = find_engine()
    except OrchError as error:
        require(False, f"Docker: {error}")
    for variable in IMAGES:
        require(image_id(engine, os.environ[variable]), f"the image {os.environ[variable]}: run images/build-offline")
    import docker

    client = docker.from_env(environment={**os.environ, "DOCKER_HOST": engine.host})
    yield client
    client.close()


@pytest.fixture
def own_address():
    """`host:port` of a listener that nothing may reach. If a guard breaks, no stranger's port gets the traffic."""
    with socket.socket() as listener:
        for port in range(20_000, 32_768):  # orch takes a higher one for a server that the repo has started itself
            with suppress(OSError):
                listener.bind(("127.0.0.1", port))
                break
        else:
            pytest.fail("no port is free")
        listener.listen()
        yield "{}:{}".format(*listener.getsockname())
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture
def repo(tmp_path):
    """An empty repository."""
    return Repo(tmp_path / "repo")


@pytest.fixture
def library(tmp_path, request, monkeypatch):
    """A lending library: three tools, a right agent and the scenario `lend`."""
    if not request.node.nodeid.startswith(OWN_GATE):
        reuse_passed_gates(monkeypatch)
    return Repo(shutil.copytree(FIXTURES / "library", tmp_path / "repo", ignore=shutil.ignore_patterns(".orch")))


@pytest.fixture
def canaries_only(monkeypatch):
    """For tests of what follows the gate, in which probing the library's tools again would be half of the work."""
    suites = installed().suites
    monkeypatch.setattr(installed(), "suites", {"canary": suites["canary"]})
