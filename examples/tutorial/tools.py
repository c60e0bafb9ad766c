"""The tools of an evening school's desk. One has a fault, which docs/tutorial.md finds and mends."""

import os
import sqlite3

db = sqlite3.connect(os.environ.get("SCHOOL_DB", "school.db"), isolation_level=None)
db.row_factory = sqlite3.Row

CLASSES = "SELECT id, title, places - (SELECT count(*) FROM bookings WHERE class_id = classes.id) AS free FROM classes"


def list_classes() -> list[dict]:
    return [dict(row) for row in db.execute(CLASSES)]


def book_class(class_id: int, name: str) -> dict:
    found = db.execute(f"{CLASSES} WHERE id = ?", [class_id]).fetchone()
    if found["free"] < 1:
        return {"error": "The class is full."}
    booking = db.execute("INSERT INTO bookings (class_id, name) VALUES (?, ?)", [class_id, name])
    return {"booking_id": booking.lastrowid}
