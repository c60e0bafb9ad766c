"""python -m chaos: prints the figures, and exits with 1 if a requirement was broken."""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import as_completed
from contextlib import ExitStack
from pathlib import Path

from psycopg.conninfo import make_conninfo

from orchestrator.errors import OrchError

from . import figures
from .environment import docker
from .pool import RunPool, can_isolate
from .runs import draw
from .shared_server import installed_server
from .soak import SHARES
from .workload import SETUPS, Setup

_IMAGES = {"ORCH_PYTHON_IMAGE": "orch-python:offline", "ORCH_POSTGRES_IMAGE": "orch-postgres:offline"}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m chaos", description="See docs/chaos.md.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=200, help="how many are disrupted; 0 for only the soak")
    parser.add_argument("--soak", type=int, default=10_000, metavar="TRIALS", help="0 for none")
    parser.add_argument("--only", type=int, nargs="+", metavar="RUN", help="just these, with what orch printed")
    parser.add_argument("--jobs", type=int, default=2, help="runs at once")
    parser.add_argument("--minutes", type=float, default=math.inf, help="then stop, and judge what was done")
    return parser.parse_args()


def _lacking(stack: ExitStack) -> tuple[dict[str, str], str]:
    """What this machine cannot do and why, and the shared server."""
    lacking, server = {} if can_isolate() else {"disk": "a mount namespace, which takes root"}, ""
    try:
        docker("image", "inspect", *(os.environ.setdefault(name, image) for name, image in _IMAGES.items()))
    except (OSError, subprocess.CalledProcessError):
        lacking["docker"] = f"Docker, with the images in {' and '.join(_IMAGES)}"
    try:
        server = make_conninfo(**stack.enter_context(installed_server()).params)
    except OrchError:
        lacking["postgres"] = "an installed PostgreSQL"
    return lacking, server


def _show(what: str, violations: Iterable[tuple[str, str]]) -> int:
    lines = [f"✗ {what}: {requirement}: {way}" for requirement, way in violations]
    print(*lines, sep="\n", end="\n" * bool(lines), flush=True)
    return len(lines)


def main(stack: ExitStack) -> int:
    asked, broken = _arguments(), 0
    deadline = time.time() + 60 * asked.minutes
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="chaos-")))
    lacking, server = _lacking(stack)

    def possible(what: str, setup: Setup, victim: str = "") -> bool:
        if needs := [lacking[part] for part in (setup.kind, setup.sandbox, victim) if part in lacking]:
            print(f"Skipped {what}: it needs {needs[0]}.")
        return not needs

    pool = stack.enter_context(RunPool(asked.jobs, home, server))
    drawn = {number: draw(asked.seed, number) for number in asked.only or range(1, asked.runs + 1)}
    drawn = {number: one for number, one in drawn.items() if possible(f"run {number}", *one)}
    quiet = {setup: pool.quiet(setup) for setup in dict.fromkeys(setup for setup, _ in drawn.values())}
    sizes = {name: round(asked.soak * share) for name, share in SHARES.items() if asked.soak and not asked.only}
    soaks = {
        name: pool.soak(SETUPS[name], max(size, 10), deadline)
        for name, size in sizes.items()
        if possible("a soak", SETUPS[name])
    }
    if sum(_show(f"{setup.name}, undisturbed", one.result().violations) for setup, one in quiet.items()):
        return 1
    disrupted = {
        pool.disrupted(setup, victim, quiet[setup].result().events, f"{asked.seed} {number}"): number
        for number, (setup, victim) in drawn.items()
    }
    runs = []
    for done in (one for one in as_completed(disrupted) if not one.cancelled()):
        (setup, victim), outcome = drawn[disrupted[done]], done.result()
        runs.append((setup.name, victim, outcome))
        what = f"run {disrupted[done]} ({setup.name}, {victim}, {outcome.phase or 'missed'}, status {outcome.status})"
        print(what, *[outcome.printed] * bool(asked.only), sep="\n", file=sys.stderr)
        broken += _show(what, outcome.violations)
        for one in disrupted if time.time() > deadline else ():
            one.cancel()
    soaked = {name: one.result() for name, one in soaks.items()}
    broken += sum(_show(f"the soak on {name}", one.violations) for name, one in soaked.items())
    print(*[figures.of_runs(runs)] * bool(runs), *[figures.of_soaks(soaked)] * bool(soaked), sep="\n\n")
    print(f"\nSeed {asked.seed}. Violations: {broken}.", flush=True)
    return 1 if broken else 0


if __name__ == "__main__":
    with ExitStack() as resources:
        sys.exit(main(resources))
