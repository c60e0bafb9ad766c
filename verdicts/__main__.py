"""python -m verdicts: prints the figures, and exits with 1 unless they meet the requirement."""

import argparse
import math
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import figures
from .drawing import NEWER_KEYS
from .repos import AGENTS, Plan
from .running import Outcome, run_repo

_SCENARIOS_PER_REPO = 25
_KINDS_IN_TURN = ("sqlite", "postgres", "sqlite")  # a trial on Postgres costs about twice as much


def _arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m verdicts", description="See docs/verdicts.md.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=5000, help=f"rounded up to a multiple of {len(AGENTS)}")
    parser.add_argument("--kind", choices=sorted(set(_KINDS_IN_TURN)), help="only this kind of world")
    parser.add_argument("--orch", default=str(Path(sys.executable).with_name("orch")), help="the command to measure")
    parser.add_argument("--without", nargs="+", choices=NEWER_KEYS, default=[], help="for an orch that lacks them")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="repos at once")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="where to make the folder for the repos")
    asked = parser.parse_args(argv)
    if asked.cases < 1 or asked.jobs < 1:
        parser.error("--cases and --jobs must be at least 1.")
    if not shutil.which(asked.orch):
        parser.error(f"{asked.orch} is not a command. Give --orch the path of an installed orch.")
    if asked.keep and not asked.keep.is_dir():
        parser.error(f"{asked.keep} is not a folder. Create it, or leave --keep out.")
    return asked


def _plans(asked: argparse.Namespace) -> list[Plan]:
    """Share the scenarios out evenly, over enough repos that even a small run has each kind of world."""
    kinds = (asked.kind,) if asked.kind else _KINDS_IN_TURN
    scenarios = math.ceil(asked.cases / len(AGENTS))
    repos = max(math.ceil(scenarios / _SCENARIOS_PER_REPO), min(len(set(kinds)), scenarios))
    plans = []
    for index in range(repos):
        share = len(range(index, scenarios, repos))
        plans.append(Plan(asked.seed, index + 1, kinds[index % len(kinds)], share, frozenset(asked.without)))
    return plans


def main(argv: list[str] | None = None) -> int:
    asked = _arguments(argv)
    plans = _plans(asked)
    home = Path(tempfile.mkdtemp(prefix="verdicts-", dir=asked.keep))
    outcomes: list[Outcome] = []
    with ThreadPoolExecutor(asked.jobs) as pool:
        for plan, found in zip(plans, pool.map(lambda plan: run_repo(plan, asked.orch, home), plans), strict=True):
            for outcome in found:
                if outcome.result != "correct":
                    print(figures.describe(outcome), flush=True)
            print(f"{plan.name} ({plan.number} of {len(plans)}). {figures.summary(found)}", file=sys.stderr)
            outcomes += found

    print(f"\n{figures.tables(outcomes)}\n\nSeed {asked.seed}. {figures.summary(outcomes)}")
    if any(home.iterdir()):
        print(f"The repos of the cases above are in {home}.")
    else:
        home.rmdir()
    return 0 if figures.meets_requirement([outcome.result for outcome in outcomes]) else 1


if __name__ == "__main__":
    sys.exit(main())
