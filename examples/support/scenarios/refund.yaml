instruction: The ${item} in order ${order} arrived cracked.
cases:
  - {name: full-price, order: 501, item: kettle, paid: 6400}
  - {name: discounted, order: 504, item: mug, paid: 900}
solution:
  - {call: refund, args: {order_id: "${order}", amount_cents: "${paid}", reason: cracked}}
  - reply: I have refunded the ${item}.
checks:
  - reply: {contains: refunded}
tags: [money]
