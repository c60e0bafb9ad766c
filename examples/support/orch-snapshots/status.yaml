# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: 28c5ff295173
clock: '2030-01-15T12:00:00Z'
solution:
  - call: get_order
    args: {order_id: 503}
    status: ok
    result:
      id: 503
      customer_id: 2
      status: shipped
      ship_to: 17 Quay Street, Southport
      delivered_on: null
      lines:
        - order_id: 503
          sku: GRI-2
          quantity: 1
          paid_cents: 8900
          title: grinder
          price_cents: 8900
          in_stock: 5
