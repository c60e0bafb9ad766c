instruction: Please send order 502 to 9 Harbour View, Westbay instead. It is a gift.
ready:
  - {query: SELECT status FROM orders WHERE id = 502, equals: placed}
solution:
  - {call: redirect_order, args: {order_id: 502, ship_to: "9 Harbour View, Westbay"}}
  - reply: Order 502 will go to 9 Harbour View, Westbay.
