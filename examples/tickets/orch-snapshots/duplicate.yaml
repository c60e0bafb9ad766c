# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: 61e01181892d
clock: '2030-01-15T12:00:00Z'
solution:
  - call: close_ticket
    args: {ticket_id: 3, resolution: duplicate}
    status: ok
    result:
      id: 3
      title: Cannot export a report
      opened: '2031-02-06'
      resolution: duplicate
    changes:
      tickets:
        updated:
          - {where: {id: 3}, from: {resolution: null}, to: {resolution: duplicate}}
