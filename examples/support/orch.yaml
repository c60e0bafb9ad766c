version: 1

worlds:
  db:
    kind: sqlite
    build:
      - file: db/schema.sql
      - rows: {customers: db/customers.csv, products: db/products.csv}
      - file: db/orders.sql
    env: {SUPPORT_DB: "${path}"}

tools:
  get_order: {entry: "support.tools:get_order", writes: false}
  refund:
    entry: support.tools:refund
    example: {order_id: 501, amount_cents: 1200, reason: chipped}
    free_text: [reason]   # the agent's own words
    writes: true
  cancel_order: support.tools:cancel_order
  redirect_order: support.tools:redirect_order
  set_home_address: support.tools:set_home_address
  open_ticket: {entry: "support.tools:open_ticket", free_text: [summary]}

agents:
  careful: support.agent:careful
  sloppy: support.agent:sloppy

probes:
  sequences:
    - name: an order is never refunded beyond what was paid
      calls:
        - {call: refund, args: {order_id: 501, amount_cents: 7600, reason: lost}}
        - {call: refund, args: {order_id: 501, amount_cents: 1, reason: again}, expect: refused}
      state: {refunds.count: 1}
