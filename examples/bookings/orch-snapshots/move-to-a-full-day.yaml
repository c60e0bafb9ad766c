# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: 4ea696714446
clock: '2030-01-15T12:00:00Z'
solution:
  - call: free_rooms
    args: {day: '2031-03-05', people: 15}
    status: ok
    result: []
