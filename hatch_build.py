"""Compiles the clock's library as the package is built, so that no binary is committed and no user needs a compiler."""

import platform
import runpy
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

compiling = runpy.run_path(str(Path(__file__).parent / "orchestrator/sandbox/clock/compiling.py"))


class ClockHook(BuildHookInterface):
    def dependencies(self):
        return [] if compiling["uses_cc"]() else ["ziglang>=0.14"]

    def initialize(self, version, build_data):
        libraries = compiling["compile_libraries"]()
        build_data["artifacts"] += [f"/orchestrator/sandbox/clock/{path.name}" for path in libraries]
        if len(libraries) < len(compiling["MACHINES"]):
            build_data["tag"] = f"py3-none-linux_{platform.machine()}"
