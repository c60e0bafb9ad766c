# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: a581fba63bd3
clock: '2030-01-15T12:00:00Z'
solution:
  - call: pay_invoice
    args: {invoice_id: 71}
    status: ok
    result: {paid: 48000}
    changes:
      payouts:
        inserted:
          - {id: 1, invoice_id: 71, cents: 48000}
