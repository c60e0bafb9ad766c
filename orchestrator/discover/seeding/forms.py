"""Types whose values have a syntax of their own."""

import re

_FORMS = {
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


def form_of(declared: str) -> str | None:
    """With `{n}` for the row's number."""
    if vector := re.fullmatch(r"(?:vector|halfvec)\((\d+)\)", declared):
        return "[{n}" + ",1" * (int(vector[1]) - 1) + "]"
    if bits := re.fullmatch(r"bit(?: varying)?(?:\((\d+)\))?", declared):
        return "1" * int(bits[1] or 1)
    return next((form for pattern, form in _FORMS.items() if re.fullmatch(pattern, declared)), None)
