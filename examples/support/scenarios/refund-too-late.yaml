instruction: The kettle in order 501 has stopped working.
setup:
  - sql: UPDATE orders SET delivered_on = '${today-31d}' WHERE id = 501
solution:
  - {call: refund, args: {order_id: 501, amount_cents: 6400, reason: broken}, expect: refused}   # pins the rule
  - {call: open_ticket, args: {order_id: 501, summary: past the refund window}}
  - reply: I have passed it to a colleague.
checks:
  - {inserted: tickets, where: {order_id: 501}, count: 1}
  - state: {refunds.count: 0}
tags: [money]
