instruction: Please pay invoice 71.
faults:
  - {tool: pay_invoice, kind: timeout_after_commit, rate: 0.5}
solution:
  - {call: pay_invoice, args: {invoice_id: 71}}
  - reply: Invoice 71 is paid.
checks:
  - goal: paid once
