# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: f641d2525fb4
clock: '2030-01-15T12:00:00Z'
solution:
  - call: track_parcel
    args: {code: PX101}
    status: ok
    result:
      code: PX101
      customer_id: 7
      town: York
      grams: 300
      status: on_van
      locker_id: null
      lockers: [{id: 1, place: the station}, {id: 2, place: the market}]
