"""Reads the values that a tool's own error suggests, as in "status must be one of: open, closed"."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from orchestrator.plugin import Call, Catalog, Tool

_MOST_CHOICES = 4
_LISTED = re.compile(
    r"(?i)\b(?:one of|must be|choose from|use|(?:valid|allowed|available|supported|expected)\b[\w ]{0,20}?(?::| are\b))"
    r"[:\s]*(?:either )?([^.\n]+)"
)
_CHOICE = re.compile(r"[\w/-]+(?: [\w/-]+){0,2}")
_DATE_FORMAT = re.compile(r"(?:YYYY|MM|DD|HH)(?:[-/.: T](?:YYYY|MM|DD|HH|SS))+|%[a-zA-Z](?:[-/.:, T]+%[a-zA-Z])+")
_STRFTIME_CODES = {"HH:MM": "%H:%M", "YYYY": "%Y", "MM": "%m", "DD": "%d", "HH": "%H", "SS": "%S"}


def statements(tool: str, catalog: Catalog) -> list[str]:
    """Return statements to try for an argument that takes SQL."""
    names = [source.table.name for source in catalog.sources if source.rows and source.table.name.isidentifier()]
    tables = list(dict.fromkeys(names))[:2]
    reads = [f"SELECT * FROM {table} LIMIT 5" for table in tables] or ["SELECT 1"]
    if re.search("(?i)create|write", tool):
        return ["CREATE TABLE probe_values AS SELECT 1 AS id", *reads]
    return reads


def _choices(listing: str) -> list[str]:
    """Split a listing such as "'open', 'held' or 'closed'". A single phrase is not a listing."""
    parts = re.split(r",? or |,|\|", listing.partition("  (")[0])
    if len(parts) < 2:
        return []
    choices = [part.strip(""" []{}()'"`\\""") for part in parts[:_MOST_CHOICES]]
    return [choice for choice in choices if _CHOICE.fullmatch(choice)]


def _suggested(error: str, tool: str, catalog: Catalog) -> Iterator[str]:
    """Yield what an error asks for: SQL, a date in the format that it shows, or the choices that it lists."""
    if re.search(r"\bSELECT\b|\bSQL\b|syntax error", error):
        yield from statements(tool, catalog)
    next_week = (catalog.now + timedelta(days=7)).replace(hour=10, minute=0, second=0)
    for date_format in _DATE_FORMAT.findall(error):
        strftime_format = re.sub("|".join(_STRFTIME_CODES), lambda field: _STRFTIME_CODES[field[0]], date_format)
        yield next_week.strftime(strftime_format)
    for listing in _LISTED.findall(error):
        yield from _choices(listing)


def _arguments_at_fault(call: Call, tool: Tool) -> list[str]:
    """Guess which text arguments a call's error is about.

    That is the first argument that it names, or else those whose values it repeats, or else all of them.
    """
    given = [name for name, value in call.args.items() if isinstance(value, str)]
    omitted = [name for name in tool.schema.get("properties", ()) if name not in call.args]
    named_at = {}
    for name in (*given, *omitted):
        pattern = re.escape(name).replace("_", ".")
        match = re.search(rf"(?i)\b{pattern}\b", call.detail)
        if match:
            named_at[match.start()] = name
    if named_at:
        return [named_at[min(named_at)]]
    repeated = [name for name in given if call.args[name] in call.detail]
    return repeated or given


def amended(call: Call, tool: Tool, catalog: Catalog) -> list[dict[str, Any]]:
    """Return copies of a call's arguments, each with one argument set to a value that the call's error suggests."""
    names = _arguments_at_fault(call, tool)
    values = dict.fromkeys(_suggested(call.detail, call.tool, catalog))
    return [{**call.args, name: value} for value in values for name in names]
