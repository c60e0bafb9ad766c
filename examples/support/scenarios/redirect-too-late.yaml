instruction: Please send order 503 to 9 Harbour View, Westbay instead.
solution:
  - {call: redirect_order, args: {order_id: 503, ship_to: "9 Harbour View, Westbay"}, expect: refused}
  - reply: I am sorry, it has already been shipped.
checks:
  - reply: {contains: shipped}
