"""The checks that every kind has to pass, behind both `orch plugin check` and `orchestrator.testing`."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from orchestrator.errors import InputError, OrchError, WorldUnavailable
from orchestrator.plugin.kinds import Sample
from orchestrator.registry import installed
from orchestrator.sandbox.janitor import Janitor, remove_folder
from orchestrator.wording import suggest

from .rules import RULES, WORLD, Broken, NotApplicable, SampleRepo

NAMES = ("build", *RULES)


@dataclass(frozen=True)
class Result:
    sample: int
    """From 1."""
    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str = ""


def check_kind(name: str, sandbox: str | None = None) -> Iterator[Result]:
    """Raises `WorldUnavailable` if this machine lacks what the kind needs, which is no fault of the kind's."""
    registry = installed()
    if name not in registry.kinds:
        problems = "".join(f"\n  {problem}" for problem in registry.problems)
        raise InputError(f"no kind {name} is installed. {suggest(name, registry.kinds)}{problems}")
    for number, sample in enumerate(registry.kinds[name].samples() or [Sample({})], 1):
        with ExitStack() as stack:
            repo = Path(tempfile.mkdtemp(prefix="orch-sample-"))
            janitor = stack.enter_context(closing(Janitor()))
            stack.enter_context(janitor.own(remove_folder, path=str(repo)))
            _write(repo, name, sample)
            yield from _check_sample(stack, number, repo, sandbox, name)


def _write(repo: Path, kind: str, sample: Sample) -> None:
    contract = {"version": 1, "worlds": {WORLD: {"kind": kind, **sample.world}}, "tools": dict(sample.tools)}
    for name, text in {**sample.files, "orch.yaml": json.dumps(contract, indent=1, ensure_ascii=False)}.items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(text, encoding="utf-8")


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, OrchError | Broken) else f"{type(error).__name__}: {error}"


def _check_sample(stack: ExitStack, number: int, repo: Path, sandbox: str | None, kind: str) -> Iterator[Result]:
    try:
        sample_repo = stack.enter_context(closing(SampleRepo(repo, sandbox)))
    except Exception as error:
        if isinstance(error, WorldUnavailable):
            installed().kinds[kind].diagnose()
        elif type(error) is OrchError:  # no sandbox holds
            raise
        yield Result(number, "build", "failed", _cause(error))
        yield from (Result(number, name, "skipped", "the sample did not build") for name in RULES)
        return
    yield Result(number, "build", "passed")
    for name, rule in RULES.items():
        try:
            rule(sample_repo)
        except NotApplicable as reason:
            yield Result(number, name, "skipped", str(reason))
        except Exception as error:
            yield Result(number, name, "failed", _cause(error))
        else:
            yield Result(number, name, "passed")
