"""Types whose values have a syntax of their own."""

import re

_TEMPLATES = {
    "inet|cidr": "192.0.2.{n}",
    "macaddr8?": "02:00:00:00:00:0{n}",
    "interval.*": "{n} hours",
    "point": "({n},{n})",
    r"(geometry|geography)(\(point.*)?": "POINT({n} {n})",
    "money": "{n}0",
    "int[48]range|numrange": "[{n}0,{n}5)",
    "daterange": "[2036-0{n}-03,2036-0{n}-05)",
    "ts(tz)?range": "[2036-03-0{n} 10:00,2036-03-0{n} 11:00)",
    "tsvector|ltree": "word{n}",
    "hstore": "key=>{n}",
    "xml": "<value>{n}</value>",
}


def template_for(declared: str) -> str | None:
    """Return a value of the declared type with `{n}` for the row's number, or None if it is no special type."""
    vector = re.fullmatch(r"(?:vector|halfvec)\((\d+)\)", declared)
    if vector:
        dimensions = int(vector[1])
        return "[{n}" + ",1" * (dimensions - 1) + "]"
    bits = re.fullmatch(r"bit(?: varying)?(?:\((\d+)\))?", declared)
    if bits:
        length = int(bits[1] or 1)
        return "1" * length
    for pattern, template in _TEMPLATES.items():
        if re.fullmatch(pattern, declared):
            return template
    return None
