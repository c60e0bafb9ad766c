"""A help desk's tickets. It knows nothing of orch."""

import os
from typing import Annotated, Literal

import psycopg
from fastapi import Body, FastAPI, HTTPException, Path
from psycopg.rows import dict_row

app = FastAPI(title="Tickets")
TicketId = Annotated[int, Path(ge=1, lt=2**31)]


def connect():
    return psycopg.connect(os.environ["DATABASE_URL"], row_factory=dict_row)


def find(db, ticket_id):
    ticket = db.execute("SELECT * FROM tickets WHERE id = %s FOR UPDATE", [ticket_id]).fetchone()
    if ticket is None:
        raise HTTPException(404, f"there is no ticket {ticket_id}")
    return ticket


@app.get("/health", include_in_schema=False)
def health():
    connect().close()


@app.get("/tickets/{ticket_id}")
def get_ticket(ticket_id: TicketId):
    with connect() as db:
        return find(db, ticket_id)


@app.post("/tickets/{ticket_id}/close")
def close_ticket(ticket_id: TicketId, resolution: Annotated[Literal["fixed", "duplicate"], Body(embed=True)]):
    with connect() as db:
        if find(db, ticket_id)["resolution"]:
            raise HTTPException(409, f"ticket {ticket_id} is already closed")
        closing = "UPDATE tickets SET resolution = %s WHERE id = %s RETURNING *"
        return db.execute(closing, [resolution, ticket_id]).fetchone()
