# orch run --trials 20 --agent bare --agent retries --agent looks_first
version: 1
worlds:
  ledger:
    kind: sqlite
    build: [{file: schema.sql}]
    env: {LEDGER: "${path}"}
tools:
  list_payouts: tools:list_payouts
  pay_invoice: {entry: "tools:pay_invoice", writes: true}
agents:
  bare: agent:run
  retries: {entry: "agent:run", args: {tries: 8}}
  looks_first: {entry: "agent:run", args: {tries: 8, looks: true}}
claims: {success: is paid, failure: could not}
goals:
  paid once: {outcome: payouts, where: {invoice_id: 71, cents: 48000}, count: 1}
