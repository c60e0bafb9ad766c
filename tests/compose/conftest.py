import shutil
import subprocess

import pytest
from support import require


@pytest.fixture(autouse=True, scope="session")
def compose_program(docker_engine):
    plugin = shutil.which("docker") and not subprocess.run(["docker", "compose", "version"], check=False).returncode
    require(plugin or shutil.which("docker-compose"), "Compose")
