"""Fills the templates.

All markup is written here, by Jinja with escaping on, so there is one renderer and the script never makes markup out
of data. The summary and the first trials are in the page as they are, for readers without JavaScript. The others are
in gzipped packs, which the browser need not parse until one of their trials is opened.
"""

import base64
import gzip
import hashlib
import json
import re
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from orchestrator.errors import Exit
from orchestrator.records.results import Report, Trial
from orchestrator.values import jsonable
from orchestrator.wording import count, show

from .. import figures
from ..unstruck import unstruck_faults
from . import overview, trial_view

_TRIALS_PER_PAGE = 100
_TRIALS_PER_PACK = 50
_LONGEST_TEXT = 20_000
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def visible(value: Any) -> Any:
    """Cut a long text, and spell out the characters that would vanish or reorder their neighbours."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    if len(value) > _LONGEST_TEXT:
        value = f"{value[:_LONGEST_TEXT]}… ({count(len(value) - _LONGEST_TEXT, 'more character')} in the JSON report)"
    return _INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), value.replace("\r\n", "\n"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(figures=figures, overview=overview, trial_view=trial_view, count=count, Exit=Exit)
    environment.filters.update(
        show=show,
        literal=lambda value: json.dumps(jsonable(value), ensure_ascii=False),
        percent=lambda share: f"{share:.0%}",
        thousands=lambda number: f"{number:,}",
    )
    return environment


def _read_asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash_source(text: str) -> str:
    """Return the source by which a Content-Security-Policy allows just this text."""
    digest = hashlib.sha256(text.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


def _security_policy(style: str, script: str) -> str:
    return (
        f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types packs"
    )


def _packs(trials: list[Trial], inline: set[int], state_verified: bool) -> list[Markup]:
    """Return the trials' markup in gzipped packs. A trial whose position is `inline` is left empty there."""
    if len(inline) == len(trials):
        return []
    render_body = vars(_environment().get_template("trial.html").module)["body"]
    packs = []
    for start in range(0, len(trials), _TRIALS_PER_PACK):
        bodies = []
        for position, trial in enumerate(trials[start : start + _TRIALS_PER_PACK], start):
            bodies.append("" if position in inline else render_body(trial, state_verified))
        compressed = gzip.compress(json.dumps(bodies).encode(), 6, mtime=0)
        packs.append(Markup(base64.b64encode(compressed).decode()))
    return packs


def _index(report: Report, trials: list[Trial]) -> dict[str, Any]:
    """Return what the script needs to list and filter the trials without opening a pack."""
    headings = []
    for trial in trials:
        cells = vars(trial_view.heading(trial)).values()
        headings.append([visible(cell) for cell in cells])
    scenarios = []
    for scenario in report.scenarios:
        labels = {"tag": [visible(tag) for tag in scenario.tags], "goal": [visible(goal) for goal in scenario.goals]}
        scenarios.append([visible(scenario.name), labels])
    return {"pack": _TRIALS_PER_PACK, "page": _TRIALS_PER_PAGE, "trials": headings, "scenarios": scenarios}


def render(report: Report) -> str:
    """Return the whole page."""
    trials = overview.worst_first(report.trials)
    failures = overview.failures(trials)
    inline = set(range(min(_TRIALS_PER_PAGE, len(trials))))
    inline.update(failure.position for failure in failures[: overview.MOST_FAILURES])
    style = _read_asset("report.css")
    script = _read_asset("report.js")
    template = _environment().get_template("page.html")
    return template.render(
        report=report,
        trials=trials,
        failures=failures,
        unstruck_faults=unstruck_faults(trials),
        inline=sorted(inline),
        packs=_packs(trials, inline, report.state_verified),
        index=_index(report, trials),
        style=Markup(style),
        script=Markup(script),
        policy=Markup(_security_policy(style, script)),
    )
