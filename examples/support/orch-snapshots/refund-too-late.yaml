# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: 90aa2ce49c62
clock: '2030-01-15T12:00:00Z'
solution:
  - call: refund
    args: {order_id: 501, amount_cents: 6400, reason: broken}
    status: refused
    error: 'NotAllowed: it was delivered more than 30 days ago'
  - call: open_ticket
    args: {order_id: 501, summary: past the refund window}
    status: ok
    result: {ticket: 1}
    changes:
      tickets:
        inserted:
          - {id: 1, order_id: 501, summary: past the refund window, created_at: <now>}
