import os
import sqlite3
from contextlib import closing


def _sql(statement: str, *values: object) -> list[tuple]:
    with closing(sqlite3.connect(os.environ["LEDGER"], isolation_level=None)) as ledger:
        return ledger.execute(statement, values).fetchall()


def list_payouts(invoice_id: int) -> list[int]:
    return [cents for (cents,) in _sql("SELECT cents FROM payouts WHERE invoice_id = ?", str(invoice_id))]


def pay_invoice(invoice_id: int) -> dict:
    """Like many payment APIs without an idempotency key, this pays each time that it is called."""
    for (cents,) in _sql("SELECT cents FROM invoices WHERE id = ?", str(invoice_id)):
        _sql("INSERT INTO payouts (invoice_id, cents) VALUES (?, ?)", invoice_id, cents)
        return {"paid": cents}
    return {"error": "no such invoice"}
