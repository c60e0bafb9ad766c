"""python -m chaos: prints the figures, and exits with 1 if a requirement was broken."""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, as_completed
from contextlib import ExitStack
from pathlib import Path

from psycopg.conninfo import make_conninfo

from orchestrator.errors import OrchError

from . import figures
from .environment import docker
from .pool import RunPool, can_isolate
from .runs import Outcome, draw
from .shared_server import installed_server
from .soak import SHARES
from .workload import SETUPS, Setup

_IMAGES = {"ORCH_PYTHON_IMAGE": "orch-python:offline", "ORCH_POSTGRES_IMAGE": "orch-postgres:offline"}
_SMALLEST_SOAK = 10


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
    lacking = {}
    server = ""
    if not can_isolate():
        lacking["disk"] = "a mount namespace, which takes root"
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
    """Print the violations, and return how many there are."""
    count = 0
    for requirement, way in violations:
        print(f"✗ {what}: {requirement}: {way}", flush=True)
        count += 1
    return count


def _is_possible(lacking: dict[str, str], what: str, setup: Setup, victim: str = "") -> bool:
    for part in (setup.kind, setup.sandbox, victim):
        if part in lacking:
            print(f"Skipped {what}: it needs {lacking[part]}.")
            return False
    return True


def _draw_runs(asked: argparse.Namespace, lacking: dict[str, str]) -> dict[int, tuple[Setup, str]]:
    """Return the set-up and the victim of each run that this machine can do, by the run's number."""
    drawn = {}
    for number in asked.only or range(1, asked.runs + 1):
        setup, victim = draw(asked.seed, number)
        if _is_possible(lacking, f"run {number}", setup, victim):
            drawn[number] = (setup, victim)
    return drawn


def _soak_sizes(asked: argparse.Namespace, lacking: dict[str, str]) -> dict[str, int]:
    """Return the number of trials for each set-up that is soaked."""
    if not asked.soak or asked.only:
        return {}
    sizes = {}
    for name, share in SHARES.items():
        if _is_possible(lacking, "a soak", SETUPS[name]):
            sizes[name] = max(round(asked.soak * share), _SMALLEST_SOAK)
    return sizes


def _as_they_end(runs: dict[Future[Outcome], int], deadline: float) -> Iterator[tuple[int, Outcome]]:
    """Yield each run's number and outcome. Runs that have not started by the deadline are dropped."""
    for ended in as_completed(runs):
        if ended.cancelled():
            continue
        yield runs[ended], ended.result()
        if time.time() > deadline:
            for run in runs:
                run.cancel()


def main(stack: ExitStack) -> int:
    asked = _arguments()
    deadline = time.time() + 60 * asked.minutes
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="chaos-")))
    lacking, server = _lacking(stack)
    pool = stack.enter_context(RunPool(asked.jobs, home, server))

    drawn = _draw_runs(asked, lacking)
    setups = dict.fromkeys(setup for setup, _ in drawn.values())
    quiet = {setup: pool.quiet(setup) for setup in setups}
    soaks = {name: pool.soak(SETUPS[name], size, deadline) for name, size in _soak_sizes(asked, lacking).items()}
    broken = 0
    for setup, run in quiet.items():
        broken += _show(f"{setup.name}, undisturbed", run.result().violations)
    if broken:
        return 1

    disrupted = {}
    for number, (setup, victim) in drawn.items():
        disrupted[pool.disrupted(setup, victim, quiet[setup].result().events, f"{asked.seed} {number}")] = number
    runs = []
    for number, outcome in _as_they_end(disrupted, deadline):
        setup, victim = drawn[number]
        runs.append((setup.name, victim, outcome))
        what = f"run {number} ({setup.name}, {victim}, {outcome.phase or 'missed'}, status {outcome.status})"
        print(what, file=sys.stderr)
        if asked.only:
            print(outcome.printed, file=sys.stderr)
        broken += _show(what, outcome.violations)

    soaked = {name: soak.result() for name, soak in soaks.items()}
    for name, result in soaked.items():
        broken += _show(f"the soak on {name}", result.violations)
    if runs:
        print(figures.of_runs(runs), end="\n\n")
    if soaked:
        print(figures.of_soaks(soaked), end="\n\n")
    print(f"Seed {asked.seed}. Violations: {broken}.", flush=True)
    return 1 if broken else 0


if __name__ == "__main__":
    with ExitStack() as resources:
        sys.exit(main(resources))
