"""Compiles `clock.c`. The package's build runs this file by itself, so it uses only the standard library."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).with_name("clock.c")
MACHINES = ("x86_64", "aarch64")
_FLAGS = ["-shared", "-fPIC", "-nostdlib", "-O2", "-s", "-fno-builtin", "-fno-stack-protector"]


def library_path(machine: str) -> Path:
    return SOURCE.with_name(f"orch-clock-{machine}.so")


def uses_cc() -> bool:
    """Whether this machine's own compiler is used, which builds only for this machine. Zig builds for all."""
    can_build = sys.platform == "linux" and platform.machine() in MACHINES and shutil.which("cc")
    return bool(can_build) and not os.environ.get("ORCH_BUILD_WITH_ZIG")


def compile_libraries() -> list[Path]:
    """Write the library beside its source, for each machine that the compiler can build for."""
    if uses_cc():
        return [_compile(["cc"], platform.machine())]
    zig = [sys.executable, "-m", "ziglang", "cc", "-target"]
    return [_compile([*zig, f"{machine}-linux-none"], machine) for machine in MACHINES]


def _compile(compiler: list[str], machine: str) -> Path:
    with tempfile.TemporaryDirectory(dir=SOURCE.parent, prefix=".building-") as folder:
        # Before glibc 2.34, dlsym is in libdl. Linking with an empty one makes the loader bring in the real one.
        Path(folder, "empty.c").touch()
        subprocess.run(
            [*compiler, *_FLAGS, "-Wl,-soname,libdl.so.2", "-o", "libdl.so", "empty.c"], cwd=folder, check=True
        )
        linking = ["-Wl,--no-as-needed", "./libdl.so"]
        subprocess.run([*compiler, *_FLAGS, "-o", "clock.so", SOURCE, *linking], cwd=folder, check=True)
        built = Path(folder, "clock.so")
        built.chmod(0o755)
        return built.replace(library_path(machine))
