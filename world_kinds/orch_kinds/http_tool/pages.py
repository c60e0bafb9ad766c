"""Finds the next page of a list that a service gives in parts. A row on a page that is not read could change unseen."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

_NEXT_IN_LINK_HEADER = re.compile(r"""<([^>]*)>[^,]*\brel="?next\b""")
_ENVELOPES = ("meta", "pagination", "paging", "links", "pageinfo", "responsemetadata")
_LINKS = ("next", "nexturl", "nextlink", "nextpageurl", "@odata.nextlink")
_CURSORS = {
    "nextcursor": "cursor",
    "nextpagetoken": "page_token",
    "nexttoken": "next_token",
    "nextpage": "page",
    "nextoffset": "offset",
}
"""The field of an answer, and the parameter that takes its value."""
_TOTALS = ("total", "count", "totalcount", "totalitems")


def paging_fields(answer: Any) -> dict[str, Any]:
    """Return the fields around a list, with names that are the same in snake case and camel case."""
    if not isinstance(answer, dict) or not any(isinstance(value, list) for value in answer.values()):
        return {}
    fields = _folded(answer)
    for envelope in _ENVELOPES:
        if isinstance(fields.get(envelope), dict):
            fields = _folded(fields[envelope]) | fields
    return fields


def _folded(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name.lower().replace("_", ""): value for name, value in fields.items()}


def next_page(target: str, link_header: str, fields: Mapping[str, Any], rows_so_far: int) -> str | None:
    """Return the path and query of the page after `target`, or None if that was the last."""
    for link in (*_NEXT_IN_LINK_HEADER.findall(link_header), *map(fields.get, _LINKS)):
        if isinstance(link, str) and re.match(r"https?://|[/?]", link):
            # The service may give its public address. Only the service itself is ever asked.
            return urlsplit(urljoin(target, link))._replace(scheme="", netloc="").geturl()
    for field, parameter in _CURSORS.items():
        if fields.get(field):
            return _with_parameter(target, parameter, fields[field])
    has_more = fields.get("hasmore") is True or fields.get("hasnext") is True
    if not has_more and rows_so_far >= _total(fields):
        return None
    if type(fields.get("page")) is int:
        return _with_parameter(target, "page", fields["page"] + 1)
    return _with_parameter(target, "skip" if "skip" in fields else "offset", rows_so_far)


def _total(fields: Mapping[str, Any]) -> int:
    """Beside no other word of paging, a `total` may be a sum of money, as in a cart."""
    if not fields.keys() & {"page", "offset", "skip", "limit", "size", "pagesize", "perpage"}:
        return 0
    return max((fields[name] for name in _TOTALS if type(fields.get(name)) is int), default=0)


def _with_parameter(target: str, name: str, value: Any) -> str:
    parts = urlsplit(target)
    others = [pair for pair in parse_qsl(parts.query, keep_blank_values=True) if pair[0] != name]
    return parts._replace(query=urlencode([*others, (name, value)])).geturl()
