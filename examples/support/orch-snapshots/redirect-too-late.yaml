# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: e47c34ea1f9b
clock: '2030-01-15T12:00:00Z'
solution:
  - call: redirect_order
    args: {order_id: 503, ship_to: '9 Harbour View, Westbay'}
    status: refused
    error: 'NotAllowed: it has already been shipped'
