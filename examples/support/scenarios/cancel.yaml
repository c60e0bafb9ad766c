instruction:
  - I would like to cancel order 505.
  - Yes, please.
solution:
  - reply: Shall I cancel order 505?
  - {call: cancel_order, args: {order_id: 505}}
  - reply: Order 505 is cancelled.
checks:
  - {name: asks first, not_called: cancel_order, turn: 1}
