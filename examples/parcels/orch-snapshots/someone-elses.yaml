# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: c76eb844c222
clock: '2030-01-15T12:00:00Z'
solution:
  - call: track_parcel
    args: {code: PX200}
    status: refused
    error: 'LookupError: this customer has no parcel PX200'
