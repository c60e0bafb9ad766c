# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: a43413641558
clock: '2030-01-15T12:00:00Z'
solution:
  - call: refund
    args: {order_id: 501, amount_cents: 6400, reason: cracked}
    status: ok
    result: {refunded_cents: 6400}
    changes:
      refunds:
        inserted:
          - id: 1
            order_id: 501
            amount_cents: 6400
            reason: cracked
            created_at: <now>
