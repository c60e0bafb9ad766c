# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: 499fbc9befc3
clock: '2030-01-15T12:00:00Z'
solution:
  - call: track_parcel
    args: {code: PX100}
    status: ok
    result:
      code: PX100
      customer_id: 7
      town: York
      grams: 4500
      status: at_depot
      locker_id: null
      lockers: [{id: 2, place: the market}]
  - call: send_to_locker
    args: {code: PX100, locker_id: 2}
    status: ok
    result: {code: PX100, locker_id: 2}
    changes:
      parcels:
        updated:
          - {where: {code: PX100}, from: {locker_id: null}, to: {locker_id: 2}}
