instruction: Where is order 503?
solution:
  - {call: get_order, args: {order_id: 503}, save: order}
  - reply: It has been ${order.status}.
checks:
  - {called: get_order, args: {order_id: 503}}
  - reply: {contains: "${order.status}"}
