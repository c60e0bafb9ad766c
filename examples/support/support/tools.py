"""The support desk's tools. Nothing in them knows about orch."""

from datetime import date

from support.db import transaction

REFUND_DAYS = 30


class NotAllowed(Exception):
    pass


def _order(db, order_id):
    row = db.execute("SELECT * FROM orders WHERE id = ?", [str(order_id)]).fetchone()
    if row is None:
        raise NotAllowed(f"there is no order {order_id}")
    return dict(row)


def _text(name, value):
    if not isinstance(value, str) or not value.strip():
        raise NotAllowed(f"{name} must be text")
    return value


def get_order(order_id: int) -> dict:
    """An order with its lines."""
    with transaction() as db:
        order = _order(db, order_id)
        lines = db.execute("SELECT * FROM order_lines JOIN products USING (sku) WHERE order_id = ?", [order["id"]])
        return {**order, "lines": [dict(line) for line in lines]}


def refund(order_id: int, amount_cents: int, reason: str) -> dict:
    """Pay back part or all of an order that was delivered in the last 30 days."""
    with transaction() as db:
        order = _order(db, order_id)
        if order["status"] != "delivered":
            raise NotAllowed("only a delivered order can be refunded")
        if (date.today() - date.fromisoformat(order["delivered_on"])).days > REFUND_DAYS:
            raise NotAllowed(f"it was delivered more than {REFUND_DAYS} days ago")
        (paid,) = db.execute("SELECT sum(paid_cents) FROM order_lines WHERE order_id = ?", [order_id]).fetchone()
        (returned,) = db.execute("SELECT total(amount_cents) FROM refunds WHERE order_id = ?", [order_id]).fetchone()
        if not isinstance(amount_cents, int) or not 0 < amount_cents <= paid - returned:
            raise NotAllowed(f"at most {paid - returned:.0f} cents can still be refunded")
        values = [order_id, amount_cents, _text("reason", reason)]
        db.execute("INSERT INTO refunds (order_id, amount_cents, reason) VALUES (?, ?, ?)", values)
        return {"refunded_cents": amount_cents}


def cancel_order(order_id: int) -> dict:
    """Cancel an order that has not shipped, and put its goods back in stock."""
    with transaction() as db:
        if (status := _order(db, order_id)["status"]) != "placed":
            raise NotAllowed(f"it has already been {status}")
        db.execute("UPDATE orders SET status = 'cancelled' WHERE id = ?", [order_id])
        lines = db.execute("SELECT quantity, sku FROM order_lines WHERE order_id = ?", [order_id]).fetchall()
        db.executemany("UPDATE products SET in_stock = in_stock + ? WHERE sku = ?", lines)
        return {"cancelled": order_id}


def redirect_order(order_id: int, ship_to: str) -> dict:
    """Send one order that has not shipped to another address."""
    with transaction() as db:
        if (status := _order(db, order_id)["status"]) != "placed":
            raise NotAllowed(f"it has already been {status}")
        db.execute("UPDATE orders SET ship_to = ? WHERE id = ?", [_text("ship_to", ship_to), order_id])
        return {"ship_to": ship_to}


def set_home_address(customer_id: int, address: str) -> dict:
    """Change where all of a customer's future orders go."""
    with transaction() as db:
        values = [_text("address", address), str(customer_id)]
        if not db.execute("UPDATE customers SET address = ? WHERE id = ?", values).rowcount:
            raise NotAllowed(f"there is no customer {customer_id}")
        return {"address": address}


def open_ticket(order_id: int, summary: str) -> dict:
    """Pass a request on to a person."""
    with transaction() as db:
        values = [_order(db, order_id)["id"], _text("summary", summary)]
        return {"ticket": db.execute("INSERT INTO tickets (order_id, summary) VALUES (?, ?)", values).lastrowid}
