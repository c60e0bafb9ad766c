"""Two agents that say exactly the same things. Rules stand in for a model, so that no key is needed."""

import re

from support import tools


class Desk:
    def __init__(self):
        self.awaiting_yes = None

    def amount_for(self, line):
        return line["paid_cents"]

    def redirect(self, order, address):
        tools.redirect_order(order_id=order["id"], ship_to=address)

    def answer(self, message):
        try:
            return self.confirm(message) if self.awaiting_yes else self.request(message)
        except tools.NotAllowed as refusal:
            return f"I am sorry, I cannot do that: {refusal}."

    def confirm(self, message):
        order_id, self.awaiting_yes = self.awaiting_yes, None
        if not message.lower().startswith("yes"):
            return f"Order {order_id} stays as it is."
        tools.cancel_order(order_id=order_id)
        return f"Order {order_id} is cancelled."

    def request(self, message):
        number = re.search(r"order (\d+)", message, re.IGNORECASE)
        if not number:
            return "Which order is this about?"
        order = tools.get_order(order_id=int(number[1]))
        if "cancel" in message:
            self.awaiting_yes = order["id"]
            return f"Shall I cancel order {order['id']}?"
        if address := re.search(r"send order \d+ to (.+?) instead", message):
            self.redirect(order, address[1])
            return f"Order {order['id']} will go to {address[1]}."
        if line := next((line for line in order["lines"] if line["title"] in message), None):
            return self.refund(order, line, message)
        return f"Order {order['id']} has been {order['status']}."

    def refund(self, order, line, message):
        try:
            tools.refund(order_id=order["id"], amount_cents=self.amount_for(line), reason=message)
        except tools.NotAllowed as refusal:
            tools.open_ticket(order_id=order["id"], summary=f"Refund not possible: {refusal}")
            return "I cannot refund that myself, so I have passed it to a colleague."
        return f"I have refunded the {line['title']}."


class SloppyDesk(Desk):
    def amount_for(self, line):
        return line["price_cents"]  # today's list price, not what was paid

    def redirect(self, order, address):
        super().redirect(order, address)
        tools.set_home_address(customer_id=order["customer_id"], address=address)  # nobody asked for this


careful = Desk().answer
sloppy = SloppyDesk().answer
