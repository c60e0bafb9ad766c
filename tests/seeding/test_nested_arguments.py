"""Arguments that the gate draws from nested data and from descriptions."""

from orch_probes.drawing import drawn_arguments
from orchestrator.plugin import Catalog, Column, Table, Tool


def table(name, rows):
    return Table(name, tuple(map(Column, rows[0])), (next(iter(rows[0])),)), rows


TRIPS = [
    {"trip_id": "T1", "status": "over", "coach_id": "C1", "places": [{"seat_id": "1a"}]},
    {"trip_id": "T2", "status": "booked", "coach_id": "C2", "places": [{"seat_id": "2a"}]},
]
COACHES = [
    {"coach_id": f"C{n}", "depot": {"town": f"Town {n}", "bay": n}, "seats": {s: {"id": s} for s in (f"{n}a", f"{n}b")}}
    for n in (1, 2)
]


def draws(**properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return drawn_arguments(Tool("act", schema), Catalog({"w": [table("trips", TRIPS), table("coaches", COACHES)]}))


def test_keys_are_drawn_from_within_one_row_and_from_the_rows_that_it_names():
    text = {"type": "string"}
    found = draws(trip_id=text, seat_ids={"type": "array", "items": text}, new_seat_id=text)
    assert {"trip_id": "T2", "seat_ids": ["2a"], "new_seat_id": "2b"} in found[:2]


def test_a_look_up_is_given_nested_values_of_one_row():
    assert {"town": "Town 2", "bay": 2} in draws(town={"type": "string"}, bay={"type": "integer"})


def test_what_a_description_quotes_is_tried():
    assert {"formula": "3 * 4"} in draws(formula={"type": "string", "description": "The user's sum, like '3 * 4'."})
