"""Values that a tool's own error suggests, as in "status must be one of: open, closed"."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from orchestrator.plugin import Call, Catalog, Tool

_MOST = 4
_LISTED = re.compile(
    r"(?i)\b(?:one of|must be|choose from|use|(?:valid|allowed|available|supported|expected)\b[\w ]{0,20}?(?::| are\b))"
    r"[:\s]*(?:either )?([^.\n]+)"
)
_CHOICE = re.compile(r"[\w/-]+(?: [\w/-]+){0,2}")
_FORMAT = re.compile(r"(?:YYYY|MM|DD|HH)(?:[-/.: T](?:YYYY|MM|DD|HH|SS))+|%[a-zA-Z](?:[-/.:, T]+%[a-zA-Z])+")
_FIELDS = {"HH:MM": "%H:%M", "YYYY": "%Y", "MM": "%m", "DD": "%d", "HH": "%H", "SS": "%S"}


def statements(tool: str, catalog: Catalog) -> list[str]:
    """For an argument that takes SQL."""
    tables = [one.table.name for one in catalog.sources if one.rows and one.table.name.isidentifier()]
    reads = [f"SELECT * FROM {table} LIMIT 5" for table in dict.fromkeys(tables)][:2] or ["SELECT 1"]
    creates = ["CREATE TABLE probe_values AS SELECT 1 AS id"] if re.search("(?i)create|write", tool) else []
    return [*creates, *reads]


def _suggested(text: str, tool: str, catalog: Catalog) -> Iterator[str]:
    if re.search(r"\bSELECT\b|\bSQL\b|syntax error", text):
        yield from statements(tool, catalog)
    later = (datetime.now(UTC) + timedelta(days=7)).replace(hour=10, minute=0, second=0)
    for written in _FORMAT.findall(text):
        yield later.strftime(re.sub("|".join(_FIELDS), lambda field: _FIELDS[field[0]], written))
    for listed in _LISTED.findall(text):
        choices = [one.strip(""" []{}()'"`\\""") for one in re.split(r",? or |,|\|", listed.partition("  (")[0])]
        yield from filter(_CHOICE.fullmatch, choices[:_MOST] if len(choices) > 1 else ())


def amended(call: Call, tool: Tool, catalog: Catalog) -> list[dict[str, Any]]:
    """The call's arguments, each time with one text replaced: the first that the error names, else one it repeats."""
    text = call.detail
    given = [name for name, value in call.args.items() if isinstance(value, str)]
    omitted = [name for name in tool.schema.get("properties", ()) if name not in call.args]
    places = {
        match.start(): name
        for name in (*given, *omitted)
        if (match := re.search(rf"(?i)\b{re.escape(name).replace('_', '.')}\b", text))
    }
    meant = [places[min(places)]] if places else [name for name in given if call.args[name] in text] or given
    values = list(dict.fromkeys(_suggested(text, call.tool, catalog)))
    return [{**call.args, name: value} for value in values for name in meant]
