# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: adf59d2128eb
clock: '2030-01-15T12:00:00Z'
solution:
  - call: redirect_order
    args: {order_id: 502, ship_to: '9 Harbour View, Westbay'}
    status: ok
    result: {ship_to: '9 Harbour View, Westbay'}
    changes:
      orders:
        updated:
          - where: {id: 502}
            from: {ship_to: '4 Mill Lane, Northtown'}
            to: {ship_to: '9 Harbour View, Westbay'}
