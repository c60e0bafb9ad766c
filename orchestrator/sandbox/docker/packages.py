"""Lays out, on the host, the virtual environment that `runtime.install` gives an image.

The host's uv has the user's indexes, credentials and cache, and a container may have none of them. It picks wheels
for the image's Python and platform; what it has to build from source is checked for fitting them.
"""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from orchestrator.errors import BuildError

from ..dependencies import Dependencies
from ..environment import install, run_uv
from .inspection import Python

_PREFIX = "/opt/orch"  # where the Dockerfile puts it
_MANYLINUX = (17, 28, *range(31, 41))  # the glibc versions that uv has a name for
# A script's first line, or the three that stand for it when the interpreter's path is long or has a space.
_SHEBANG = re.compile(rb"\A#!(/bin/sh\n'''exec'.*\n' '''|.*python.*)\n")


def uv_platform(python: Python) -> str:
    """Return uv's name for the platform of an image's Python."""
    if not python.glibc:
        return f"{python.machine}-unknown-linux-musl"
    glibc = int(python.glibc.split(".")[1])
    supported = [version for version in _MANYLINUX if version <= glibc]
    return f"{python.machine}-manylinux_2_{max(supported, default=17)}"


def lay_out(dependencies: Dependencies, python: Python, folder: Path, source: Path, repo: str) -> list[str]:
    """Build the environment in `folder`, and return the repo's folders that editable packages are imported from.

    `source` is where to put a copy of the repo to install from, and `repo` is the repo's path in the sandbox.
    """
    site = _new_site(python, folder)
    install(dependencies, source, *_target(python, site))
    dependencies.register_project(site)
    _check_fit(dependencies, python, site)
    editable = _redirect_editables(site, source, repo)
    _finish(python, folder, site)
    return editable


def lay_out_pins(pins: Sequence[str], python: Python, folder: Path) -> None:
    """Build an environment with these packages. Nobody asked for them, so only wheels will do: they run no code."""
    site = _new_site(python, folder)
    run_uv(", ".join(pins), folder, "pip", "install", *_target(python, site), "--only-binary", ":all:", *pins)
    _finish(python, folder, site)


def _new_site(python: Python, folder: Path) -> Path:
    site = folder / f"lib/python{python.minor}/site-packages"
    site.mkdir(parents=True)
    return site


def _target(python: Python, site: Path) -> list[str | Path]:
    """Return the options with which uv installs into that folder, for the image's Python."""
    platform = ["--python-version", python.version, "--python-platform", uv_platform(python)]
    return ["--python", sys.executable, "--target", site, "--link-mode", "copy", *platform]


def _finish(python: Python, folder: Path, site: Path) -> None:
    _move_scripts(site / "bin", folder / "bin")
    _link_to_image_python(python, folder, site)
    for path in (folder, *folder.rglob("*")):  # whatever the user's umask, the sandbox's user has to read them
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def _link_to_image_python(python: Python, folder: Path, site: Path) -> None:
    """Make the folder a virtual environment of the image's Python that also sees the image's packages."""
    for name in ("python", "python3"):
        (folder / "bin" / name).symlink_to(python.binary)
    home = os.path.dirname(python.binary)
    (folder / "pyvenv.cfg").write_text(f"home = {home}\ninclude-system-site-packages = false\n")
    # The image's folders are added by name, as they may themselves be in a virtual environment.
    inherited = [path for path in python.paths if path.endswith("-packages")]
    (site / "zz-image.pth").write_text("".join(f"import site; site.addsitedir({path!r})\n" for path in inherited))


def _wheel_fits(python: Python, abi: str, platform: str) -> bool:
    if platform != "any" and not ("linux" in platform and python.machine in platform):
        return False
    usable_abis = {"none", "abi3", "cp" + python.minor.replace(".", "")}
    return not usable_abis.isdisjoint(abi.split("."))


def _check_fit(dependencies: Dependencies, python: Python, site: Path) -> None:
    """Refuse a package that was compiled for this machine's Python and would not run in the image."""
    for wheel in site.glob("*.dist-info/WHEEL"):
        tags = re.findall(r"^Tag: *[^-]+-([^-]+)-(\S+)", wheel.read_text("utf-8"), re.MULTILINE)
        if tags and not any(_wheel_fits(python, abi, platform) for abi, platform in tags):
            raise BuildError(
                f"{dependencies.file}: {wheel.parent.stem} has no wheel for Python {python.minor} on "
                f"{uv_platform(python)}, and what this machine builds would not run there.\n"
                "  Choose a version that has one, or compile it in an image of your own:\n"
                "    runtime: {dockerfile: Dockerfile}"
            )


def _redirect_editables(site: Path, source: Path, repo: str) -> list[str]:
    """Point editable packages at the sandbox's copy of the repo, and return their folders within it."""
    folders = []
    for file in (*site.glob("*.pth"), *site.glob("__editable__*.py")):
        text = file.read_text("utf-8", errors="replace")
        if str(source) in text:
            folders += [os.path.relpath(line, source) for line in text.splitlines() if line.startswith(str(source))]
            file.write_text(text.replace(str(source), repo), "utf-8")
    return folders


def _move_scripts(installed: Path, folder: Path) -> None:
    """Move the installed scripts to `folder`, and make them start the environment's Python."""
    if not installed.is_dir():
        folder.mkdir()
        return
    for script in installed.rename(folder).iterdir():
        if not script.is_file():
            continue
        content = script.read_bytes()
        if _SHEBANG.match(content):
            script.write_bytes(_SHEBANG.sub(f"#!{_PREFIX}/bin/python\n".encode(), content))
