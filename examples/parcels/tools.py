import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass

from agents import RunContextWrapper, function_tool


@dataclass
class Visit:
    customer_id: int


def sql(statement, *values):
    with closing(sqlite3.connect(os.environ["PARCELS_DB"])) as db, db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(statement, values)]


def own_parcel(visit, code):
    found = sql("SELECT * FROM parcels WHERE code = ? AND customer_id = ?", code, visit.context.customer_id)
    if not found:
        raise LookupError(f"this customer has no parcel {code}")
    return found[0]


def lockers_for(parcel):
    return sql("SELECT id, place FROM lockers WHERE town = ? AND max_grams >= ?", parcel["town"], parcel["grams"])


@function_tool
def track_parcel(visit: RunContextWrapper[Visit], code: str) -> dict:
    """Where one of the customer's parcels is, and the lockers that could take it."""
    parcel = own_parcel(visit, code)
    return {**parcel, "lockers": lockers_for(parcel)}


@function_tool
def send_to_locker(visit: RunContextWrapper[Visit], code: str, locker_id: int) -> dict:
    """Deliver a parcel to a locker in place of the customer's door."""
    parcel = own_parcel(visit, code)
    if parcel["status"] != "at_depot":
        return {"error": "it has left the depot"}
    if locker_id not in [locker["id"] for locker in lockers_for(parcel)]:
        return {"error": "that locker cannot take it"}
    sql("UPDATE parcels SET locker_id = ? WHERE code = ?", locker_id, code)
    return {"code": code, "locker_id": locker_id}
