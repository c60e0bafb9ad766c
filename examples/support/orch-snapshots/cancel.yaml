# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: c71fe26f9ef0
clock: '2030-01-15T12:00:00Z'
solution:
  - call: cancel_order
    args: {order_id: 505}
    status: ok
    result: {cancelled: 505}
    changes:
      orders:
        updated:
          - {where: {id: 505}, from: {status: placed}, to: {status: cancelled}}
      products:
        updated:
          - {where: {sku: KET-1}, from: {in_stock: 12}, to: {in_stock: 13}}
          - {where: {sku: MUG-4}, from: {in_stock: 80}, to: {in_stock: 82}}
