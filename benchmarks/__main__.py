"""python -m benchmarks [NAME…]: prints each ratio beside its target, as a Markdown table."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .growth import with_files, with_scenarios, with_tools
from .plain import cold_start, timed, under_inspect
from .plain_sqlite import plain_and_ours
from .resets import resets
from .workload import bank, orch_run

_DEPENDENCIES = "import h11, pathspec, pluggy, pydantic.main, dotenv, rich.console, ruamel.yaml, sqlglot, typer"


@dataclass(frozen=True)
class Ratio:
    work: str
    over: float
    under: float
    at_most: float | None = None
    at_least: float | None = None
    unit: str = "ms"

    def __str__(self) -> str:
        ratio = self.over / self.under
        scale = 1000 if self.unit == "ms" else 1
        figures = f"{self.over * scale:,.1f} / {self.under * scale:,.1f} {self.unit}"
        return f"| {self.work} | {figures} | {ratio:.2f} | {self._target(ratio)} |"

    def _target(self, ratio: float) -> str:
        if self.at_most:
            target = f"at most {self.at_most:g}"
            is_met = ratio <= self.at_most
        elif self.at_least:
            target = f"at least {self.at_least:g}"
            is_met = ratio >= self.at_least
        else:
            return ""
        return target if is_met else f"{target}, **missed**"


def frameworks(folder: Path) -> Iterator[Ratio]:
    repo = bank(folder, heavy=True)
    ours = orch_run(repo, 60).per_trial()
    yield Ratio("LangChain agent: Inspect AI / orch", under_inspect(repo, 8), ours, at_least=15)
    yield Ratio("LangChain agent: its cold start / orch", cold_start(repo), ours, at_least=12)


def bare(folder: Path) -> Iterator[Ratio]:
    repo = bank(folder)
    yield Ratio("Bare agent: orch / Inspect AI", orch_run(repo, 150).per_trial(), under_inspect(repo, 80), at_most=1)


def _by_size(folder: Path, kind: str, label: str, limits: dict[int, float], **world: str) -> Iterator[Ratio]:
    small = orch_run(bank(folder, kind, **world), 80).per_trial()
    for rows, most in limits.items():
        large = orch_run(bank(folder, kind, rows, **world), 80).per_trial()
        yield Ratio(f"{label}: {rows:,} rows / 1,000", large, small, at_most=most)


def sqlite(folder: Path) -> Iterator[Ratio]:
    yield from _by_size(folder, "sqlite", "SQLite", {100_000: 1.5, 1_000_000: 3})
    for rows in (1000, 100_000, 1_000_000):
        yield Ratio(
            f"SQLite reset and diff, {rows:,} rows: a copy and a full read / orch", *plain_and_ours(folder, rows)
        )


def postgres(folder: Path) -> Iterator[Ratio]:
    yield from _by_size(folder, "postgres", "Postgres", {100_000: 1.5, 1_000_000: 3})
    yield from _by_size(folder, "postgres", "Postgres, `reset: journal`", {1_000_000: 1.5}, reset="journal")
    small, large = (resets(bank(folder, "postgres", rows)) for rows in (1000, 100_000))
    for rows, cost in (("1,000", small), ("100,000", large)):
        yield Ratio(f"Postgres reset and diff, {rows} rows / a bare clone and drop", cost.ours, cost.bare, at_most=1.3)
    yield Ratio("A clone and a full-table read, 100,000 rows / Postgres reset and diff", large.plain, large.ours)


def docker(folder: Path) -> Iterator[Ratio]:
    inside, local = (orch_run(bank(folder), 150, sandbox=name).per_trial() for name in ("docker", "local"))
    yield Ratio("A trial: Docker / local", inside, local, at_most=1.5)


def start(folder: Path) -> Iterator[Ratio]:
    repo = bank(folder)
    imports = timed(lambda: subprocess.run([sys.executable, "-c", _DEPENDENCIES], check=True), 7)
    unchanged = timed(lambda: orch_run(repo, 1), 7)
    yield Ratio("`orch run`, nothing changed / importing its dependencies", unchanged, imports, at_most=2)


def scale(folder: Path) -> Iterator[Ratio]:
    many, few = (orch_run(bank(folder), trials, jobs=2) for trials in (10_000, 1000))
    yield Ratio("Time per trial: 10,000 / 1,000", many.per_trial(), few.per_trial(), at_most=1.2)
    yield Ratio("Peak memory: 10,000 / 1,000", many.peak_megabytes, few.peak_megabytes, at_most=1.5, unit="MB")


def jobs(folder: Path) -> Iterator[Ratio]:
    repo = bank(folder, waits=1)
    alone = orch_run(repo, 5).per_trial(1)
    together = orch_run(repo, 32 * 8 + 1, jobs=32).per_trial(64)
    yield Ratio("An agent that waits 1 s: 1 job / 32 jobs", alone, together, at_least=20)


def _tenfold(costs: Callable[[Path, int], dict[str, float]], folder: Path, usual: int, what: str) -> Iterator[Ratio]:
    few, many = costs(folder, usual), costs(folder, usual * 10)
    for stage in few:
        yield Ratio(f"{usual * 10:,} {what} / {usual:,}: {stage}", many[stage], few[stage], at_most=12)


def scenarios(folder: Path) -> Iterator[Ratio]:
    return _tenfold(with_scenarios, folder, 50, "scenarios")


def tools(folder: Path) -> Iterator[Ratio]:
    return _tenfold(with_tools, folder, 20, "tools")


def files(folder: Path) -> Iterator[Ratio]:
    return _tenfold(with_files, folder, 2000, "files")


_ALL: list[Callable[[Path], Iterator[Ratio]]] = [frameworks, bare, sqlite, postgres, docker, start, scale, jobs]
_ALL += [scenarios, tools, files]

if __name__ == "__main__":
    known = {benchmark.__name__: benchmark for benchmark in _ALL}
    stray = set(sys.argv[1:]) - known.keys()
    if stray:
        sys.exit(f"no benchmark {', '.join(stray)}. There are: {', '.join(known)}")
    os.environ.setdefault("ORCH_PYTHON_IMAGE", "orch-python:offline")
    print("| Work | Measured | Ratio | Target |\n|---|---|---|---|")
    for name in sys.argv[1:] or known:
        with tempfile.TemporaryDirectory() as scratch:
            for ratio in known[name](Path(scratch)):
                print(ratio, flush=True)
