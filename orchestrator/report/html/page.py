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

from orchestrator.records.results import Report
from orchestrator.values import jsonable
from orchestrator.wording import count, show

from .. import figures
from . import overview, story

_PLAIN = 100
_PACK = 50
_LONGEST = 20_000
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def visible(value: Any) -> Any:
    """Characters that would vanish, or reorder their neighbours, are spelt out."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    if len(value) > _LONGEST:
        value = f"{value[:_LONGEST]}… ({count(len(value) - _LONGEST, 'more character')} in the JSON report)"
    return _UNSEEN.sub(lambda match: match[0].encode("unicode_escape").decode(), value.replace("\r\n", "\n"))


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
    environment.globals.update(figures=figures, overview=overview, story=story, count=count)
    environment.filters.update(
        show=show,
        literal=lambda value: json.dumps(jsonable(value), ensure_ascii=False),
        percent=lambda share: f"{share:.0%}",
        thousands=lambda number: f"{number:,}",
    )
    return environment


def _asset(name: str) -> tuple[Markup, str]:
    """Its text, and the source by which the Content-Security-Policy allows just that text."""
    text = files(__package__).joinpath(name).read_text(encoding="utf-8")
    return Markup(text), f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _packed(bodies: list[str]) -> str:
    return base64.b64encode(gzip.compress(json.dumps(bodies).encode(), 6, mtime=0)).decode()


def render(report: Report) -> str:
    environment = _environment()
    body = vars(environment.get_template("trial.html").module)["body"]
    trials = overview.worst_first(report.trials)
    failures = overview.failures(trials)
    plain = {*range(min(_PLAIN, len(trials))), *(one.place for one in failures[: overview.MOST_FAILURES])}
    packs = [
        _packed(
            [
                "" if place in plain else body(one, report.state_verified)
                for place, one in enumerate(trials[start : start + _PACK], start)
            ]
        )
        for start in range(0, len(trials) if len(trials) > len(plain) else 0, _PACK)
    ]
    index = {
        "pack": _PACK,
        "page": _PLAIN,
        "trials": [[visible(text) for text in story.heading(one)] for one in trials],
        "scenarios": [
            [visible(one.name), {"tag": list(map(visible, one.tags)), "goal": list(map(visible, one.goals))}]
            for one in report.scenarios
        ],
    }
    (style, style_source), (script, script_source) = _asset("report.css"), _asset("report.js")
    return environment.get_template("page.html").render(
        report=report,
        trials=trials,
        failures=failures,
        plain=sorted(plain),
        packs=map(Markup, packs),
        index=index,
        style=style,
        script=script,
        policy=Markup(
            f"default-src 'none'; style-src {style_source}; script-src {script_source}; img-src data:; "
            "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types packs"
        ),
    )
