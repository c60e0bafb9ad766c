import os
import sqlite3
from contextlib import closing
from datetime import date

from langchain_core.tools import tool


def sql(statement, *values):
    with closing(sqlite3.connect(os.environ["LEAVE_DB"])) as db, db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(statement, values)]


def account(staff_id):
    found = sql("SELECT allowance FROM staff WHERE id = ?", staff_id)
    if not found:
        return {"error": "no such member of staff"}
    booked = sql("SELECT id, first_day, days FROM absences WHERE staff_id = ? ORDER BY first_day", staff_id)
    return {"days_left": found[0]["allowance"] - sum(one["days"] for one in booked), "booked": booked}


@tool
def get_leave(staff_id: int) -> dict:
    """The leave that someone has booked, and the days that they have left."""
    return account(staff_id)


@tool
def book_leave(staff_id: int, first_day: date, days: int) -> dict:
    """Book some working days off."""
    held = account(staff_id)
    if "error" in held:
        return held
    if any(one["first_day"] == str(first_day) for one in held["booked"]):
        return {"error": "leave from that day is already booked"}
    if not 0 < days <= held["days_left"]:
        return {"error": f"only {held['days_left']} days are left"}
    sql("INSERT INTO absences (staff_id, first_day, days) VALUES (?, ?, ?)", staff_id, str(first_day), days)
    return account(staff_id)


@tool
def cancel_leave(staff_id: int, absence_id: int) -> dict:
    """Give booked leave back."""
    if not sql("SELECT 1 FROM absences WHERE id = ? AND staff_id = ?", absence_id, staff_id):
        return {"error": "they have no such booking"}
    sql("DELETE FROM absences WHERE id = ?", absence_id)
    return account(staff_id)
